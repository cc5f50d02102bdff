//! hotspur, an eBPF continuous profiler. Its interface is the command line; see the manual in `docs/`.

mod analysis;
mod atomic_file;
mod binary;
mod capture;
mod cli;
mod config;
mod counted;
mod export;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod host;
mod http_client;
mod io_error;
mod labels;
mod memory;
mod perfdata;
mod pipeline;
mod printable;
mod process;
mod profile;
mod records;
mod secret_file;
mod server;
mod settings;
mod source_files;
mod unwind;

#[doc(hidden)]
pub use cli::main;
