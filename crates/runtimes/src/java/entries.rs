//! The code with which the interpreter enters a method, and builds its frame.

use hotspur_abi::arch::Processor;
use hotspur_abi::jits::hotspot::HotSpotPlan;

use crate::interpreter::target::TargetReader;

const ENTRY: &str = "method entry point";

/// A part of the interpreter. Its bounds count from the interpreter's start.
pub struct Codelet {
    pub description: String,
    pub start: u32,
    pub end: u32,
}

pub fn add_entries(plan: &mut HotSpotPlan, all: &[Codelet], processor: Processor, target: &TargetReader) -> Option<()> {
    let entries = Vec::from_iter(all.iter().filter(|codelet| match processor {
        Processor::X86_64 => codelet.description.starts_with(ENTRY),
        // Later JVMs put "native" before some.
        Processor::Aarch64 => codelet.description.contains(ENTRY),
    }));
    plan.method_entries = entries.first()?.start;
    plan.method_entries_len = entries.last()?.end - plan.method_entries;
    if processor == Processor::Aarch64 { add_arm_frames(plan, &entries, target) } else { Some(()) }
}

/// The JVM's tables describe neither an interpreted frame nor the interpreter's registers, but its code does.
fn add_arm_frames(plan: &mut HotSpotPlan, entries: &[&Codelet], target: &TargetReader) -> Option<()> {
    let mut framed = Vec::new();
    for entry in entries {
        let code = target.bytes(plan.interpreter.wrapping_add(entry.start.into()), (entry.end - entry.start).into())?;
        let mut words = (entry.start..entry.end).step_by(4).zip(code.as_chunks().0);
        let found = words.find_map(|(at, word)| Some((at, saved_callers_sp(u32::from_le_bytes(*word))?)));
        let Some((at, (register, above_sp))) = found else { continue };
        // The bytecode pointer is the frame's second word, and the frame pointer is 16 bytes above this store.
        (plan.callers_sp_register, plan.frame_bytecode) = (register, above_sp + 8);
        let start = at.checked_add(4)?;
        framed.push([(start - plan.method_entries).try_into().ok()?, entry.end.checked_sub(start)?.try_into().ok()?]);
    }
    plan.framed_entries = framed.try_into().ok()?;
    Some(())
}

/// The register and the distance in `stp xzr, x13, [sp, #64]`, or with x19. That saves the caller's stack pointer,
/// which is the last thing that a step needs of a frame.
fn saved_callers_sp(word: u32) -> Option<(u8, u8)> {
    let (register, words) = ((word >> 10 & 31) as u8, (word >> 15 & 15) as u8);
    (word & 0xfff8_03ff == 0xa900_03ff && matches!(register, 13 | 19)).then_some((register, 8 * words))
}
