//! How to get from a frame to its caller's.
//!
//! The variants that describe a frame are x86-64's, and arm64 has [`ArmFrame`] in their place. The
//! others, and [`Rule::FRAME_POINTER`], mean the same on both.

use super::{ArmFrame, Kept, Processor, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Nothing describes this code.
    Missing,
    /// Something does, in a way that these rules cannot express.
    Unsupported,
    /// A thread starts here.
    Root,
    /// A fiber's root: its first return address was written by hand, not by a call. This is the rule of the byte before
    /// that address.
    PlantedRoot,
    /// The return address lies just below the CFA, which is the caller's stack pointer.
    Call { cfa: Cfa, bp: Saved, bx: Saved },
    /// As `Call`, but inferred from instructions, so the caller must still be checked. At a call, its base is a
    /// register other than `rsp`, `rbp` and `rbx` only if no callee writes that register.
    Derived { cfa: Cfa, bp: Saved, bx: Saved },
    /// A frame of this many bytes, return address included, that also keeps a frame pointer, as Go's do.
    Linked { bytes: i32 },
    /// A lazy-binding stub of 16 bytes, which has pushed one word from this byte on.
    PltStub { pushed_from: u8 },
    /// The kernel's return from a signal handler; the interrupted registers are on the stack.
    SignalReturn,
    /// Just after the `clone` system call: a root in the new thread, and a bare return address in the old.
    AfterClone,
    /// `vfork` keeps its return address in a register, since the child overwrites the stack.
    ReturnInRegister { register: Register, sp_offset: i32 },
}

/// The canonical frame address (CFA): the caller's stack pointer before its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    Offset(Register, i32),
    /// Stored in the frame, by a function that realigns its stack.
    StoredAt(Register, i32),
    /// One word above a stored stack pointer, as in hand-written cryptography.
    AboveStoredAt(Register, i32),
    /// So many bytes above a stack pointer that was stored after some pushes.
    BeyondStoredAt(Register, i32, i32),
    /// One word above a stack pointer that is stored past an array on the stack. The register has the array's length in
    /// words.
    AboveStoredPast(Register, i32),
}

/// Where the caller's value of a register is; distances are in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Unchanged,
    Lost,
    FromCfa(i8),
    FromBp(i8),
}

/// A [`Rule`] in 48 bits: kind 4, register 4, bp 8, bx 8, offset 24.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedRule(pub u64);

pub(super) mod kind {
    pub const MISSING: u64 = 0;
    pub const UNSUPPORTED: u64 = 1;
    pub const ROOT: u64 = 2;
    pub const OFFSET: u64 = 3;
    pub const STORED: u64 = 4;
    pub const ABOVE_STORED: u64 = 5;
    pub const PLT_STUB: u64 = 6;
    pub const SIGNAL_RETURN: u64 = 7;
    pub const RETURN_IN_REGISTER: u64 = 8;
    pub const AFTER_CLONE: u64 = 9;
    pub const LINKED: u64 = 10;
    pub const PLANTED_ROOT: u64 = 11;
    pub const ABOVE_STORED_PAST: u64 = 12;
    /// The offset has both distances, in words. This kind and the next are the derived ones.
    pub const BEYOND_STORED: u64 = 13;
    pub const DERIVED: u64 = 14;
    /// Its other bits have a layout of their own.
    pub const ARM: u64 = 15;
}

/// A packed [`Saved`]: bit 0 says "from bp", and the rest is the signed distance.
pub(super) mod slot {
    pub const UNCHANGED: i8 = 0;
    pub const LOST: i8 = i8::MIN;
}

/// The low bits of the offset, which have the distance above the stored value.
pub(super) const BEYOND_BITS: u32 = 7;

impl Rule {
    /// A frame of which only the frame pointer is known, as `push rbp; mov rbp, rsp` makes it.
    pub const FRAME_POINTER: Self =
        Self::Call { cfa: Cfa::Offset(Register::BP, 16), bp: Saved::FromCfa(-2), bx: Saved::Lost };

    /// A frame of this many bytes, return address included, that has changed no callee-saved register.
    pub const fn plain_frame(bytes: i32) -> Self {
        Self::Call { cfa: Cfa::Offset(Register::SP, bytes), bp: Saved::Unchanged, bx: Saved::Unchanged }
    }

    #[inline(always)]
    pub fn pack(self) -> PackedRule {
        let keep = Saved::Unchanged;
        let (kind, register, offset, bp, bx) = match self {
            Self::Missing => return PackedRule(kind::MISSING),
            Self::Unsupported => return PackedRule(kind::UNSUPPORTED),
            Self::Root => return PackedRule(kind::ROOT),
            Self::PlantedRoot => return PackedRule(kind::PLANTED_ROOT),
            Self::SignalReturn => return PackedRule(kind::SIGNAL_RETURN),
            Self::AfterClone => (kind::AFTER_CLONE, Register::SP, 8, keep, keep),
            Self::Linked { bytes } => (kind::LINKED, Register::SP, bytes, Saved::FromCfa(-2), Saved::Lost),
            Self::PltStub { pushed_from } => (kind::PLT_STUB, Register::SP, pushed_from.into(), keep, keep),
            Self::ReturnInRegister { register, sp_offset } => {
                (kind::RETURN_IN_REGISTER, register, sp_offset, keep, keep)
            }
            Self::Derived { cfa: Cfa::Offset(base, offset), bp, bx } => (kind::DERIVED, base, offset, bp, bx),
            Self::Call { cfa, bp, bx } | Self::Derived { cfa, bp, bx } => {
                let Some((kind, base, offset)) = cfa.pack() else { return PackedRule(kind::UNSUPPORTED) };
                (kind, base, offset, bp, bx)
            }
        };
        if !(-(1 << 23)..1 << 23).contains(&offset) {
            return PackedRule(kind::UNSUPPORTED);
        }
        let offset = u64::from(offset as u32 & 0xff_ffff);
        PackedRule(kind | u64::from(register.0) << 4 | bp.pack() << 8 | bx.pack() << 16 | offset << 24)
    }
}

impl Processor {
    /// The rule at a function's first instruction.
    pub fn frameless(self) -> PackedRule {
        match self {
            Self::X86_64 => Rule::plain_frame(8).pack(),
            Self::Aarch64 => ArmFrame::ENTERED.pack(),
        }
    }

    /// No frame, according to unwind information that is wrong elsewhere in the function. So the caller must be
    /// checked.
    pub fn perhaps_frameless(self) -> PackedRule {
        let (cfa, keep) = (Cfa::Offset(Register::SP, 8), Saved::Unchanged);
        match self {
            Self::X86_64 => Rule::Derived { cfa, bp: keep, bx: keep }.pack(),
            Self::Aarch64 => ArmFrame { is_derived: true, ..ArmFrame::ENTERED }.pack(),
        }
    }
}

impl Cfa {
    fn pack(self) -> Option<(u64, Register, i32)> {
        Some(match self {
            Self::Offset(base, offset) => (kind::OFFSET, base, offset),
            Self::StoredAt(base, offset) => (kind::STORED, base, offset),
            Self::AboveStoredAt(base, offset) => (kind::ABOVE_STORED, base, offset),
            Self::AboveStoredPast(words, offset) => (kind::ABOVE_STORED_PAST, words, offset),
            Self::BeyondStoredAt(base, offset, beyond) => {
                ((offset | beyond) % 8 == 0 && (0..8 << BEYOND_BITS).contains(&beyond)).then_some(())?;
                (kind::BEYOND_STORED, base, (offset / 8).checked_mul(1 << BEYOND_BITS)? | (beyond / 8))
            }
        })
    }
}

impl Saved {
    fn pack(self) -> u64 {
        let packed = match self {
            Self::Unchanged => slot::UNCHANGED,
            Self::FromCfa(words @ (-63..=-1 | 1..=63)) => words << 1,
            Self::FromBp(words @ -63..=63) => words << 1 | 1,
            _ => slot::LOST,
        };
        u64::from(packed as u8)
    }
}

impl PackedRule {
    /// Fills the gaps in a JIT's table, where code may yet appear. It has the kernel leave the stack to user space.
    pub const NOT_LOADED: Self = Self(kind::MISSING | 1 << 24);

    /// On arm64, Go's call of C code. It leaves no frame pointer that leads back from the thread's stack.
    pub const BACK_TO_GOROUTINE: Self = Self(kind::UNSUPPORTED | 1 << 24);

    /// Whether the next link in the chain of frame pointers is this frame's, so that it skips no caller.
    pub fn keeps_frame_pointer(self) -> bool {
        self.as_arm().and_then(ArmFrame::record).is_some()
            || self.kind() == kind::LINKED
            || self.as_offset() == Rule::FRAME_POINTER.pack().as_offset()
    }

    /// Whether it cannot tell the caller's frame pointer.
    pub fn loses_frame_pointer(self) -> bool {
        self.as_arm().map_or(self.bp() == slot::LOST, |frame| frame.frame_pointer == Kept::Lost)
    }

    /// Whether the caller that it leads to is still to be proved.
    #[inline(always)]
    pub fn is_derived(self) -> bool {
        self.as_arm().map_or(self.kind() >= kind::BEYOND_STORED, |frame| frame.is_derived)
    }

    /// Whether it is of a form that compilers hardly write.
    pub fn is_unusual(self) -> bool {
        let is_followed = [Register::SP, Register::BP, Register::BX].contains(&self.register());
        matches!(self.kind(), kind::UNSUPPORTED | kind::ABOVE_STORED) || (self.kind() == kind::OFFSET && !is_followed)
    }

    /// Its base and offset, and where the caller's `rbp` is, if the CFA is a register plus a constant.
    pub fn as_offset(self) -> Option<(Register, i64, Saved)> {
        let bp = match self.bp() {
            slot::UNCHANGED => Saved::Unchanged,
            slot::LOST => Saved::Lost,
            packed if packed & 1 == 0 => Saved::FromCfa(packed >> 1),
            packed => Saved::FromBp(packed >> 1),
        };
        matches!(self.kind(), kind::OFFSET | kind::DERIVED).then(|| (self.register(), self.offset(), bp))
    }

    pub(super) const fn kind(self) -> u64 {
        self.0 & 15
    }

    pub(super) const fn register(self) -> Register {
        Register(self.0 as u8 >> 4)
    }

    pub(super) const fn bp(self) -> i8 {
        (self.0 >> 8) as i8
    }

    pub(super) const fn bx(self) -> i8 {
        (self.0 >> 16) as i8
    }

    pub(super) const fn offset(self) -> i64 {
        (self.0 << 16) as i64 >> 40
    }
}
