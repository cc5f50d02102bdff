//! Rules for Go's code on arm64. A frame has the return address in its lowest word, and the frame pointer below that.

use std::ops::Range;

use hotspur_abi::arch::{ArmFrame, Kept, Register, Rule};

use crate::go::GoFunction;
use crate::unwind::Canvas;

/// The runtime calls these from a signal handler, on the interrupted goroutine's stack.
const INJECTED: [&str; 2] = ["runtime.asyncPreempt", "runtime.sigpanic"];
/// Before such a call, it moves the stack pointer by this much to save the link register.
const INJECTED_BYTES: u64 = 16;

const SYSTEM_CALL: u32 = 0xd400_0001;
/// `mov sp, xN`, without N.
const MOV_TO_SP: u32 = 0x9100_001f;
const SOURCE_REGISTER: u32 = 31 << 5;

pub fn paint(function: &GoFunction, canvas: &mut Canvas) {
    let above = if function.is_one_of(&INJECTED) { INJECTED_BYTES } else { 0 };
    let mut has_had_frame = false;
    for (addresses, delta) in function.sp_deltas() {
        let Ok(bytes @ 1..) = u64::try_from(delta) else {
            canvas.paint(addresses, ArmFrame { bytes: above, ..ArmFrame::ENTERED }.pack());
            continue;
        };
        let record = bytes + 8 + above;
        let by_sp = ArmFrame::with_record(Register::XSP, bytes + above, record);
        // Where a function switches stacks, only its frame pointer leads back.
        let frame = if function.writes_sp() { ArmFrame::with_record(Register::X29, record, record) } else { by_sp };
        canvas.paint(addresses.clone(), frame.pack());
        if !std::mem::replace(&mut has_had_frame, true) {
            // The prologue saves x29 and sets it only after it has moved the stack pointer.
            let prologue = addresses.start..addresses.end.min(addresses.start + if bytes < 256 { 8 } else { 4 });
            canvas.paint(prologue, ArmFrame { frame_pointer: Kept::In(Register::X29), ..by_sp }.pack());
        }
    }
}

/// Code that moves to another stack for good has its caller until then, and none afterwards.
pub fn paint_departure(function: &GoFunction, canvas: &mut Canvas) -> Option<()> {
    let Range { start, end } = function.range();
    let after = |is_wanted: fn(u32) -> bool| {
        let index = function.code()?.as_chunks().0.iter().position(|word| is_wanted(u32::from_le_bytes(*word)))?;
        Some(start + 4 * (index as u64 + 1))
    };
    let cloned = after(|word| word == SYSTEM_CALL);
    // The kernel gives a new thread its stack, and the old thread returns before the new one's code.
    let switched = match cloned {
        Some(_) => after(|word| word == super::RET)?,
        None => after(|word| word & !SOURCE_REGISTER == MOV_TO_SP)?,
    };
    canvas.paint(start..switched, ArmFrame::ENTERED.pack());
    canvas.paint(cloned.unwrap_or(switched)..switched, Rule::AfterClone.pack());
    canvas.paint(switched..end, Rule::Root.pack());
    Some(())
}
