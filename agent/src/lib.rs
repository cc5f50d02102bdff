//! hotspur, an eBPF continuous profiler. Its interface is the command line; see the manual in `docs/`.

mod analysis;
mod atomic_file;
mod binary;
mod cli;
mod config;
mod export;
mod io_error;
mod pipeline;
mod printable;
mod profile;
mod server;
mod settings;

#[doc(hidden)]
pub use cli::main;
