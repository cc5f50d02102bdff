//! What a binary tells about its code: identity, names and unwind rules.
//!
//! Every file here belongs to a target, and the agent is privileged: nothing in it is trusted.

mod guarded_map;
mod image;
mod root;

pub use image::{Image, ImageError, Section};
pub use root::{Root, open_regular};
