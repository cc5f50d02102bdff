//! Unwinding on x86-64.

mod registers;
mod step;

pub(super) use registers::{CODE_SEGMENT, LAYOUT};
