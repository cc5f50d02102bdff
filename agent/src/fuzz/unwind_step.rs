//! The search for a rule and the step from it, over any rows, registers and stack.

use hotspur_abi::arch::{ArmFrame, Cfa, Cursor, Processor, Register, Registers, Rule, Saved};
use hotspur_abi::sample::{MAX_USER_FRAMES, StackEnd};
use hotspur_abi::tables::{Chunk, Row};

use super::words;

/// The input is the registers, the number of rows, the rows and the stack.
pub fn run(bytes: &[u8]) -> bool {
    let Some((registers, rest)) = bytes.split_at_checked(size_of::<Registers>()) else { return false };
    let Some((&count, rest)) = rest.split_first() else { return false };
    let Some((rows, stack)) = rest.split_at_checked(8 * usize::from(count)) else { return false };
    let word = |bytes: &[u8], at: u64| Some(u64::from_ne_bytes(*bytes.get(at as usize..)?.first_chunk()?));
    let registers: Registers = bytemuck::pod_read_unaligned(registers);

    let (chunk, mut cursor) = (Chunk { first_row: 0, rows: count.into() }, Cursor::new(registers));
    for _ in 0..MAX_USER_FRAMES {
        let rule = chunk.find(cursor.frame().instruction(), |index| word(rows, 8 * u64::from(index)).map(Row));
        let Some(rule) = rule else { return false };
        match cursor.step(rule, &|address| word(stack, address.wrapping_sub(registers.sp()))) {
            Ok(()) => assert!((4096..1 << 56).contains(&cursor.frame().address())),
            Err(end) => return end == StackEnd::Root,
        }
    }
    false
}

/// One step by each kind of rule, to a root.
pub fn seeds() -> Vec<Vec<u8>> {
    const SP: u64 = 0x7000;
    const ROOT: u64 = 0x2001;
    let call = |cfa| Rule::Call { cfa, bp: Saved::FromBp(0), bx: Saved::FromCfa(-2) };
    let rules = [
        Rule::plain_frame(16),
        Rule::FRAME_POINTER,
        Rule::Linked { bytes: 16 },
        call(Cfa::StoredAt(Register::SP, 0)),
        call(Cfa::AboveStoredAt(Register::SP, 0)),
        call(Cfa::BeyondStoredAt(Register::SP, 0, 16)),
        Rule::Derived { cfa: Cfa::Offset(Register::AX, 16), bp: Saved::Lost, bx: Saved::Unchanged },
        Rule::PltStub { pushed_from: 0 },
        Rule::SignalReturn,
        Rule::ReturnInRegister { register: Register::BX, sp_offset: 0 },
    ];
    let arm_rules = [
        ArmFrame::ENTERED.pack(),
        ArmFrame::with_record(Register::XSP, 32, 16).pack(),
        Rule::FRAME_POINTER.pack(),
        Rule::SignalReturn.pack(),
    ];
    let x86 = Registers::new(Processor::X86_64, 0x1000, SP)
        .with(Register::BP, SP)
        .with(Register::AX, SP)
        .with(Register::BX, ROOT);
    let arm = Registers::new(Processor::Aarch64, 0x1000, SP).with(Register::X29, SP).with(Register::X30, ROOT);
    let seed = |registers: Registers, rule| {
        let rows = [Row::new(0, rule).0, Row::new(ROOT - 1, Rule::Root.pack()).0];
        [bytemuck::bytes_of(&registers), &[2], &words(&rows), &words(&[SP + 16]), &words(&[ROOT; 72])].concat()
    };
    rules.map(|rule| seed(x86, rule.pack())).into_iter().chain(arm_rules.map(|rule| seed(arm, rule))).collect()
}
