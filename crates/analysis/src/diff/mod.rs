//! What changed between two profiles.

mod binaries;
mod blocks;
mod functions;
mod noise;
mod pairing;

pub(crate) use binaries::BinaryPairs;
pub use blocks::BlockDiff;
pub use functions::Diff;
