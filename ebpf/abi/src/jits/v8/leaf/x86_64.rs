//! The prologues and epilogues of x86-64. In the patterns, the first byte is the lowest.

use super::LeafState;
use crate::arch::{Cursor, Register};
use crate::interpreters::TargetMemory;

/// `push rbp; mov rbp, rsp`
const SETUP: u32 = 0xe589_4855;
/// The same, and `push rsi; push rdi`, which are the context and the function.
const FUNCTION_SETUP: u64 = 0x5756_e589_4855;
/// `mov rsp, rbp; pop rbp`
const TEARDOWN: u32 = 0x5de5_8b48;
/// Optimised code may first check that it is still valid, and that there is no better code.
const MAX_BYTES_BEFORE_SETUP: u64 = 64;
const CODE_ALIGNMENT: u64 = 32;

#[inline(always)]
pub(super) fn state(
    cursor: &mut Cursor,
    stack: &impl Fn(u64) -> Option<u64>,
    memory: &impl TargetMemory,
) -> Option<LeafState> {
    let address = cursor.frame().address();
    let (before, code) = (memory.word(address.wrapping_sub(8)).unwrap_or(0), memory.word(address).ok()?);
    if let Some(state) = in_epilogue(before, code) {
        return Some(state);
    }
    // Regular expressions and WebAssembly are entered through a jump.
    let jumps_to_setup = || {
        let target = address.wrapping_add(5).wrapping_add_signed(((code >> 8) as i32).into());
        code as u8 == 0xe9 && memory.word(target).is_ok_and(|code| code as u32 == SETUP)
    };
    if code as u32 == SETUP || jumps_to_setup() {
        return Some(LeafState::Entered);
    }
    if (code << 8 | before >> 56) as u32 == SETUP {
        return Some(LeafState::Pushed);
    }
    if (before >> 32) as u32 == SETUP || (code << 40 | before >> 24) << 16 == FUNCTION_SETUP << 16 {
        return Some(LeafState::Linked);
    }
    // A caller leaves the address of a function's code in `rcx`.
    let Ok(start) = cursor.value_of(Register::CX, stack) else {
        // Below a signal handler it is not known, so what may be a prologue ends the stack.
        let start = address & !(MAX_BYTES_BEFORE_SETUP - 1);
        return (!precedes_setup(start, address, memory)).then_some(LeafState::Built);
    };
    let is_early = start % CODE_ALIGNMENT == 0 && address.wrapping_sub(start) < MAX_BYTES_BEFORE_SETUP;
    Some(if is_early && precedes_setup(start, address, memory) { LeafState::Entered } else { LeafState::Built })
}

/// `pop rbp; cmp count, n; jg 1f; ret n; 1: pop r; lea rsp, [rsp + count * 8]; push r; ret`
#[inline(always)]
fn in_epilogue(before: u64, code: u64) -> Option<LeafState> {
    const RET: u8 = 0xc3;
    let is_pop = |code: u64| code & 0xf8ff == 0x5841;
    let is_push = |code: u64| code & 0xf8ff == 0x5041;
    let is_drop = |code: u64| code & 0xff_fffd == 0x24_8d48;
    let pushed = |code: u64| LeafState::ReturningBy(Register::numbered_from_r8((code >> 8) as u8));
    let is_branch = code as u8 == 0x7f || code as u16 == 0x8f0f;
    if code as u8 == RET && is_push(before >> 48) {
        Some(LeafState::Returning)
    } else if code as u8 | 1 == RET
        || (before >> 32) as u32 == TEARDOWN
        || (before as u32 == TEARDOWN && is_branch)
        || (is_pop(code) && is_drop(code >> 16))
    {
        Some(LeafState::Left)
    } else if is_drop(code) && is_push(code >> 32) {
        Some(pushed(code >> 32))
    } else {
        (is_push(code) && (code >> 16) as u8 == RET).then(|| pushed(code))
    }
}

/// Whether the function that starts at `start` makes its frame only after `address`.
#[inline(always)]
fn precedes_setup(start: u64, address: u64, memory: &impl TargetMemory) -> bool {
    /// `movabs r12, bytecode`, of 10 bytes.
    const LOAD_BYTECODE: u16 = 0xbc49;
    let (first, offset) = (memory.word(start).unwrap_or(0), address.wrapping_sub(start));
    // Baseline code loads its frame's size and its bytecode, and calls a built-in that makes the frame.
    if first as u8 == 0xbb && (first >> 40) as u16 == LOAD_BYTECODE {
        return offset <= 15;
    }
    if first as u16 == 0xdb33 && (first >> 16) as u16 == LOAD_BYTECODE {
        return offset <= 12;
    }
    for setup in 0..MAX_BYTES_BEFORE_SETUP {
        if memory.word(start.wrapping_add(setup)).is_ok_and(|code| code << 16 == FUNCTION_SETUP << 16) {
            return offset <= setup;
        }
    }
    false
}
