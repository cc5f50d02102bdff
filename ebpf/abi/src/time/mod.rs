//! How much time a sample stands for.

pub mod timer;
pub mod waits;
