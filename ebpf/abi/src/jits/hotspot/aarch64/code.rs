//! Tells where a frame's record is from the arm64 code around the frame's address, which is called the place here.

use super::effect::{Effect, is_direct_call, signed};
use crate::interpreters::{Fields, TargetMemory};
use crate::sample::StackEnd;

/// How many instructions are looked at. Those before the place reach over the barrier at a method's entry.
const BEFORE: i32 = 14;
pub const AHEAD: u64 = 16;

/// What the code last did with its record, on the straight way to the place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Past {
    Nothing,
    /// The record is on top of the stack.
    Pushed,
    /// x29 points to the record.
    Linked,
    /// The frame has its full size.
    Built,
    /// The record is back in its registers.
    Restored,
}

/// What the straight way on from the place shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ahead {
    /// The record is loaded from this address.
    Record(u64),
    /// It is loaded from where x29 points.
    Linked,
    /// It is still in its registers, and will be stored just below this stack pointer of the caller's.
    Unsaved(u64),
    /// The code returns with this stack pointer, and loads no record.
    Returns(u64),
    /// Nothing, but that the stack pointer rises this high, and then ends up there.
    Open { highest: u64, last: u64 },
}

pub struct ArmCode<'a>(&'a Fields);

impl<'a> ArmCode<'a> {
    #[inline(always)]
    pub fn load(fields: &'a mut Fields, memory: &impl TargetMemory, place: u64) -> Result<Self, StackEnd> {
        let (first, len) = (place.wrapping_sub(4 * BEFORE as u64), 4 * (BEFORE as u8 + AHEAD as u8));
        fields.load(memory, first, len).map_err(|_| StackEnd::BadFrame)?;
        Ok(Self(fields))
    }

    /// The instruction that lies `distance` instructions from the place.
    #[inline(always)]
    pub fn at(&self, distance: i32) -> u32 {
        self.0.int((4 * (BEFORE + distance)) as u8)
    }

    #[inline(always)]
    pub fn past(&self) -> Past {
        let mut otherwise = Past::Nothing;
        for back in 1..=BEFORE {
            // Without `black_box`, the compiler unrolls the loop.
            match (Effect::of(self.at(core::hint::black_box(-back))), otherwise) {
                (Effect::Moves(0), _) => {}
                (Effect::Moves(_) | Effect::LosesStack | Effect::Unlinks, _) => otherwise = Past::Built,
                (Effect::Restores(_), _) => return Past::Restored,
                (Effect::Links, _) => return Past::Linked,
                (Effect::Saves(..0), Past::Nothing) => return Past::Pushed,
                (Effect::Saves(_) | Effect::Calls, _) => return Past::Built,
                (Effect::Returns | Effect::Jumps, _) => break,
            }
        }
        otherwise
    }

    /// Follows up to `count` instructions, with the stack pointer `sp`. Both ways of a branch have the same frame, so
    /// none is taken. What follows a call may be other code, so from there on only a frame that exists is believed.
    #[inline(always)]
    pub fn ahead(&self, mut sp: u64, count: u64, mut has_called: bool) -> Ahead {
        let mut highest = sp;
        for distance in 0..AHEAD {
            match Effect::of(self.at(core::hint::black_box(distance as i32))) {
                _ if distance >= count => break,
                Effect::Moves(bytes) => sp = sp.wrapping_add_signed(bytes),
                Effect::Calls => has_called = true,
                Effect::Restores(above) => return Ahead::Record(sp.wrapping_add_signed(above)),
                Effect::Unlinks => return Ahead::Linked,
                Effect::Saves(above) if !has_called => return Ahead::Unsaved(sp.wrapping_add_signed(above + 16)),
                Effect::Returns if !has_called => return Ahead::Returns(sp),
                _ => break,
            }
            highest = highest.max(sp);
        }
        Ahead::Open { highest, last: sp }
    }

    /// Where the call before the place went, if the code says. `place` is its address.
    #[inline(always)]
    pub fn callee(&self, place: u64, memory: &impl TargetMemory) -> Option<u64> {
        /// `ldr x8, .+8; br x8`, which a call goes through if its target is too far.
        const TRAMPOLINE: u64 = 0xd61f_0100_5800_0048;
        if is_direct_call(self.at(-1)) {
            let target = place.wrapping_sub(4).wrapping_add_signed(4 * signed(self.at(-1), 0, 26));
            let is_far = memory.word(target).ok()? == TRAMPOLINE;
            return if is_far { memory.word(target.wrapping_add(8)).ok() } else { Some(target) };
        }
        // `adrp` and `add`.
        if self.at(-3) & 0x9f00_0000 == 0x9000_0000 {
            let pages = signed(self.at(-3), 5, 19) << 2 | i64::from(self.at(-3) >> 29 & 3);
            let page = (place.wrapping_sub(12) & !0xfff).wrapping_add_signed(pages << 12);
            return Some(page | u64::from(self.at(-2) >> 10 & 0xfff));
        }
        // `movz` and two `movk`.
        let part = |distance| u64::from(self.at(distance) >> 5 & 0xffff);
        (self.at(-4) >> 21 == 0x694).then(|| part(-4) | part(-3) << 16 | part(-2) << 32)
    }
}
