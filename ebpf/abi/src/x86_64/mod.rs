//! Unwinding on x86-64. It does no I/O, so the kernel and the agent run the very same step.

mod cursor;
mod registers;
mod rule;

pub use cursor::Cursor;
pub use registers::{Register, Registers};
pub use rule::{Cfa, PackedRule, Rule, Saved};
