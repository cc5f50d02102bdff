//! Names for x86-64 code that only a jump identifies: PLT stubs, and the bodies of vDSO functions.

use object::elf;

use crate::arch::plt::{stub_symbol, stubs_around};
use crate::elf::image::Image;
use crate::names::symbol_table::Symbol;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

/// The PLT stub at an address, as `name@plt`.
pub fn plt_stub(image: &Image, address: u64) -> Option<Symbol<'static>> {
    let (section, stubs) = stubs_around(image, address)?;
    let offset = address - section;
    // Stubs take 16 bytes, or 8 where nothing is bound lazily. The headers do not always say which.
    let stub = |offset: u64| {
        let start = section + offset;
        Some((start, jump_slot(stubs.get(offset as usize..)?, start)?))
    };
    let (start, slot) = stub(offset & !7).or_else(|| stub(offset & !15))?;
    let short = (start - section) & 8 != 0 || stub((offset & !15) + 8).is_some();
    stub_symbol(image, start..start.saturating_add(if short { 8 } else { 16 }), slot, elf::R_X86_64_IRELATIVE)
}

/// The GOT slot through which a stub jumps.
fn jump_slot(code: &[u8], address: u64) -> Option<u64> {
    let rest = match code.strip_prefix(ENDBR64).unwrap_or(code) {
        // mold first puts the stub's index in r11.
        [0x41, 0xbb, _, _, _, _, rest @ ..] => rest,
        // The `bnd` prefix.
        [0xf2, rest @ ..] => rest,
        rest => rest,
    };
    relative_target(code, address, rest.strip_prefix(&[0xff, 0x25])?)
}

/// Where a function goes if it is nothing but a jump.
pub fn jump_target(code: &[u8], address: u64) -> Option<u64> {
    relative_target(code, address, code.strip_prefix(ENDBR64).unwrap_or(code).strip_prefix(&[0xe9])?)
}

/// `operand` is the tail of `code` that starts with an instruction's last four bytes.
fn relative_target(code: &[u8], address: u64, operand: &[u8]) -> Option<u64> {
    let (distance, rest) = operand.split_first_chunk()?;
    address.checked_add((code.len() - rest.len()) as u64)?.checked_add_signed(i32::from_le_bytes(*distance).into())
}
