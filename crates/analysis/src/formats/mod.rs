//! What `convert` writes for other tools.

pub mod folded;
mod frame_names;
pub mod optimiser;
pub mod svg;
