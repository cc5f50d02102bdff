//! Unwinding on arm64.

mod registers;
mod rule;
mod step;

pub(super) use registers::{LAYOUT, PROCESSOR_STATE};
pub use rule::{ArmFrame, Kept};
