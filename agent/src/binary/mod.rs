//! What a binary tells about its code: identity, names and unwind rules.
//!
//! Every file here belongs to a target, and the agent is privileged: nothing in it is trusted.

mod debug_files;
mod debuginfod;
mod demangle;
mod dwarf;
mod go;
mod guarded_map;
mod headers;
mod image;
mod inflate;
mod kernel;
mod listing;
mod loaded;
mod perf_map;
mod root;
mod source_frame;
mod stubs;
mod symbol_table;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;
mod vdso;
mod x86;

pub use debug_files::DebugFiles;
pub use go::GoTable;
pub use image::{Image, hex};
pub use kernel::KernelSymbols;
pub use listing::{Disassembler, ListingError};
pub use loaded::Binary;
pub use perf_map::PerfMap;
pub use root::{Root, open_regular};
pub use symbols::Symbols;
