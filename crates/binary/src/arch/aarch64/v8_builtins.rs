//! The frames of [V8's built-ins](crate::arch::v8) on arm64.
//!
//! Most keep the return address in x30 while they move arguments on the stack. Their callers are found by x29, so the
//! stack pointer need only be exact where they have saved x30, or where C++ has called them.

use hotspur_abi::arch::{ArmFrame, Kept, PackedRule, Register, Rule};

use super::instruction::{ArmOp, INSTRUCTION_BYTES, Transfer, Xreg, decode_all};
use crate::arch::v8::{self, BuiltinCode};
use crate::unwind::Canvas;

const RECORD_BYTES: i32 = 16;
/// A jump to other code goes through this register, and a `switch` through another.
const TAIL_CALL_REGISTER: Xreg = Xreg(17);

/// `depth` is how far the stack pointer is below the caller's. It starts anew at 0 where it has moved by a register.
/// `below` is how far a saved value is below the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ArmShape {
    /// No frame, and the return address is in x30.
    Bare {
        depth: i32,
    },
    /// No frame, and the return address is on the stack.
    Spilled {
        depth: i32,
        below: i32,
    },
    /// x29 points to a record, but the frame's slots may still be empty.
    Opening {
        below: i32,
    },
    Framed {
        below: i32,
    },
    /// Within the frame of the caller, which has only made its record.
    FillingCallers,
    Unknown,
}

impl ArmShape {
    const ENTERED: Self = Self::Bare { depth: 0 };
    const FRAMED: Self = Self::Framed { below: RECORD_BYTES };

    /// Only [`Rule::FRAME_POINTER`] has V8's step look for a function in the frame. Only the other rules tell the
    /// caller's stack pointer.
    fn rule(self, needs_stack_pointer: bool) -> Option<PackedRule> {
        let bytes = |bytes: i32| u64::try_from(bytes).ok();
        let frame = match self {
            Self::FRAMED if !needs_stack_pointer => return Some(Rule::FRAME_POINTER.pack()),
            Self::Bare { depth } => ArmFrame { bytes: bytes(depth)?, ..ArmFrame::ENTERED },
            Self::Spilled { depth, below } => {
                ArmFrame { bytes: bytes(depth)?, return_address: Kept::Below(bytes(below)?), ..ArmFrame::ENTERED }
            }
            Self::Opening { below } | Self::Framed { below } => {
                ArmFrame::with_record(Register::X29, bytes(below)?, bytes(below)?)
            }
            Self::FillingCallers => return Self::FRAMED.rule(true),
            Self::Unknown => return None,
        };
        Some(frame.pack())
    }

    /// `None` if it is no longer known.
    fn after(self, op: ArmOp) -> Option<Self> {
        let writes = |register: Xreg| op.writes() & register.bit() != 0;
        let moved = |depth: i32| Some(i64::from(depth) - stack_change(op)?).and_then(|it| i32::try_from(it).ok());
        Some(match (self, op) {
            (Self::Opening { below } | Self::Framed { below }, _) if restores_record(op) => {
                Self::Bare { depth: moved(below).filter(|_| writes(Xreg::SP)).unwrap_or(0).max(0) }
            }
            // This also drops the frame of a handler that has jumped here.
            (Self::Bare { .. } | Self::FillingCallers, _) if restores_record(op) => Self::ENTERED,
            (Self::Spilled { depth, below }, ArmOp::Add { to: Xreg::FRAME_POINTER, from: Xreg::SP, offset }) => {
                let record = below.checked_add(8).filter(|record| i64::from(depth) - offset == i64::from(*record))?;
                Self::Opening { below: record }
            }
            _ if writes(Xreg::FRAME_POINTER) => return None,
            (Self::Opening { .. } | Self::Framed { .. }, _) => self,
            (Self::FillingCallers, ArmOp::Store(it)) if link_offset(it).is_some() => {
                Self::Bare { depth: 2 * RECORD_BYTES }.after(op)?
            }
            (Self::FillingCallers, _) => self,
            (Self::Bare { depth }, ArmOp::Store(it)) if let Some(offset) = link_offset(it) => {
                // `DirectCEntry` uses a slot of its caller's, which then counts as its own.
                let offset = i32::try_from(offset).ok()?;
                let depth = if offset < depth { depth } else { offset + RECORD_BYTES };
                Self::Spilled { depth: moved(depth)?, below: depth.checked_sub(offset)? }
            }
            (Self::Bare { .. }, _) if writes(Xreg::LINK) => return None,
            (Self::Bare { depth }, _) => Self::Bare { depth: moved(depth).unwrap_or(0).max(0) },
            (Self::Spilled { depth, .. }, ArmOp::Load(it)) if link_offset(it).is_some() => {
                Self::Bare { depth: moved(depth)?.max(0) }
            }
            (Self::Spilled { depth, below }, _) => Self::Spilled { depth: moved(depth)?, below },
            (Self::Unknown, _) => return None,
        })
    }
}

/// What it adds to the stack pointer. `None` if that depends on a register.
fn stack_change(op: ArmOp) -> Option<i64> {
    match op {
        ArmOp::Load(it) | ArmOp::Store(it) if it.base == Xreg::SP => Some(it.base_change),
        ArmOp::Add { to: Xreg::SP, from: Xreg::SP, offset } => Some(offset),
        _ => (op.writes() & Xreg::SP.bit() == 0).then_some(0),
    }
}

/// Where on the stack it has x30.
fn link_offset(transfer: Transfer) -> Option<i64> {
    let (_, offset) = transfer.parts().find(|(register, _)| *register == Xreg::LINK)?;
    (transfer.base == Xreg::SP).then_some(offset)
}

fn is_record(transfer: Transfer) -> bool {
    (transfer.first, transfer.second) == (Xreg::FRAME_POINTER, Some(Xreg::LINK))
}

fn restores_record(op: ArmOp) -> bool {
    matches!(op, ArmOp::Load(transfer) if is_record(transfer))
}

struct ArmBuiltin {
    start: u64,
    ops: Vec<ArmOp>,
}

impl ArmBuiltin {
    fn new(code: &[u8], start: u64) -> Self {
        Self { start, ops: decode_all(code, start).map(|(_, op)| op).collect() }
    }

    fn jump_target(&self, op: ArmOp) -> Option<usize> {
        let index = op.jump()?.checked_sub(self.start)? / INSTRUCTION_BYTES;
        usize::try_from(index).ok().filter(|index| *index < self.ops.len())
    }
}

impl BuiltinCode for ArmBuiltin {
    type Shape = ArmShape;
    const UNKNOWN: ArmShape = ArmShape::Unknown;
    const GUESSES: [ArmShape; 2] = [ArmShape::FRAMED, ArmShape::ENTERED];

    fn count(&self) -> usize {
        self.ops.len()
    }

    fn is_padding(&self, index: usize) -> bool {
        matches!(self.ops[index], ArmOp::Nop | ArmOp::Trap | ArmOp::Invalid)
    }

    fn successors(&self, index: usize) -> [Option<usize>; 2] {
        [self.jump_target(self.ops[index]), self.ops[index].goes_on().then_some(index + 1)]
    }

    fn arriving(&self, index: usize, shape: ArmShape) -> ArmShape {
        let op = self.ops[index];
        match shape {
            ArmShape::Opening { below } if op.is_call() || op.jump().is_some() => ArmShape::Framed { below },
            _ => shape,
        }
    }

    fn after(&self, index: usize, shape: ArmShape) -> ArmShape {
        shape.after(self.ops[index]).unwrap_or(ArmShape::Unknown)
    }

    fn contradicts(&self, index: usize, shape: ArmShape) -> bool {
        match (shape, self.ops[index]) {
            (ArmShape::Framed { .. }, ArmOp::Return(_) | ArmOp::JumpTo(TAIL_CALL_REGISTER)) => true,
            (ArmShape::Framed { .. }, op @ ArmOp::Jump(_)) => self.jump_target(op).is_none(),
            (ArmShape::Framed { .. }, ArmOp::Store(transfer)) => link_offset(transfer).is_some(),
            (ArmShape::Bare { .. }, op) => op.is_call() || restores_record(op),
            _ => false,
        }
    }

    fn join(one: ArmShape, other: ArmShape) -> ArmShape {
        use ArmShape::{Bare, Framed, Opening};
        match (one, other) {
            (Bare { depth: one }, Bare { depth: other }) => Bare { depth: one.min(other) },
            (Opening { below } | Framed { below }, Opening { below: other } | Framed { below: other })
                if below == other =>
            {
                Framed { below }
            }
            _ => ArmShape::Unknown,
        }
    }
}

pub fn paint(name: &str, code: &[u8], start: u64, canvas: &mut Canvas) {
    let entry = match name {
        "BaselineOutOfLinePrologue" => ArmShape::FillingCallers,
        "BaselineLeaveFrame" => ArmShape::FRAMED,
        _ => ArmShape::ENTERED,
    };
    // Built-ins without a frame call these, with only x30 pushed.
    let is_write_barrier = name.starts_with("RecordWrite") || name.contains("Barrier");
    let shapes = v8::shapes(&ArmBuiltin::new(code, start), entry);
    let mut address = start;
    for run in shapes.chunk_by(PartialEq::eq) {
        let end = address + INSTRUCTION_BYTES * run.len() as u64;
        if let Some(rule) = run[0].and_then(|shape| shape.rule(is_write_barrier)) {
            canvas.fill_in(address..end, rule);
        }
        address = end;
    }
}

#[cfg(test)]
mod tests {
    use super::ArmShape::{Bare, FillingCallers, Framed, Opening, Spilled, Unknown};
    use super::*;

    const ENTERED: ArmShape = ArmShape::ENTERED;
    const FRAMED: ArmShape = ArmShape::FRAMED;
    const SAVE: u32 = 0xa9bf_7bfd;
    const LINK: u32 = 0x9100_03fd;
    const UNLINK: u32 = 0xa8c1_7bfd;
    const CALL: u32 = 0xd63f_0040;
    const RET: u32 = 0xd65f_03c0;
    /// `stp x1, x27, [sp, #-16]!`
    const PUSH: u32 = 0xa9bf_6fe1;

    /// Each instruction comes with the shape before it.
    #[track_caller]
    fn check(code: &[(u32, ArmShape)]) {
        let bytes = Vec::from_iter(code.iter().flat_map(|(word, _)| word.to_le_bytes()));
        let expected = Vec::from_iter(code.iter().map(|(_, shape)| Some(*shape)));
        assert_eq!(v8::shapes(&ArmBuiltin::new(&bytes, 0x1000), code[0].1), expected);
    }

    #[test]
    fn only_the_slow_path_has_a_frame() {
        let fast = [(0xb500_0040, ENTERED), (RET, ENTERED)];
        let open = [(SAVE, ENTERED), (LINK, Spilled { depth: 16, below: 8 }), (PUSH, Opening { below: 16 })];
        check(&[&fast[..], &open, &[(CALL, FRAMED), (UNLINK, FRAMED), (RET, ENTERED)]].concat());
    }

    #[test]
    fn the_return_address_is_followed_onto_the_stack() {
        let spilled = Spilled { depth: 16, below: 16 };
        check(&[(0xa9bf_7ffe, ENTERED), (CALL, spilled), (0xa8c1_7ffe, spilled), (RET, ENTERED)]);
        check(&[(CALL, ENTERED), (RET, Unknown)]);
    }

    #[test]
    fn registers_that_are_saved_above_the_record_belong_to_the_frame() {
        let (pushed, framed) = (Bare { depth: 16 }, Framed { below: 32 });
        let open = [(PUSH, ENTERED), (SAVE, pushed), (LINK, Spilled { depth: 32, below: 24 })];
        check(&[&open[..], &[(CALL, framed), (UNLINK, framed), (0xa8c1_6fe1, pushed), (RET, ENTERED)]].concat());
    }

    #[test]
    fn a_loop_that_pushes_keeps_its_caller() {
        check(&[(PUSH, ENTERED), (0xb5ff_ffe0, Bare { depth: 16 }), (RET, Bare { depth: 16 })]);
    }

    #[test]
    fn a_callers_empty_frame_is_never_searched_for_a_function() {
        check(&[(0xb500_0020, FillingCallers), (PUSH, FillingCallers), (RET, FillingCallers)]);
        assert_ne!(FillingCallers.rule(false), FRAMED.rule(false));
    }
}
