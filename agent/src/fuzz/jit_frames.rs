//! Takes a JIT's steps over the stacks of a tape, and names the frames.

use bytemuck::Zeroable;
use hotspur_abi::arch::{Cursor, Registers};
use hotspur_abi::interpreters::Fields;
use hotspur_abi::jits;
use hotspur_runtimes::{InterpreterFile, TargetReader};

use super::interpreters::MemoryScene;

const MAX_FRAMES: usize = 8;

/// `bytes` take the place of the scene's memory. Tells whether any frame had a line.
pub fn name_all(scene: &MemoryScene, bytes: &[u8]) -> bool {
    let read = |address, into: &mut [u8]| scene.read(bytes, address, into);
    // A runtime may remember what it has read, and one input must not affect the next.
    let file: InterpreterFile = serde_json::from_value(serde_json::to_value(&scene.file).unwrap()).unwrap();
    let (support, target) = (file.support.as_ref().unwrap(), TargetReader(&read));
    let (plan, mut lines) = (support.plan(0).unwrap(), 0);
    for stack in scene.entries.iter().filter_map(|entry| entry.pointer("/sample/1/stack")) {
        let registers: Vec<u64> = serde_json::from_value(stack["registers"].clone()).unwrap_or_default();
        let Some(registers) = Registers::from_words(&registers) else { continue };
        let word = |address: u64| stack["words"][address.wrapping_sub(registers.sp()).to_string()].as_u64();
        let mut cursor = Cursor::new(registers);
        for _ in 0..MAX_FRAMES {
            let frame = cursor.frame();
            let step = jits::step(&plan, &mut cursor, &mut Fields::zeroed(), &word, &target);
            let named = step.frame.map(|named| named.at(frame));
            lines += named
                .and_then(|named| Some(support.read(0, &named, &target)?.lines.line(named.objects[0]).min(1)))
                .unwrap_or(0);
            if step.outcome.is_err() {
                break;
            }
        }
    }
    lines > 0
}
