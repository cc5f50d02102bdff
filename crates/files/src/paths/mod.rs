//! Ways to the file that holds some code.

pub mod inode;
pub mod listing;
pub mod root;
pub mod vdso;
