//! Unwind rules for a method that .NET compiled for arm64, from its instructions.
//!
//! Its compiler sets up the whole frame in one prologue, and puts no data between instructions. A method points x29 at
//! its frame record. Its exception handlers follow it, each with a prologue of its own, and leave x29 at the method's.

use hotspur_abi::arch::{ArmFrame, PackedRule, Register, Rule};

use super::instruction::{ArmOp, Transfer, Xreg, decode_all};

/// A handler saves its record within so many instructions.
const MAX_HANDLER_PROLOGUE: usize = 16;

/// All are distances below the CFA.
#[derive(Clone, Copy, Default, PartialEq)]
struct ManagedArmFrame {
    /// Of the stack pointer, while that is known.
    depth: Option<i64>,
    record: Option<i64>,
    /// Whether x29 points to the record.
    is_linked: bool,
}

impl ManagedArmFrame {
    fn entered(depth: i64) -> Self {
        Self { depth: Some(depth), ..Self::default() }
    }

    fn rule(self) -> Option<ArmFrame> {
        let (base, bytes) = if self.is_linked { (Register::X29, self.record?) } else { (Register::XSP, self.depth?) };
        let bytes = bytes.try_into().ok()?;
        Some(match self.record {
            Some(record) => ArmFrame::with_record(base, bytes, record.try_into().ok()?),
            None => ArmFrame { bytes, ..ArmFrame::ENTERED },
        })
    }

    /// `constant` is what a register was last set to. Large frames have their size there.
    fn after(self, op: ArmOp, constant: Option<(Xreg, u64)>) -> Self {
        let raised = |frame: Self, bytes: Option<i64>| Self {
            depth: frame.depth.filter(|_| !frame.is_linked).and_then(|depth| depth.checked_sub(bytes?)),
            ..frame
        };
        match op {
            ArmOp::Store(it) if is_record(it) && self.record.is_none() => {
                let record = self.depth.and_then(|depth| depth.checked_sub(it.offset));
                raised(Self { record, ..self }, Some(it.base_change))
            }
            ArmOp::Load(it) if is_record(it) => {
                let depth = self.record.and_then(|record| record.checked_add(it.offset));
                raised(Self { depth, ..Self::default() }, Some(it.base_change))
            }
            ArmOp::Add { to: Xreg::FRAME_POINTER, from: Xreg::SP, offset }
                if self.record.is_some() && self.record == self.depth.and_then(|depth| depth.checked_sub(offset)) =>
            {
                Self { depth: None, is_linked: true, ..self }
            }
            ArmOp::Load(it) | ArmOp::Store(it) if it.base == Xreg::SP => raised(self, Some(it.base_change)),
            ArmOp::Add { to: Xreg::SP, from: Xreg::SP, offset } => raised(self, Some(offset)),
            ArmOp::AddRegister { to: Xreg::SP, from: Xreg::SP, amount, subtracts } => {
                let bytes = constant.filter(|(holder, _)| *holder == amount).map(|(_, bytes)| bytes.cast_signed());
                raised(self, if subtracts { bytes.and_then(i64::checked_neg) } else { bytes })
            }
            _ if op.writes() & Xreg::SP.bit() != 0 => raised(self, None),
            _ => self,
        }
    }

    /// Whether a prologue leads from the other to this, and not an epilogue.
    fn has_grown_from(self, before: Self) -> bool {
        match (self.record, before.record) {
            (None, Some(_)) => false,
            (Some(_), None) => true,
            _ => (self.is_linked && !before.is_linked) || self.depth > before.depth,
        }
    }
}

fn is_record(it: Transfer) -> bool {
    (it.first, it.second, it.base) == (Xreg::FRAME_POINTER, Some(Xreg::LINK), Xreg::SP)
}

/// Whether the code starts with the prologue of an exception handler.
fn starts_handler(code: &[ArmOp]) -> bool {
    let is_prologue = |op: &&ArmOp| match op {
        ArmOp::Store(it) => it.base == Xreg::SP,
        _ => matches!(op, ArmOp::Add { to: Xreg::SP, from: Xreg::SP, offset: ..0 }),
    };
    let mut prologue = code.iter().take(MAX_HANDLER_PROLOGUE).take_while(is_prologue);
    prologue.any(|op| matches!(op, ArmOp::Store(it) if is_record(*it)))
}

/// The frame at each instruction, and whether that belongs to a handler. At the method's start, the stack pointer is
/// `depth` below the CFA.
fn frames(code: &[ArmOp], depth: i64) -> impl Iterator<Item = (ManagedArmFrame, bool)> {
    let (mut frame, mut constant, mut is_handler) = (ManagedArmFrame::entered(depth), None, false);
    let mut body = frame;
    code.iter().enumerate().map(move |(index, &op)| {
        if frame.record.is_some() && starts_handler(&code[index..]) {
            (frame, is_handler) = (ManagedArmFrame::entered(0), true);
        }
        let before = frame;
        frame = frame.after(op, constant);
        if frame.has_grown_from(before) {
            body = frame;
        } else if !op.goes_on() {
            frame = body;
        }
        constant = match (op, constant) {
            (ArmOp::Constant { to, value }, _) => Some((to, value)),
            (ArmOp::Insert { to, bits, shift }, Some((holder, value))) if to == holder => {
                Some((to, value & !(0xffff << shift) | u64::from(bits) << shift))
            }
            _ => constant.filter(|(holder, _)| op.writes() & holder.bit() == 0),
        };
        (before, is_handler)
    })
}

/// Code that takes over a running loop (on-stack replacement) keeps the slower code's frame, and adds its own below.
/// Only its epilogue, which frees both, shows the size of that frame. `None` if it has a loop and no epilogue.
fn inherited_bytes(code: &[ArmOp]) -> Option<i64> {
    let own = || (0..).step_by(4).zip(code).zip(frames(code, 0).take_while(|(_, is_handler)| !is_handler));
    let exit = own().find(|((_, op), (frame, _))| !op.goes_on() && frame.record.is_none());
    match exit {
        Some((_, (frame, _))) => Some(frame.depth.map_or(0, |depth| depth.saturating_neg().max(0))),
        None => own().all(|((at, op), _)| op.jump().is_none_or(|target| target > at)).then_some(0),
    }
}

/// Each rule with the offset from which it holds.
pub fn rules(code: &[u8]) -> Vec<(usize, PackedRule)> {
    let code = Vec::from_iter(decode_all(code, 0).map(|(_, op)| op));
    let inherited = inherited_bytes(&code);
    let rule = |(frame, _): (ManagedArmFrame, bool)| match frame.rule() {
        // This rule does not claim to know where the frame ends.
        Some(_) if frame.is_linked && inherited.is_none() => Rule::FRAME_POINTER.pack(),
        rule => rule.map_or(Rule::Missing.pack(), ArmFrame::pack),
    };
    let mut rules = Vec::from_iter((0..).step_by(4).zip(frames(&code, inherited.unwrap_or(0)).map(rule)));
    rules.dedup_by_key(|(_, rule)| *rule);
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each instruction in hex, with the rule at its start: the CFA, and how far below that the record is.
    #[track_caller]
    fn check(listing: &str) {
        let entries = || listing.split(", ").map(|entry| entry.split_once(' ').unwrap());
        let code = Vec::from_iter(entries().flat_map(|(hex, _)| u32::from_str_radix(hex, 16).unwrap().to_le_bytes()));
        let rules = rules(&code);
        for (index, (_, text)) in entries().enumerate() {
            let numbers = Vec::from_iter(text.split(['+', '-']).skip(1).map(|number| number.parse().unwrap()));
            let base = if text.starts_with("sp") { Register::XSP } else { Register::X29 };
            let rule = match numbers[..] {
                [bytes, record] => ArmFrame::with_record(base, bytes, record).pack(),
                [bytes] => ArmFrame { bytes, ..ArmFrame::ENTERED }.pack(),
                _ => Rule::FRAME_POINTER.pack(),
            };
            let found = rules.iter().rfind(|(from, _)| *from <= 4 * index).unwrap().1;
            assert_eq!(found, rule, "instruction {index} has {:?}", found.as_arm());
        }
    }

    const SMALL: &str = "a9be7bfd sp+0, 910003fd sp+32-32";

    #[test]
    fn a_frame_pointer_holds_between_the_prologue_and_each_epilogue() {
        check(&format!(
            "{SMALL}, a8c27bfd fp+32-32, d65f03c0 sp+0, a8c27bfd fp+32-32, d61f0020 sp+0, d503201f fp+32-32"
        ));
    }

    #[test]
    fn a_stub_has_no_frame() {
        check("5802000b sp+0, d61f0160 sp+0, 5801ffcc sp+0");
    }

    #[test]
    fn a_large_frame_has_its_size_in_a_register() {
        check(
            "a9bf53f3 sp+0, d2840009 sp+16, f2a00029 sp+16, cb2963ff sp+16, a9007bfd sp+73744, 910003fd sp+73744-73744, \
             d65f03c0 fp+73744-73744",
        );
    }

    #[test]
    fn allocating_on_the_stack_changes_nothing() {
        check(&format!(
            "{SMALL}, 14000001 fp+32-32, a9bf7fff fp+32-32, 9100003f fp+32-32, 910003bf fp+32-32, a8c27bfd fp+32-32, \
             d65f03c0 sp+0"
        ));
    }

    #[test]
    fn a_handler_is_followed_by_its_stack_pointer() {
        let handler =
            "d100c3ff sp+0, a9017bfd sp+48, 94000009 sp+48-32, a9417bfd sp+48-32, 9100c3ff sp+48, d65f03c0 sp+0";
        check(&format!("{SMALL}, a8c27bfd fp+32-32, d65f03c0 sp+0, {handler}, {handler}, d503201f sp+48-32"));
    }

    #[test]
    fn the_replacement_of_a_loop_steps_over_the_frame_that_it_took() {
        check("a9be7bfd sp+64, 910003fd sp+96-96, a8c27bfd fp+96-96, 910103ff sp+64, d65f03c0 sp+0");
        check(&format!("{SMALL}, d503201f linked, 17ffffff linked"));
    }
}
