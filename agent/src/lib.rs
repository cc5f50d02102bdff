//! hotspur, an eBPF continuous profiler. Its interface is the command line; see the manual in `docs/`.

mod atomic_file;
mod binary;
mod capture;
mod cli;
mod config;
mod export;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod host;
mod labels;
mod memory;
mod perfdata;
mod pipeline;
mod process;
mod records;
mod secret_file;
mod server;
mod settings;
mod source_files;
mod unwind;

#[doc(hidden)]
pub use cli::main;
