//! What happens to samples on their way into a profile.

pub mod budget;
pub mod late_names;
pub mod recursion;
