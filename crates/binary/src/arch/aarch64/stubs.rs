//! arm64 code that only passes a call on: PLT stubs, and functions that are one jump.

use hotspur_abi::arch::ArmFrame;
use object::elf;

use super::instruction::{ArmOp, INSTRUCTION_BYTES, Xreg, decode_all};
use crate::Image;
use crate::arch::plt::{PLT_SECTIONS, stub_symbol, stubs_around};
use crate::names::symbol_table::Symbol;
use crate::unwind::Canvas;

/// Stubs take 16 bytes, or 24 with a landing pad or an authenticated pointer. Their shared head takes this many.
const LONGEST_STUB: u64 = 32;

/// The PLT stub at an address, as `name@plt`.
pub fn plt_stub(image: &Image, address: u64) -> Option<Symbol<'static>> {
    let (section, stubs) = stubs_around(image, address)?;
    let skipped = (address - section).saturating_sub(LONGEST_STUB) & !(INSTRUCTION_BYTES - 1);
    let near = decode_all(stubs.get(skipped as usize..)?, section + skipped);
    let near = Vec::from_iter(near.take_while(|(at, _)| at.saturating_sub(address) < LONGEST_STUB));
    // Each stub ends in a jump through a register, and perhaps padding.
    let is_tail = |op: ArmOp| matches!(op, ArmOp::JumpTo(_) | ArmOp::Nop | ArmOp::Trap);
    let mut all = near.chunk_by(|(_, one), (_, next)| !is_tail(*one) || is_tail(*next));
    let stub = all.find(|stub| stub.iter().any(|(at, _)| address.wrapping_sub(*at) < INSTRUCTION_BYTES))?;
    let slot = match stub.get(usize::from(stub.first()?.1 == ArmOp::Landing)..)? {
        [(_, ArmOp::Address { to, address }), (_, ArmOp::Load(load)), ..] if load.base == *to => {
            address.wrapping_add_signed(load.offset)
        }
        _ => return None,
    };
    stub_symbol(image, stub.first()?.0..stub.last()?.0 + INSTRUCTION_BYTES, slot, elf::R_AARCH64_IRELATIVE)
}

/// Where a function goes if it is nothing but a jump.
pub fn jump_target(code: &[u8], address: u64) -> Option<u64> {
    match decode_all(code, address).take(2).find(|(_, op)| *op != ArmOp::Landing)? {
        (_, ArmOp::Jump(target)) => Some(target),
        _ => None,
    }
}

/// No linker describes its stubs. None changes the link register, but those that lead to the loader push two words.
pub fn paint(image: &Image, canvas: &mut Canvas) {
    for section in PLT_SECTIONS.into_iter().filter_map(|name| image.section_entry(name)) {
        let skipped = canvas.addresses.start.saturating_sub(section.link_address).saturating_sub(LONGEST_STUB);
        let skipped = skipped & !(INSTRUCTION_BYTES - 1);
        let code = image.stored_bytes(section).get(skipped as usize..).unwrap_or_default();
        let (end, mut bytes) = (canvas.addresses.end, 0);
        for (address, op) in decode_all(code, section.link_address + skipped).take_while(|(at, _)| *at < end) {
            canvas.fill_in(address..address + INSTRUCTION_BYTES, ArmFrame { bytes, ..ArmFrame::ENTERED }.pack());
            match op {
                ArmOp::Store(push) if push.base == Xreg::SP => bytes = push.base_change.unsigned_abs(),
                ArmOp::JumpTo(_) => bytes = 0,
                _ => {}
            }
        }
    }
}
