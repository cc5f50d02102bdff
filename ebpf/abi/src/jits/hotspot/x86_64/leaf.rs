//! Tells how much of its frame an interrupted method has built, from the x86-64 code around the interrupted
//! instruction, which is called the place here.

use crate::interpreters::{Fields, TargetMemory};
use crate::sample::StackEnd;

const BEFORE: u8 = 24;
const AFTER: u8 = 8;

const PUSH_RBP: u64 = 0x55;
const POP_RBP: u64 = 0x5d;
const LEAVE: u64 = 0xc9;
const RET: u64 = 0xc3;
const CALL: u64 = 0xe8;
/// Bytes are in the order of memory, so the first is the lowest.
const MOV_RBP_RSP: u64 = 0xec_8b48;
const SUB_RSP_BYTE: u64 = 0xec_8348;
const ADD_RSP_BYTE: u64 = 0xc4_8348;
/// The opcode bit that gives `sub rsp` and `add rsp` an operand of one byte instead of four.
const BYTE_OPERAND: u64 = 0x0200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameState {
    /// The return address is on top.
    Absent,
    /// Only the caller's `rbp` is pushed, on top of the return address.
    OnlyLink,
    /// The frame has its size, but `rbp` is not in it yet.
    Unlinked,
    Complete,
}

/// Words of the code: three before the place, and the one from there on.
pub struct NearbyCode([u64; 4]);

impl NearbyCode {
    #[inline(always)]
    pub fn load(fields: &mut Fields, memory: &impl TargetMemory, address: u64) -> Result<Self, StackEnd> {
        fields.load(memory, address.wrapping_sub(BEFORE.into()), BEFORE + AFTER).map_err(|_| StackEnd::BadFrame)?;
        Ok(Self([fields.word(0), fields.word(8), fields.word(16), fields.word(24)]))
    }

    /// `len` bytes of code, at `distance` bytes from the place.
    #[inline(always)]
    fn at(&self, distance: i32, len: u32) -> u64 {
        let first = (distance + i32::from(BEFORE)) as usize;
        let (index, shift) = (first / 8, first % 8 * 8);
        let next = if shift == 0 || index == 3 { 0 } else { self.0[index + 1] << (64 - shift) };
        (self.0[index] >> shift | next) & u64::MAX >> (64 - 8 * len)
    }

    /// `is_past_prologue` is what the blob's header says of the place.
    #[inline(always)]
    pub fn frame_state(&self, is_past_prologue: bool) -> FrameState {
        if is_past_prologue { self.in_body() } else { self.in_prologue() }
    }

    /// A prologue is a check of the receiver, a probe of the stack, `push rbp`, `sub rsp`, and perhaps a barrier. A
    /// small method may instead have `sub rsp`, and then move `rbp` into the frame.
    #[inline(always)]
    fn in_prologue(&self) -> FrameState {
        const MOV_TO_FRAME: u64 = 0x8948;
        if self.at(-7, 3) | BYTE_OPERAND == SUB_RSP_BYTE && self.at(0, 2) == MOV_TO_FRAME {
            return FrameState::Unlinked;
        }
        if self.has_before(SUB_RSP_BYTE) {
            return FrameState::Complete;
        }
        let goes_on = self.at(0, 3) | BYTE_OPERAND == SUB_RSP_BYTE || self.at(0, 3) == MOV_RBP_RSP;
        let has_pushed = self.at(-1, 1) == PUSH_RBP || self.at(-4, 4) == MOV_RBP_RSP << 8 | PUSH_RBP;
        if goes_on && has_pushed { FrameState::OnlyLink } else { FrameState::Absent }
    }

    /// Whether an instruction with either size of operand starts anywhere before the place. It has no branch for each
    /// byte, which the verifier would have to follow.
    #[inline(always)]
    fn has_before(&self, instruction: u64) -> bool {
        let mut matches = 0;
        for distance in -i32::from(BEFORE)..-3 {
            matches |= ((self.at(distance, 3) | BYTE_OPERAND) ^ instruction).wrapping_sub(1);
            matches = core::hint::black_box(matches);
        }
        matches >> 63 != 0
    }

    /// An epilogue is `add rsp`, `pop rbp`, a poll for a safepoint in one or two instructions, and `ret`.
    #[inline(always)]
    fn in_body(&self) -> FrameState {
        const TEST_AND_RET: u64 = 0xc302_8541;
        const LONG_JUMP_IF: u64 = 0x800f;
        const CHECK_FOR_EXCEPTION: u64 = 0x7f_8149;
        if self.at(0, 1) == POP_RBP {
            return FrameState::OnlyLink;
        }
        let has_popped = self.at(-1, 1) == POP_RBP
            && (self.at(-5, 3) == ADD_RSP_BYTE || self.at(-8, 3) == ADD_RSP_BYTE & !BYTE_OPERAND);
        let has_left = self.at(-1, 1) == LEAVE && self.at(0, 3) | BYTE_OPERAND == CHECK_FOR_EXCEPTION | BYTE_OPERAND;
        let is_last_but_one =
            self.at(0, 4) == TEST_AND_RET || (self.at(0, 2) & 0xf0ff == LONG_JUMP_IF && self.at(6, 1) == RET);
        if has_popped || has_left || is_last_but_one || self.at(0, 1) == RET {
            FrameState::Absent
        } else {
            FrameState::Complete
        }
    }

    /// For a routine that sets up a frame pointer.
    #[inline(always)]
    pub fn stub_state(&self) -> FrameState {
        if self.at(0, 1) == RET || self.at(0, 4) == MOV_RBP_RSP << 8 | PUSH_RBP {
            FrameState::Absent
        } else if self.at(0, 3) == MOV_RBP_RSP {
            FrameState::OnlyLink
        } else {
            FrameState::Complete
        }
    }

    /// Whether a call ends at the place: a direct one, or one through a register or a table.
    #[inline(always)]
    pub fn follows_a_call(&self) -> bool {
        self.at(-5, 1) == CALL || self.at(-2, 2) & 0xf8ff == 0xd0ff || self.at(-3, 2) & 0xf8ff == 0x50ff
    }

    /// Where the call before the place went, if the code says. `place` is its address.
    #[inline(always)]
    pub fn callee(&self, place: u64) -> Option<u64> {
        const MOV_TO_R10: u64 = 0xba49;
        const CALL_R10: u64 = 0xd2_ff41;
        if self.at(-3, 3) == CALL_R10 && self.at(-13, 2) == MOV_TO_R10 {
            return Some(self.at(-11, 8));
        }
        (self.at(-5, 1) == CALL).then(|| place.wrapping_add_signed((self.at(-4, 4) as i32).into()))
    }

    /// Whether the place lies between the interpreter's `leave` and `pop r13`.
    #[inline(always)]
    pub fn is_popping_return(&self) -> bool {
        self.at(-1, 3) == 0x5d_4100 | LEAVE
    }
}

#[cfg(test)]
mod tests {
    use super::FrameState::*;
    use super::*;

    /// The state at each instruction.
    fn states(instructions: &[&[u8]], is_past_prologue: bool) -> Vec<FrameState> {
        let code = [&[0x90; BEFORE as usize][..], &instructions.concat(), &[0x90; 8]].concat();
        let near = |offset: usize| NearbyCode(bytemuck::pod_read_unaligned(&code[offset..][..32]));
        (0..instructions.len())
            .map(|index| near(instructions[..index].concat().len()).frame_state(is_past_prologue))
            .collect()
    }

    const PROBE: &[u8] = &[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff];
    const SUB: &[u8] = &[0x48, 0x83, 0xec, 0x20];
    const BARRIER: &[u8] = &[0x41, 0x81, 0x7f, 0x20, 1, 0, 0, 0];

    #[test]
    fn each_instruction_of_a_prologue_has_its_state() {
        let jump: &[u8] = &[0x0f, 0x85, 9, 0, 0, 0];
        assert_eq!(
            states(&[PROBE, &[0x55], SUB, BARRIER, jump], false),
            [Absent, Absent, OnlyLink, Complete, Complete]
        );
        assert_eq!(states(&[&[0x55], &[0x48, 0x8b, 0xec], SUB], false), [Absent, OnlyLink, OnlyLink]);
        let small: [&[u8]; 3] = [&[0x48, 0x81, 0xec, 0x18, 0, 0, 0], &[0x48, 0x89, 0x6c, 0x24, 0x10], BARRIER];
        assert_eq!(states(&small, false), [Absent, Unlinked, Complete]);
    }

    #[test]
    fn each_instruction_of_an_epilogue_has_its_state_and_the_code_after_it_a_frame_again() {
        let by_compare: [&[u8]; 2] = [&[0x49, 0x3b, 0xa7, 0x40, 3, 0, 0], &[0x0f, 0x87, 9, 0, 0, 0]];
        let by_page: [&[u8]; 2] = [&[0x4d, 0x8b, 0x97, 8, 1, 0, 0], &[0x41, 0x85, 0x02]];
        for [first, second] in [by_compare, by_page] {
            let code = [&[0x48, 0x83, 0xc4, 0x20], &[0x5d][..], first, second, &[0xc3], PROBE];
            assert_eq!(states(&code, true), [Complete, OnlyLink, Absent, Absent, Absent, Complete]);
        }
    }
}
