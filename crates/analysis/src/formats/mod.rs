//! What `convert` writes for other tools.

pub mod folded;
pub mod optimiser;
