//! Reads x86 machine code.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind};

use crate::Image;
use crate::arch::{Disassembled, Straightness};

fn bits(image: &Image) -> Option<u32> {
    match image.headers().machine {
        object::elf::EM_X86_64 => Some(64),
        object::elf::EM_386 => Some(32),
        _ => None,
    }
}

/// Decodes from a link-time address to the end of its segment.
fn decoder(image: &Image, link_address: u64) -> Option<Decoder<'_>> {
    Decoder::try_with_ip(bits(image)?, image.bytes_at(link_address)?, link_address, DecoderOptions::NONE).ok()
}

pub fn run(image: &Image, start: u64, end: u64) -> Straightness {
    decoder(image, start).map_or(Straightness::Unreadable, |decoder| follow(decoder, end))
}

fn follow(decoder: Decoder, end: u64) -> Straightness {
    let mut shape = String::new();
    for instruction in decoder {
        if instruction.ip() > end {
            return Straightness::Impossible;
        }
        if instruction.is_invalid() {
            break;
        }
        if instruction.mnemonic() != Mnemonic::Nop {
            // The mnemonic's name is hashed, since its number changes between versions of the decoder.
            _ = write!(shape, "{:?} ", instruction.mnemonic());
            shape.extend(instruction.op_kinds().map(|kind| match kind {
                OpKind::Register => 'r',
                OpKind::Memory => 'm',
                _ => 'i',
            }));
        }
        if instruction.ip() == end {
            return Straightness::Straight(crc32fast::hash(shape.as_bytes()));
        }
        if always_branches(&instruction) {
            return Straightness::Impossible;
        }
    }
    Straightness::Unreadable
}

fn always_branches(instruction: &Instruction) -> bool {
    // Hardware does not record a call of the next instruction, by which 32-bit code finds its own address.
    let goes_on = instruction.near_branch_target() == instruction.next_ip();
    matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Call | Mnemonic::Ret) && !goes_on
}

pub fn disassemble(image: &Image, start: u64) -> impl Iterator<Item = Disassembled> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(7);
    decoder(image, start).into_iter().flatten().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let target = Some(instruction.near_branch_target()).filter(|target| *target != 0);
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        Disassembled { is_call, link_address: instruction.ip(), len: instruction.len() as u64, text, target }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(code: &[u8], end: u64) -> Straightness {
        follow(Decoder::new(64, code, DecoderOptions::NONE), end)
    }

    #[test]
    fn a_shape_ignores_registers_constants_and_padding_but_not_operations() {
        // add $1,%eax; jne. Stored profiles hold this number, so it must never change.
        let shape = run(&[0x83, 0xc0, 0x01, 0x75, 0x10], 3);
        assert_eq!(shape, Straightness::Straight(0x2ef4_caea));
        // add $0x1000,%ebx; nop; a long jne
        assert_eq!(run(&[0x81, 0xc3, 0, 0x10, 0, 0, 0x90, 0x0f, 0x85, 0, 1, 0, 0], 7), shape);
        // sub $1,%eax; jne, and addl $1,(%rax); jne
        assert_ne!(run(&[0x83, 0xe8, 0x01, 0x75, 0x10], 3), shape);
        assert_ne!(run(&[0x83, 0x00, 0x01, 0x75, 0x10], 3), shape);
    }

    #[test]
    fn a_block_passes_no_jump_and_ends_on_an_instruction() {
        assert!(matches!(run(&[0x75, 0x10, 0xc3], 2), Straightness::Straight(_)));
        assert_eq!(run(&[0xeb, 0x10, 0xc3], 2), Straightness::Impossible);
        assert_eq!(run(&[0x83, 0xc0, 0x01, 0xc3], 2), Straightness::Impossible);
        assert_eq!(run(&[0x06, 0x90, 0xc3], 2), Straightness::Unreadable);
    }
}
