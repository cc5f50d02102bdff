//! Rules for Go's code on x86-64.

use std::ops::Range;

use hotspur_abi::arch::Rule;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};

use crate::go::GoFunction;
use crate::unwind::Canvas;

/// How far into a function the switch of stacks is sought.
const MAX_INSTRUCTIONS: usize = 64;

pub fn paint(function: &GoFunction, canvas: &mut Canvas) {
    for (addresses, delta) in function.sp_deltas() {
        let rule = match delta {
            0 => Rule::plain_frame(8),
            // Where a function switches stacks, only its frame pointer leads back.
            _ if function.writes_sp() => Rule::FRAME_POINTER,
            _ => Rule::Linked { bytes: delta.saturating_add(8) },
        };
        canvas.paint(addresses, rule.pack());
    }
}

/// Code that moves to another stack for good has its caller until then, and none afterwards.
pub fn paint_departure(function: &GoFunction, canvas: &mut Canvas) -> Option<()> {
    let Range { start, end } = function.range();
    let code = function.code()?;
    let (mut after_system_call, mut decoder) = (None, Decoder::with_ip(64, code, start, DecoderOptions::NONE));
    let switch = decoder.iter().take(MAX_INSTRUCTIONS).find(|instruction| {
        if instruction.mnemonic() == Mnemonic::Syscall {
            after_system_call.get_or_insert(instruction.next_ip());
        }
        instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == Register::RSP
    })?;
    canvas.paint(start..switch.next_ip(), Rule::plain_frame(8).pack());
    if let Some(cloned) = after_system_call {
        canvas.paint(cloned..switch.next_ip(), Rule::AfterClone.pack());
    }
    canvas.paint(switch.next_ip()..end, Rule::Root.pack());
    Some(())
}
