//! Rules for the well-known pieces of arm64 code whose unwind information is missing or wrong.

use hotspur_abi::arch::{ArmFrame, Rule};
use memchr::memmem;

use crate::Image;
use crate::unwind::Canvas;

pub fn paint(image: &Image, canvas: &mut Canvas) {
    signal_return(image, canvas);
    resolver_entry(image, canvas);
}

/// glibc describes the first instruction of its resolver of lazy symbols without the two words that the PLT has pushed.
/// Each process takes a page fault there.
fn resolver_entry(image: &Image, canvas: &mut Canvas) {
    /// `bti c; stp x8, x9, [sp, #-208]!`
    const START: [u8; 8] = [0x5f, 0x24, 0x03, 0xd5, 0xe8, 0x27, 0xb3, 0xa9];
    let (start, code) = canvas.code_with_margin(image, 8);
    for found in memmem::find_iter(code, &START).map(|index| start + index as u64) {
        canvas.paint(found..found + 4, ArmFrame { bytes: 16, ..ArmFrame::ENTERED }.pack());
    }
}

/// A signal's handler returns to the vDSO, or to the C library's copy of this code.
fn signal_return(image: &Image, canvas: &mut Canvas) {
    /// `mov x8, #139; svc #0`
    const RT_SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
    let (start, code) = canvas.code_with_margin(image, 16);
    for found in memmem::find_iter(code, &RT_SIGRETURN).map(|index| start + index as u64) {
        // A return address is looked up one byte early, and during the call the instruction pointer is just past it.
        canvas.paint(found.saturating_sub(1)..found + 8, Rule::SignalReturn.pack());
        canvas.fill_in(found + 8..found + 12, Rule::SignalReturn.pack());
    }
}
