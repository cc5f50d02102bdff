//! Runtimes with JIT compilers by their own functions' names, on each version that xtask chose.

mod dotnet;
pub mod java;
mod jitdump;
mod node;
mod versions;

pub use node::portable::minimal_node;
pub use versions::ProvidedJit;
