//! Rules for Go's code on arm64. A frame has the return address in its lowest word, and the frame pointer below that.

use std::ops::Range;

use hotspur_abi::arch::{ArmFrame, Kept, PackedRule, Register, Rule};

use super::instruction::{ArmOp, Transfer, Xreg, decode_all};
use crate::go::GoFunction;
use crate::unwind::Canvas;

/// The runtime calls these from a signal handler, on the interrupted goroutine's stack.
const INJECTED: [&str; 2] = ["runtime.asyncPreempt", "runtime.sigpanic"];
/// Before such a call, it moves the stack pointer by this much to save the link register.
const INJECTED_BYTES: u64 = 16;
/// A larger frame's record is written before the stack pointer moves.
const MAX_SMALL_FRAME_BYTES: u64 = 240;

/// The addresses of the wanted instructions in a part of a function.
fn find(function: &GoFunction, within: Range<u64>, is_wanted: fn(ArmOp) -> bool) -> impl Iterator<Item = u64> {
    let skipped = within.start.saturating_sub(function.range().start) as usize;
    let code = function.code().and_then(|code| code.get(skipped..)).unwrap_or_default();
    let all = decode_all(code, within.start).take_while(move |(address, _)| *address < within.end);
    all.filter(move |(_, op)| is_wanted(*op)).map(|(address, _)| address)
}

/// The register from which it loads x29, if it does.
fn source_of_x29(op: ArmOp) -> Option<Xreg> {
    let ArmOp::Load(Transfer { first: Xreg::FRAME_POINTER, base, .. }) = op else { return None };
    Some(base)
}

pub fn paint(function: &GoFunction, canvas: &mut Canvas) {
    let has = |is_wanted| find(function, function.range(), is_wanted).next().is_some();
    // Assembly that calls nothing may use the slot of the return address, which is still in x30.
    let has_used_slot =
        !has(ArmOp::is_call) && has(|op| matches!(op, ArmOp::Store(Transfer { base: Xreg::SP, offset: 0, .. })));
    let above = if function.is_one_of(&INJECTED) { INJECTED_BYTES } else { 0 };
    let mut has_had_frame = false;
    for (addresses, delta) in function.sp_deltas() {
        let Ok(bytes @ 1..) = u64::try_from(delta) else {
            canvas.paint(addresses, ArmFrame { bytes: above, ..ArmFrame::ENTERED }.pack());
            continue;
        };
        let mut frame = ArmFrame::with_record(Register::XSP, bytes + above, bytes + above + 8);
        if has_used_slot {
            frame.return_address = Kept::In(Register::X30);
        }
        canvas.paint(addresses.clone(), frame.pack());
        let unlinked = ArmFrame { frame_pointer: Kept::In(Register::X29), ..frame }.pack();
        if function.writes_sp() {
            paint_switching(function, addresses.clone(), (bytes, unlinked), canvas);
        }
        if !std::mem::replace(&mut has_had_frame, true) {
            // The prologue saves and sets x29 only after it has moved the stack pointer.
            let len = if bytes <= MAX_SMALL_FRAME_BYTES { 8 } else { 4 };
            canvas.paint(addresses.start..addresses.end.min(addresses.start.saturating_add(len)), unlinked);
        }
    }
}

/// Where a function switches stacks, only its frame pointer leads back, and only until it takes the other stack's.
fn paint_switching(function: &GoFunction, code: Range<u64>, (bytes, unlinked): (u64, PackedRule), canvas: &mut Canvas) {
    let after = |is_wanted| find(function, code.clone(), is_wanted).next().map_or(code.end, |address| address + 4);
    canvas.paint(code.clone(), ArmFrame::with_record(Register::X29, bytes + 8, bytes + 8).pack());
    let cut_off = after(|op| source_of_x29(op).is_some_and(|base| base != Xreg::SP))..code.end;
    canvas.paint(cut_off.clone(), Rule::Unsupported.pack());
    if function.is_one_of(&["runtime.asmcgocall"]) {
        for call in find(function, cut_off, |op| matches!(op, ArmOp::CallTo(_))) {
            canvas.paint(call..call + 4, PackedRule::BACK_TO_GOROUTINE);
        }
    }
    canvas.paint(after(|op| source_of_x29(op) == Some(Xreg::SP))..code.end, unlinked);
}

/// Code that moves to another stack for good has its caller until then, or until a call overwrites the link register.
pub fn paint_departure(function: &GoFunction, canvas: &mut Canvas) -> Option<()> {
    let first = |is_wanted| find(function, function.range(), is_wanted).next();
    let cloned = first(|op| op == ArmOp::SystemCall).map(|address| address + 4);
    // The kernel gives a new thread its stack, and the old thread returns before the new one's code.
    let switch = match cloned {
        Some(_) => first(|op| matches!(op, ArmOp::Return(_)))? + 4,
        None => first(|op| op.is_call() || matches!(op, ArmOp::Add { to: Xreg::SP, .. }))?,
    };
    canvas.paint(function.range().start..switch, ArmFrame::ENTERED.pack());
    canvas.paint(cloned.unwrap_or(switch)..switch, Rule::AfterClone.pack());
    canvas.paint(switch..function.range().end, Rule::Root.pack());
    Some(())
}
