//! From a link-time address to functions, files and lines.

pub mod debug_file;
mod dwarf;
mod named_ranges;
pub mod source_frame;
pub mod split_files;
pub mod symbol_table;
pub mod symbols;
pub mod v8_builtins;
mod vdso;
