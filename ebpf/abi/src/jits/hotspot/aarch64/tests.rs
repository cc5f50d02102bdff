//! Steps from each instruction of the sequences that HotSpot generates.

use bytemuck::Zeroable;

use crate::arch::{Cursor, Processor, Register, Registers};
use crate::interpreters::{Fields, TargetMemory};
use crate::jits::hotspot::{Blob, Caller, HotSpotPlan, JavaFrame};

/// The caller's `bl` to `CODE` is just before `CALLER`.
const CALLER: u64 = 0x10_0100;
const CODE: u64 = 0x10_0200;
const CALLERS_SP: u64 = 0x7000_0000;
const CALLERS_FP: u64 = 0x7000_0400;
/// At this depth, a small frame has the table of `String.indexOf` below it.
const SEARCHING: u64 = 48 + 256;
const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
const PUSH_RECORD: u32 = 0xa9bf_7bfd;
const LINK: u32 = 0x9100_03fd;
const UNLINK: u32 = 0x9100_03bf;
const POP_RECORD: u32 = 0xa8c1_7bfd;
const CALL_X8: u32 = 0xd63f_0100;

/// Where the return address is, and what x29 points to.
#[derive(Clone, Copy, PartialEq)]
enum RecordPlace {
    InRegisters,
    Saved,
    SavedAndLinked,
}
use RecordPlace::*;

/// An instruction, with the state at its start: how far the stack pointer is below the caller's, and the record.
type TestInstruction = (u32, u64, RecordPlace);

struct TestCode<'a>(&'a [TestInstruction]);

impl TargetMemory for TestCode<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        for (at, bytes) in (address..).step_by(4).zip(into.chunks_mut(4)) {
            let own = self.0.get(at.wrapping_sub(CODE) as usize / 4).map_or(0, |listed| listed.0);
            bytes.copy_from_slice(&if at == CALLER - 4 { 0x9400_0041 } else { own }.to_le_bytes());
        }
        Some(())
    }
}

/// `step` is given the frame at each instruction, and that instruction's index.
#[track_caller]
fn check_each(code: &[TestInstruction], step: impl Fn(&mut TestFrame, usize) -> Option<Caller>) {
    let mut plan = HotSpotPlan::zeroed();
    (plan.heaps[0].start, plan.heaps[0].len, plan.callers_sp_register) = (0x10_0000, 0x1000, 19);
    for (index, &(_, depth, held)) in code.iter().enumerate() {
        let (link, sp) = (CALLERS_SP - 16, CALLERS_SP - depth);
        let stack: &dyn Fn(u64) -> Option<u64> = &|address| match address.wrapping_sub(link) {
            0 if held != InRegisters => Some(CALLERS_FP),
            8 if held != InRegisters => Some(CALLER | 0x23 << 48),
            _ if address == sp && depth == SEARCHING => Some(0x0b0b_0b0b_0b0b_0b0b),
            _ => Some(7),
        };
        let mut registers = Registers::new(Processor::Aarch64, CODE + 4 * index as u64, sp)
            .with(Register::X29, if held == SavedAndLinked { link } else { CALLERS_FP })
            .with(Register::X30, if held == Saved { 7 } else { CALLER });
        for holder in [9, 19] {
            registers = registers.with(Register::x(holder), CALLERS_SP);
        }
        let has_fetched = code[..index].iter().any(|listed| listed.0 == 0xaa09_03f4);
        let (cursor, fields) = (
            &mut Cursor::new(registers.with(Register::x(20), if has_fetched { CALLERS_SP } else { 7 })),
            &mut Fields::zeroed(),
        );
        let frame = &mut JavaFrame { plan: &plan, cursor, fields, stack: &stack, memory: &TestCode(code), named: None };
        let caller = step(frame, index).map(|it| (it.address, it.sp, it.fp));
        assert_eq!(caller, Some((CALLER, CALLERS_SP, CALLERS_FP)), "at instruction {index}");
    }
}

type TestFrame<'a, 'stack> = JavaFrame<'a, &'stack dyn Fn(u64) -> Option<u64>, TestCode<'stack>>;

/// Without `frame_bytes`, it is a stub.
#[track_caller]
fn check_blob(code: &[&[TestInstruction]], frame_bytes: u64, prologue: usize) {
    check_each(&code.concat(), |frame, index| {
        let (place, is_compiled, is_past_prologue) = (CODE + 4 * index as u64, frame_bytes != 0, index >= prologue);
        let blob = Blob { start: CODE, bytes: 0x400, name: 0, is_compiled, frame_bytes, is_past_prologue, place };
        frame.leave_blob_aarch64(&blob).ok()
    });
}

/// More than is ever looked at.
fn body(depth: u64, held: RecordPlace) -> [TestInstruction; 40] {
    [(NOP, depth, held); 40]
}

#[test]
fn a_compiled_method_with_a_barrier_and_two_ways_out() {
    let prologue = [(0xf900_013f, 0, InRegisters), (0xd100_c3ff, 0, InRegisters), (0xa902_7bfd, 48, InRegisters)];
    let epilogue = [(0xa942_7bfd, 48, Saved), (0x9100_c3ff, 48, InRegisters), (0xeb28_63ff, 0, InRegisters)];
    let ends = [(RET, 0, InRegisters), (0x1400_0100, 0, InRegisters)];
    let body = body(48, Saved);
    check_blob(&[&prologue, &body, &epilogue, &ends[..1], &body, &epilogue, &ends[1..], &body], 48, 12);
}

#[test]
fn a_large_frame_is_built_in_two_steps() {
    let prologue = [(PUSH_RECORD, 0, InRegisters), (0xd283_fe08, 16, Saved), (0xcb28_63ff, 16, Saved)];
    let epilogue = [(0x8b28_63ff, 8192, Saved), (POP_RECORD, 16, Saved), (RET, 0, InRegisters)];
    check_blob(&[&prologue, &body(8192, Saved), &epilogue], 8192, 8);
}

#[test]
fn what_is_pushed_around_a_call_is_not_part_of_the_frame() {
    let call = [(0xa9bf_33e8, 48, Saved), (CALL_X8, 64, Saved), (0xa8c1_33e8, 64, Saved)];
    check_blob(&[&body(48, Saved), &call, &body(48, Saved)], 48, 0);
}

#[test]
fn nor_is_the_table_of_a_search() {
    let (make, free) = ([(0xd104_03ff, 48, Saved)], [(0x9104_03ff, SEARCHING, Saved)]);
    check_blob(&[&make, &body(SEARCHING, Saved), &free, &body(48, Saved)], 48, 0);
}

#[test]
fn a_stub_with_a_record_and_one_that_only_pushes_vectors() {
    let prologue = [(PUSH_RECORD, 0, InRegisters), (LINK, 16, SavedAndLinked), (0xd101_03ff, 16, SavedAndLinked)];
    let epilogue = [(UNLINK, 80, SavedAndLinked), (POP_RECORD, 16, SavedAndLinked), (RET, 0, InRegisters)];
    check_blob(&[&prologue, &body(80, SavedAndLinked), &epilogue], 0, 0);

    let epilogue = [(0x6cc2_27e8, 32, InRegisters), (RET, 0, InRegisters)];
    check_blob(&[&[(0x6dbe_27e8, 0, InRegisters)], &body(32, InRegisters), &epilogue], 0, 0);
}

#[test]
fn the_interpreter_enters_and_leaves_a_method() {
    let entry = [
        (0xa9ba_5bf4, 0, InRegisters),
        (0xa905_7bfd, 96, InRegisters),
        (0x9101_43fd, 96, InRegisters),
        (NOP, 96, SavedAndLinked),
    ];
    let exit = [
        (POP_RECORD, 16, SavedAndLinked),
        (0x390f_1b9f, 32, InRegisters),
        (0xaa09_03f4, 32, InRegisters),
        (0x927c_ee9f, 32, InRegisters),
        (RET, 0, InRegisters),
    ];
    check_each(&entry, |frame, _| frame.register(Register::X29).and_then(|fp| frame.leave_entry(fp)).ok());
    check_each(&exit, |frame, _| frame.register(Register::X29).and_then(|fp| frame.leave_exit(fp)).ok()?);
}
