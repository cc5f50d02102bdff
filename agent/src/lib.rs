//! hotspur, an eBPF continuous profiler. Its interface is the command line; see the manual in `docs/`.

mod binary;
mod cli;
mod pipeline;
mod profile;
mod settings;

#[doc(hidden)]
pub use cli::main;
