//! The frames of [V8's built-ins](crate::arch::v8) on x86-64.

use hotspur_abi::arch::{Cfa, Register as UnwindRegister, Rule, Saved};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::arch::v8::{self, BuiltinCode};
use crate::unwind::Canvas;

#[derive(Clone, Copy, Debug, PartialEq)]
enum FrameShape {
    /// No frame, and this many bytes pushed since the return address.
    Bare(i32),
    /// No frame, and the return address was popped, to move arguments.
    ReturnIn(Register),
    /// No frame, and the return address is being copied down, to make room for arguments.
    Shifting,
    /// Just after `push rbp`.
    Pushed,
    /// A frame whose slots may still be empty.
    Opening,
    /// This many frames, one within the other.
    Framed(u8),
    Unknown,
}

impl FrameShape {
    fn rule(self) -> Option<Rule> {
        const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
        Some(match self {
            Self::Bare(bytes) => Rule::plain_frame(bytes.checked_add(8)?),
            Self::ReturnIn(register) => {
                let number = DWARF_NUMBERS.get((register as usize).checked_sub(Register::RAX as usize)?)?;
                Rule::ReturnInRegister { register: UnwindRegister::from_dwarf(*number)?, sp_offset: 0 }
            }
            Self::Pushed => Rule::plain_frame(16),
            // Deliberately not `Rule::FRAME_POINTER`, so that V8's step does not look for a function in the unfilled
            // frame.
            Self::Opening => {
                Rule::Call { cfa: Cfa::Offset(UnwindRegister::BP, 16), bp: Saved::FromCfa(-2), bx: Saved::Unchanged }
            }
            Self::Framed(_) => Rule::FRAME_POINTER,
            Self::Shifting | Self::Unknown => return None,
        })
    }

    /// `None` if the instruction makes no sense in this shape.
    fn after(self, it: &Instruction) -> Option<Self> {
        let (target, source) = (register_operand(it, 0), register_operand(it, 1));
        let leaves = it.mnemonic() == Mnemonic::Leave
            || (target == Register::RBP && (it.mnemonic() == Mnemonic::Pop || it.memory_base() == Register::RBP));
        Some(match (self, it.mnemonic()) {
            (Self::Pushed, Mnemonic::Mov) if (target, source) == (Register::RBP, Register::RSP) => Self::Opening,
            (Self::Pushed, _) => Self::Unknown,
            (Self::Framed(count), Mnemonic::Mov) if (target, source) == (Register::RBP, Register::RSP) => {
                Self::Framed(count.checked_add(1)?)
            }
            (Self::Framed(count @ 2..), _) if leaves => Self::Framed(count - 1),
            // Before a tail call, `mov rbp, [rbp]` leaves the stack pointer where it is.
            (Self::Framed(_) | Self::Opening, Mnemonic::Mov) if leaves => Self::Unknown,
            (Self::Framed(_) | Self::Opening, _) if leaves => Self::Bare(0),
            (Self::Bare(_) | Self::ReturnIn(_), _) if leaves => return None,
            _ if target == Register::RBP && writes_first_operand(it) => Self::Unknown,
            (Self::Framed(_) | Self::Opening, _) => self,
            (_, Mnemonic::Push) if target == Register::RBP => Self::Pushed,
            (Self::Bare(0), Mnemonic::Pop) if target != Register::None => Self::ReturnIn(target),
            (Self::Bare(0), Mnemonic::Sub) if target == Register::RSP && source != Register::None => Self::Shifting,
            // After the copy, `lea r, [rsp + count * 8 + 8]` finds the room.
            (Self::Shifting, Mnemonic::Lea) if it.memory_base() == Register::RSP && target != Register::RSP => {
                if it.memory_index_scale() == 8 { Self::Bare(0) } else { Self::Unknown }
            }
            (Self::Shifting, _) if growth(it) != Some(0) => Self::Unknown,
            (Self::Bare(bytes), _) => {
                let bytes = growth(it).and_then(|growth| bytes.checked_add(growth));
                bytes.filter(|bytes| *bytes >= 0).map_or(Self::Unknown, Self::Bare)
            }
            (Self::ReturnIn(held), Mnemonic::Push) if target == held => Self::Bare(0),
            (Self::ReturnIn(held), _) if is_same_register(target, held) && writes_first_operand(it) => Self::Unknown,
            (Self::ReturnIn(_), Mnemonic::Call) => Self::Unknown,
            _ => self,
        })
    }
}

fn register_operand(it: &Instruction, index: u32) -> Register {
    if index < it.op_count() && it.op_kind(index) == OpKind::Register { it.op_register(index) } else { Register::None }
}

/// Also in its 32-bit form.
fn is_same_register(operand: Register, wide: Register) -> bool {
    operand == wide || operand as usize + (Register::RAX as usize - Register::EAX as usize) == wide as usize
}

fn writes_first_operand(it: &Instruction) -> bool {
    !matches!(it.mnemonic(), Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Call | Mnemonic::Jmp)
}

/// How many bytes it puts on the stack. `None` if that depends on a register.
fn growth(it: &Instruction) -> Option<i32> {
    let amount = || it.try_immediate(1).ok().map(|amount| amount as i32);
    match it.mnemonic() {
        Mnemonic::Push | Mnemonic::Pushfq => Some(8),
        Mnemonic::Pop | Mnemonic::Popfq => Some(-8),
        _ if register_operand(it, 0) != Register::RSP || !writes_first_operand(it) => Some(0),
        Mnemonic::Sub => amount(),
        Mnemonic::Add => amount()?.checked_neg(),
        Mnemonic::Lea if it.memory_base() == Register::RSP && it.memory_index() == Register::None => {
            (it.memory_displacement64() as i32).checked_neg()
        }
        _ => None,
    }
}

struct X86Builtin {
    instructions: Vec<Instruction>,
}

impl X86Builtin {
    fn new(code: &[u8], start: u64) -> Self {
        Self { instructions: Vec::from_iter(Decoder::with_ip(64, code, start, DecoderOptions::NONE)) }
    }

    /// Before each instruction.
    fn shapes(&self, entry: FrameShape) -> Vec<Option<FrameShape>> {
        let mut shapes = v8::shapes(self, entry);
        self.settle_exits(&mut shapes);
        shapes
    }

    fn jump_target(&self, it: &Instruction) -> Option<usize> {
        let is_jump = it.op0_kind() == OpKind::NearBranch64 && it.mnemonic() != Mnemonic::Call;
        is_jump.then(|| self.instructions.binary_search_by_key(&it.near_branch64(), Instruction::ip).ok())?
    }

    /// Whether it goes to other code, which expects a return address on top. A `switch` jumps by `r10` or by a table.
    fn is_exit(&self, it: &Instruction) -> bool {
        let is_switch = it.op0_kind() == OpKind::Memory || register_operand(it, 0) == Register::R10;
        it.mnemonic() == Mnemonic::Ret
            || (it.mnemonic() == Mnemonic::Jmp && !is_switch && self.jump_target(it).is_none())
    }

    /// Works back from each exit, as far as the last store, which may be that of the return address.
    fn settle_exits(&self, shapes: &mut [Option<FrameShape>]) {
        for exit in 0..self.instructions.len() {
            if !self.is_exit(&self.instructions[exit]) {
                continue;
            }
            let mut bytes = 0_i32;
            for index in (0..=exit).rev() {
                let it = &self.instructions[index];
                let is_plain = it.op0_kind() == OpKind::Register
                    && falls_through(it)
                    && !matches!(it.mnemonic(), Mnemonic::Push | Mnemonic::Call)
                    && register_operand(it, 0) != Register::RBP;
                let before = growth(it).and_then(|growth| bytes.checked_sub(growth)).filter(|bytes| *bytes >= 0);
                match before.filter(|_| index == exit || is_plain) {
                    Some(before) if shapes[index].is_some_and(|shape| shape.rule().is_none()) => bytes = before,
                    _ => break,
                }
                shapes[index] = Some(FrameShape::Bare(bytes));
            }
        }
    }
}

impl BuiltinCode for X86Builtin {
    type Shape = FrameShape;
    const UNKNOWN: FrameShape = FrameShape::Unknown;
    const GUESSES: [FrameShape; 2] = [FrameShape::Framed(1), FrameShape::Bare(0)];

    fn count(&self) -> usize {
        self.instructions.len()
    }

    fn is_padding(&self, index: usize) -> bool {
        matches!(self.instructions[index].mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    }

    fn successors(&self, index: usize) -> [Option<usize>; 2] {
        let it = &self.instructions[index];
        [self.jump_target(it), falls_through(it).then_some(index + 1)]
    }

    fn arriving(&self, index: usize, shape: FrameShape) -> FrameShape {
        let it = &self.instructions[index];
        let is_branch = it.op0_kind() == OpKind::NearBranch64 || it.mnemonic() == Mnemonic::Call;
        if shape == FrameShape::Opening && is_branch { FrameShape::Framed(1) } else { shape }
    }

    fn after(&self, index: usize, shape: FrameShape) -> FrameShape {
        shape.after(&self.instructions[index]).unwrap_or(FrameShape::Unknown)
    }

    fn contradicts(&self, index: usize, shape: FrameShape) -> bool {
        let it = &self.instructions[index];
        let opens_frame = it.mnemonic() == Mnemonic::Push && register_operand(it, 0) == Register::RBP;
        shape.after(it).is_none() || (matches!(shape, FrameShape::Framed(_)) && (self.is_exit(it) || opens_frame))
    }

    fn join(one: FrameShape, other: FrameShape) -> FrameShape {
        let is_one_frame = |shape| matches!(shape, FrameShape::Opening | FrameShape::Framed(1));
        if is_one_frame(one) && is_one_frame(other) { FrameShape::Framed(1) } else { FrameShape::Unknown }
    }
}

fn falls_through(it: &Instruction) -> bool {
    !matches!(it.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Int3 | Mnemonic::Ud2 | Mnemonic::INVALID)
}

pub fn paint(name: &str, code: &[u8], start: u64, canvas: &mut Canvas) {
    let entry = match name {
        // Baseline code calls it to have its frame made, so the next return address is the first with a frame.
        "BaselineOutOfLinePrologue" => FrameShape::Bare(8),
        "BaselineLeaveFrame" => FrameShape::Framed(1),
        _ => FrameShape::Bare(0),
    };
    let builtin = X86Builtin::new(code, start);
    for (it, shape) in builtin.instructions.iter().zip(builtin.shapes(entry)) {
        if let Some(rule) = shape.and_then(FrameShape::rule) {
            canvas.fill_in(it.ip()..it.next_ip(), rule.pack());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FrameShape::{Bare, Framed, Opening, Pushed, ReturnIn, Unknown};
    use super::*;

    fn shapes(code: &[&[u8]]) -> Vec<FrameShape> {
        X86Builtin::new(&code.concat(), 0x1000).shapes(Bare(0)).into_iter().flatten().collect()
    }

    #[test]
    fn only_the_slow_path_has_a_frame() {
        let [skip_ret, ret, call]: [&[u8]; 3] = [&[0x74, 1], &[0xc3], &[0xff, 0xd0]];
        let found = shapes(&[skip_ret, ret, &[0x55], &[0x48, 0x89, 0xe5], &[0x56], call, &[0xc9], ret]);
        assert_eq!(found, [Bare(0), Bare(0), Bare(0), Pushed, Opening, Framed(1), Framed(1), Bare(0)]);
    }

    #[test]
    fn the_return_address_is_followed_into_a_register() {
        let found = shapes(&[&[0x59], &[0x50], &[0x51], &[0xff, 0xe0]]);
        assert_eq!(found, [Bare(0), ReturnIn(Register::RCX), ReturnIn(Register::RCX), Bare(0)]);
    }

    #[test]
    fn a_loop_that_pushes_has_no_rule() {
        assert_eq!(shapes(&[&[0x50], &[0x74, 0xfd], &[0xcc]]), [Unknown; 3]);
    }
}
