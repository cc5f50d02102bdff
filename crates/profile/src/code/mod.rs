//! Code: its binaries, functions and instructions.

pub mod kind;
pub mod listing;
pub mod location;
