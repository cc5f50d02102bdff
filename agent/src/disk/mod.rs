//! Files that the agent reads and writes for its user.

pub mod atomic_file;
pub mod secret_file;
pub mod source_files;
