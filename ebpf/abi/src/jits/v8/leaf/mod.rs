//! Tells how much of its frame V8's generated code has at the instruction where it was interrupted.
//!
//! Its compilers make few kinds of prologue and epilogue, so the code around the instruction says it.

mod aarch64;
mod x86_64;

use crate::arch::{Cursor, Processor, Register};
use crate::interpreters::{Fields, TargetMemory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeafState {
    /// The frame pointer is still the caller's. In this state and the next two, the function is in a register.
    Entered,
    /// After `push rbp`.
    Pushed,
    /// The frame pointer is set, but the frame's slots are empty.
    Linked,
    Built,
    /// On arm64, a regular expression saves registers before it makes its frame.
    EnteredRegExp,
    /// The frame pointer is the caller's again.
    Left,
    /// Surplus arguments are dropped, and the return address is where the call left it.
    Returning,
    /// Surplus arguments are being dropped, with the return address in a register.
    ReturningBy(Register),
}

#[inline(always)]
pub(super) fn state(
    cursor: &mut Cursor,
    fields: &mut Fields,
    stack: &impl Fn(u64) -> Option<u64>,
    memory: &impl TargetMemory,
) -> Option<LeafState> {
    match cursor.processor() {
        Processor::X86_64 => x86_64::state(cursor, stack, memory),
        Processor::Aarch64 => aarch64::state(cursor.frame().address(), fields, memory),
    }
}
