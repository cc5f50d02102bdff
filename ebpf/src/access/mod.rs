//! Safe ways to the kernel's helpers and structures, and to our maps.

pub mod kernel;
pub mod maps;
pub mod rings;
pub mod sample_data;
pub mod task;
