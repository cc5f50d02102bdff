//! The rule of an arm64 frame.
//!
//! A call leaves the return address in x30. A function that calls others saves that and x29 side by side, as its
//! *frame record*. Compilers put the record at the top or near the bottom of the frame.

use crate::arch::rule::kind;
use crate::arch::{PackedRule, Register, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArmFrame {
    /// The caller's stack pointer, the CFA, lies `bytes` above this register.
    pub base: Register,
    pub bytes: u64,
    pub return_address: Kept,
    /// The caller's x29.
    pub frame_pointer: Kept,
    /// Whether it was inferred from instructions, so that the caller must still be checked.
    pub is_derived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    In(Register),
    /// So many bytes below the CFA.
    Below(u64),
    Lost,
}

/// The fields of the packed form, after the kind, as their first bit and their width.
type Field = (u32, u32);
const DERIVED: Field = (4, 1);
const RETURN_ADDRESS: Field = (5, 2);
const FRAME_POINTER: Field = (7, 2);
const BASE: Field = (9, 5);
/// Whether `PLACE` counts upwards from the word below the base, and not downwards from the CFA.
const IS_FROM_BASE: Field = (14, 1);
/// The record's distance in words, or the number of the register that has the return address.
const PLACE: Field = (15, 12);
const WORDS: Field = (27, 21);

/// The values of `RETURN_ADDRESS` and `FRAME_POINTER`.
const UNCHANGED: u64 = 0;
const IN_RECORD: u64 = 1;
/// A return address is in another register, and a frame pointer is lost.
const ELSEWHERE: u64 = 2;

impl ArmFrame {
    /// The state at a function's first instruction.
    pub const ENTERED: Self = Self {
        base: Register::XSP,
        bytes: 0,
        return_address: Kept::In(Register::X30),
        frame_pointer: Kept::In(Register::X29),
        is_derived: false,
    };

    /// A frame whose record is `below` bytes below the CFA.
    pub const fn with_record(base: Register, bytes: u64, below: u64) -> Self {
        let return_address = Kept::Below(below.wrapping_sub(8));
        Self { base, bytes, return_address, frame_pointer: Kept::Below(below), is_derived: false }
    }

    /// A frame pointer that is not saved just below the return address is given up.
    pub fn pack(self) -> PackedRule {
        self.try_pack().map_or_else(|| Rule::Unsupported.pack(), PackedRule)
    }

    fn try_pack(self) -> Option<u64> {
        let words = |bytes: u64| bytes.is_multiple_of(8).then_some(bytes / 8);
        let (return_address, record) = match (self.return_address, self.frame_pointer) {
            (Kept::Below(bytes), _) => (IN_RECORD, Some(bytes.checked_add(8)?)),
            (Kept::In(Register::X30), Kept::Below(bytes)) => (UNCHANGED, Some(bytes)),
            (Kept::In(Register::X30), _) => (UNCHANGED, None),
            (Kept::In(_), _) => (ELSEWHERE, None),
            (Kept::Lost, _) => return None,
        };
        let frame_pointer = match self.frame_pointer {
            Kept::In(Register::X29) => UNCHANGED,
            Kept::Below(bytes) if Some(bytes) == record => IN_RECORD,
            _ => ELSEWHERE,
        };
        let (is_from_base, place) = match (record, self.return_address) {
            (Some(bytes), _) if bytes < 8 << PLACE.1 => (0, words(bytes)?),
            (Some(bytes), _) => (1, words(self.bytes.checked_add(8)?.checked_sub(bytes)?)?),
            (None, Kept::In(register)) if return_address == ELSEWHERE => (0, register.0.into()),
            (None, _) => (0, 0),
        };
        let fields = [
            (DERIVED, self.is_derived.into()),
            (RETURN_ADDRESS, return_address),
            (FRAME_POINTER, frame_pointer),
            (BASE, self.base.0.into()),
            (IS_FROM_BASE, is_from_base),
            (PLACE, place),
            (WORDS, words(self.bytes)?),
        ];
        let add =
            |packed, ((first, width), value): (Field, u64)| (value >> width == 0).then(|| packed | value << first);
        fields.into_iter().try_fold(kind::ARM, add)
    }
}

impl PackedRule {
    /// `None` for any other kind of rule.
    #[inline(always)]
    pub fn as_arm(self) -> Option<ArmFrame> {
        let field = |(first, width): Field| self.0 >> first & !(u64::MAX << width);
        let (bytes, place) = (8 * field(WORDS), field(PLACE));
        let record = if field(IS_FROM_BASE) == 0 { 8 * place } else { (bytes + 8).wrapping_sub(8 * place) };
        (self.kind() == kind::ARM).then(|| ArmFrame {
            base: Register::x(field(BASE) as u32),
            bytes,
            return_address: match field(RETURN_ADDRESS) {
                UNCHANGED => Kept::In(Register::X30),
                IN_RECORD => Kept::Below(record.wrapping_sub(8)),
                _ => Kept::In(Register::x(place as u32)),
            },
            frame_pointer: match field(FRAME_POINTER) {
                UNCHANGED => Kept::In(Register::X29),
                IN_RECORD => Kept::Below(record),
                _ => Kept::Lost,
            },
            is_derived: field(DERIVED) != 0,
        })
    }
}

impl ArmFrame {
    /// How far below the CFA its record is, if it has a whole one.
    #[inline(always)]
    pub fn record(self) -> Option<u64> {
        match (self.frame_pointer, self.return_address) {
            (Kept::Below(bytes), Kept::Below(_)) => Some(bytes),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frames_that_compilers_make_survive_packing() {
        let frames = [
            ArmFrame::ENTERED,
            ArmFrame::with_record(Register::X29, 16, 16),
            // GCC's record is near the bottom of a large frame, clang's at the top, and Go's just below the bottom.
            ArmFrame::with_record(Register::XSP, 8 << 20, (8 << 20) - 48),
            ArmFrame::with_record(Register::XSP, 8 << 20, 96),
            ArmFrame::with_record(Register::XSP, 1 << 20, (1 << 20) + 8),
            ArmFrame { bytes: 32, return_address: Kept::Below(32), is_derived: true, ..ArmFrame::ENTERED },
            ArmFrame { bytes: 96, frame_pointer: Kept::Below(16), ..ArmFrame::ENTERED },
            ArmFrame { return_address: Kept::In(Register::x(15)), frame_pointer: Kept::Lost, ..ArmFrame::ENTERED },
        ];
        for frame in frames {
            assert_eq!(frame.pack().as_arm(), Some(frame));
            assert_eq!((frame.pack().0 >> 48, frame.pack().is_derived()), (0, frame.is_derived));
        }
    }

    #[test]
    fn what_does_not_fit_is_given_up_and_never_cut() {
        let apart = ArmFrame { frame_pointer: Kept::Below(64), ..ArmFrame::with_record(Register::XSP, 64, 16) };
        assert_eq!(apart.pack().as_arm(), Some(ArmFrame { frame_pointer: Kept::Lost, ..apart }));
        for (bytes, below) in [(16 << 20, 16), (1 << 20, 1 << 19), (20, 16), (u64::MAX, u64::MAX)] {
            assert_eq!(ArmFrame::with_record(Register::XSP, bytes, below).pack(), Rule::Unsupported.pack());
        }
    }
}
