//! Finds files on this machine: under a target's root, separate debug files, and the kernel's names.
//!
//! Anything that opens a target's file may wait for as long as its file system likes.

mod debug;
mod kernel;
mod paths;
#[cfg(test)]
mod tests;

pub use debug::{DebugFiles, DebuginfodSettings};
pub use kernel::KernelSymbols;
pub use paths::inode::{has_inode, is_layered};
pub use paths::listing::{ListingError, open_disassembler};
pub use paths::root::{Root, is_shortage, open_regular};
pub use paths::vdso::own_vdso;
