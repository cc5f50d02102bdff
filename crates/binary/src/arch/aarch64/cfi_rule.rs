//! From a row of DWARF's table to one of our rules, on arm64.

use gimli::{AArch64, CfaRule, RegisterRule, UnwindTableRow};
use hotspur_abi::arch::{ArmFrame, Kept, PackedRule, Register, Rule};

use crate::arch::CfiRow;

/// Whether a return address is signed does not matter, since the step clears those bits of every one.
pub fn translate(CfiRow { row, return_column, is_signal, .. }: CfiRow) -> PackedRule {
    if is_signal {
        return Rule::SignalReturn.pack();
    }
    if matches!(row.register(return_column), Some(RegisterRule::Undefined)) {
        return Rule::Root.pack();
    }
    frame(row, return_column).map_or(Rule::Unsupported.pack(), ArmFrame::pack)
}

fn frame(row: &UnwindTableRow<usize>, return_column: gimli::Register) -> Option<ArmFrame> {
    let general = |register: gimli::Register| (register <= AArch64::SP).then(|| Register::x(register.0.into()));
    // glibc's resolver of lazy symbols leaves the two words that the PLT has pushed out of its frame. libffi's
    // caller of foreign functions does the same with its frame record.
    let pushed = if matches!(row.register(return_column), Some(RegisterRule::Offset(8))) { 16 } else { 0 };
    let kept = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => general(register).map(Kept::In),
        Some(RegisterRule::Register(holder)) => general(holder).map(Kept::In),
        Some(RegisterRule::Offset(offset)) => i64::checked_sub(pushed, offset)?.try_into().ok().map(Kept::Below),
        Some(_) => None,
    };
    // A frame with scalable vectors and no frame pointer has an expression, in the length of those vectors.
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    Some(ArmFrame {
        base: general(register).filter(|base| pushed == 0 || [Register::XSP, Register::X29].contains(base))?,
        bytes: offset.checked_add(pushed)?.try_into().ok()?,
        return_address: kept(return_column)?,
        frame_pointer: kept(AArch64::X29).unwrap_or(Kept::Lost),
        is_derived: false,
    })
}
