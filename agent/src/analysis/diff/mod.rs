//! What changed between two profiles.

mod binaries;
mod blocks;
mod functions;
mod noise;
mod pairing;

pub use blocks::BlockDiff;
pub use functions::Diff;
