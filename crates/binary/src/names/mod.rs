//! From a link-time address to functions, files and lines.

pub mod debug_file;
pub mod demangle;
mod dwarf;
pub mod source_frame;
pub mod symbol_table;
pub mod symbols;
mod vdso;
