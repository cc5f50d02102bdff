//! arm64 machine code as text, and the shapes of its blocks.

use std::fmt::Write;

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Operand};

use super::instruction::{ArmOp, INSTRUCTION_BYTES, code_from, words};
use crate::Image;
use crate::arch::{Disassembled, Straightness};

pub fn run(image: &Image, start: u64, end: u64) -> Straightness {
    if !(start | end).is_multiple_of(INSTRUCTION_BYTES) {
        return Straightness::Impossible;
    }
    follow(words(code_from(image, start), start), end)
}

fn follow(words: impl Iterator<Item = (u64, u32)>, end: u64) -> Straightness {
    let mut shape = crc32fast::Hasher::new();
    for (address, word) in words {
        let op = ArmOp::decode(word, address);
        match op {
            _ if address > end => return Straightness::Impossible,
            ArmOp::Invalid => break,
            ArmOp::Nop => {}
            _ => shape.update(&operation(word).to_le_bytes()),
        }
        if address == end {
            return Straightness::Straight(shape.finalize());
        }
        if op.is_call() || !op.goes_on() {
            return Straightness::Impossible;
        }
    }
    Straightness::Unreadable
}

/// The bits of an instruction that are neither registers nor constants. Stored profiles hold checksums of these, so
/// they come from the encoding, which never changes, and not from a disassembler.
fn operation(word: u32) -> u32 {
    /// The first that matches counts: the bits that tell a class of instructions, their value, and the bits to keep.
    const CLASSES: [(u32, u32, u32); 19] = [
        (0x1f00_0000, 0x1000_0000, 0x9f00_0000), // adr, adrp
        (0x1c00_0000, 0x1000_0000, 0xff80_0000), // arithmetic with a constant
        (0x7c00_0000, 0x1400_0000, 0xfc00_0000), // b, bl
        (0xff00_0000, 0x5400_0000, 0xff00_001f), // b.cond
        (0x7e00_0000, 0x3400_0000, 0xff00_0000), // cbz
        (0x7e00_0000, 0x3600_0000, 0x7f00_0000), // tbz
        (0xfe00_0000, 0xd600_0000, 0xffff_fc00), // br, blr, ret
        (0xff00_0000, 0xd400_0000, 0xffe0_001f), // svc, brk
        (0xff00_0000, 0xd500_0000, 0xffff_ffe0), // hints, barriers and system registers
        (0x3b00_0000, 0x1800_0000, 0xff00_0000), // ldr of a literal
        (0x3a00_0000, 0x2800_0000, 0xffc0_0000), // ldp, stp
        (0x3b00_0000, 0x3900_0000, 0xffc0_0000), // ldr, str with a scaled offset
        (0x3b20_0000, 0x3800_0000, 0xffe0_0c00), // ldr, str with an unscaled one
        (0x1e00_0000, 0x0a00_0000, 0xffe0_0000), // arithmetic with a shifted register
        (0x1f00_0000, 0x1b00_0000, 0xffe0_8000), // madd
        (0x5f00_0000, 0x1f00_0000, 0xffe0_8000), // fmadd
        (0x5f20_1c00, 0x1e20_1000, 0xffe0_1c00), // fmov of a constant
        (0x5f20_7c00, 0x1e20_4000, 0xffff_fc00), // floating point with one operand
        (0x9ff8_0400, 0x0f00_0400, 0xfff8_fc00), // movi
    ];
    const WITHOUT_THREE_REGISTERS: u32 = 0xffe0_fc00;
    word & CLASSES
        .iter()
        .find(|(mask, value, _)| word & mask == *value)
        .map_or(WITHOUT_THREE_REGISTERS, |class| class.2)
}

pub fn disassemble(image: &Image, start: u64) -> impl Iterator<Item = Disassembled> {
    words(code_from(image, start), start).map(|(link_address, word)| {
        let op = ArmOp::decode(word, link_address);
        let target = if let ArmOp::Call(target) = op { Some(target) } else { op.jump() };
        Disassembled {
            link_address,
            len: INSTRUCTION_BYTES,
            is_call: op.is_call(),
            text: text(word, link_address),
            target,
        }
    })
}

/// What the disassembler does not know, such as SVE, is written as the assembler would take it back.
fn text(word: u32, address: u64) -> String {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())).ok();
    let mut text = String::new();
    let Some(instruction) = decoded.filter(|instruction| write!(text, "{instruction}").is_ok()) else {
        return format!(".inst   {word:#010x}");
    };
    // It writes an address as a distance, such as `$+0x10`.
    if let Some(((before, _), target)) = text.split_once('$').zip(target(&instruction, word, address)) {
        text = format!("{before}{target:#x}");
    }
    let text = corrected(text, word);
    text.split_once(' ').map_or_else(|| text.clone(), |(name, operands)| format!("{name:7} {operands}"))
}

/// Mends the few forms for which the disassembler's text would mislead.
fn corrected(text: String, word: u32) -> String {
    if word & 0xffff_ff3f == 0xd503_241f {
        ["bti", "bti c", "bti j", "bti jc"][(word >> 6 & 3) as usize].into()
    } else if word & 0x9fe0_e000 == 0x8b20_4000 && !text.contains("uxtw") {
        // A sum with a 32-bit register, which it calls a shift.
        if text.contains("lsl") { text.replace("lsl", "uxtw") } else { text + ", uxtw" }
    } else if word & 0xfff0_0000 == 0xd510_0000
        && let Some((system_register, _)) = text.split_once(',')
    {
        // `msr`, of whose source it reads only four bits.
        format!("{system_register}, x{}", word & 31).replace("x31", "xzr")
    } else {
        text
    }
}

fn target(instruction: &Instruction, word: u32, address: u64) -> Option<u64> {
    if let ArmOp::Address { address, .. } = ArmOp::decode(word, address) {
        return Some(address);
    }
    instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(address.wrapping_add_signed(*distance)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADD: u32 = 0x9100_0400;
    const NOT_EQUAL: u32 = 0x5400_0081;
    const RET: u32 = 0xd65f_03c0;

    fn run(code: &[u32]) -> Straightness {
        follow((0..).step_by(4).zip(code.iter().copied()), 4 * code.len() as u64 - 4)
    }

    #[test]
    fn a_shape_ignores_registers_constants_and_padding_but_not_operations() {
        // add x0, x0, #1; b.ne. Stored profiles hold this number, so it must never change.
        let shape = run(&[ADD, NOT_EQUAL]);
        assert_eq!(shape, Straightness::Straight(0x5dfe_2341));
        // add x3, x4, #0x1000; nop; a longer b.ne
        assert_eq!(run(&[0x9140_0483, 0xd503_201f, 0x5400_8001]), shape);
        // sub x0, x0, #1; b.ne, and add x0, x0, x1; b.ne, and a b.eq
        for other in [[0xd100_0400, NOT_EQUAL], [0x8b01_0000, NOT_EQUAL], [ADD, NOT_EQUAL - 1]] {
            assert_ne!(run(&other), shape);
        }
    }

    #[test]
    fn a_block_passes_no_jump_and_no_call() {
        assert!(matches!(run(&[NOT_EQUAL, RET]), Straightness::Straight(_)));
        for taken in [0x1400_0004, 0x9400_0004, RET] {
            assert_eq!(run(&[taken, RET]), Straightness::Impossible);
        }
        assert_eq!(run(&[0x0200_0000, RET]), Straightness::Unreadable);
    }

    #[test]
    fn addresses_are_written_out_and_what_is_unknown_stays_a_number() {
        let texts = [NOT_EQUAL, 0xb000_0010, 0x2518_e3e0].map(|word| text(word, 0x1234));
        assert_eq!(texts, ["b.ne    0x1244", "adrp    x16, 0x2000", ".inst   0x2518e3e0"]);
    }

    #[test]
    fn the_corrected_forms_read_as_objdumps() {
        let texts = [0xd503_245f, 0x8b25_4925, 0xeb22_401f, 0xd51b_4413].map(|word| text(word, 0));
        assert_eq!(
            texts,
            ["bti     c", "add     x5, x9, w5, uxtw #2", "cmp     x0, w2, uxtw", "msr     s3_3_c4_c4_0, x19"]
        );
    }

    #[test]
    fn no_word_makes_a_decoder_panic() {
        // An odd step goes through all values of the low bits, and this one spreads over the high ones too.
        let words = (0..300_000_u32).map(|index| index.wrapping_mul(0x9e37_79b9));
        assert!(words.into_iter().all(|word| !text(word, u64::MAX - 7).is_empty() && operation(word) & !word == 0));
    }
}
