//! The ELF format.

mod guarded_map;
pub mod headers;
pub mod image;
pub mod inflate;
pub mod relocations;
