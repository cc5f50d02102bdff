//! What is counted, from one sample to a whole profile.

pub mod branches;
pub mod memory_level;
pub mod profile;
pub mod sample;
pub mod weights;
