//! One frame of an interpreter, as a sample holds it.

use super::stamp::ENTRY_BIT;
use super::{Stamp, Stepped, WalkEnd};

/// An object's address and a small number, such as a line, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbered(pub u64);

impl Numbered {
    /// Also stands for any number that does not fit.
    pub const UNKNOWN: u64 = (1 << Self::NUMBER_BITS) - 1;
    const NUMBER_BITS: u32 = 19;

    /// The address must be a multiple of 8 below 2^48. Any other is mangled, and then fails the check of its stamp.
    #[inline(always)]
    pub fn new(address: u64, number: u64) -> Self {
        Self(address >> 3 << Self::NUMBER_BITS | number.min(Self::UNKNOWN))
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0 >> Self::NUMBER_BITS << 3
    }

    #[inline(always)]
    pub fn number(self) -> Option<u32> {
        Some((self.0 & Self::UNKNOWN) as u32).filter(|number| *number != Self::UNKNOWN as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterpretedFrame {
    pub stamp: Stamp,
    /// Whether native code called it, so that the interpreter's loop returns when it does.
    pub is_entry: bool,
    /// The interpreter's objects that name the frame; each language's module says which. The first one's number is the
    /// position in the function, such as a line or an instruction.
    pub objects: [Numbered; 3],
}

impl InterpretedFrame {
    /// The first word has the stamp and the entry bit, and the others are the objects.
    pub fn from_words(words: &[u64]) -> Option<Self> {
        let (first, rest) = words.split_first()?;
        let objects = [0, 1, 2].map(|index| Numbered(rest.get(index).copied().unwrap_or(0)));
        Some(Self { stamp: Stamp(first & !ENTRY_BIT), is_entry: first & ENTRY_BIT != 0, objects })
    }

    /// False for a frame that only marks where native code called the interpreter.
    pub fn is_function(&self) -> bool {
        self.stamp != Stamp(0)
    }
}

#[inline(always)]
pub(super) fn send<const OBJECTS: usize>(
    stamp: Stamp,
    is_entry: bool,
    objects: [Numbered; OBJECTS],
    push: &mut impl FnMut(&[u64]) -> Option<()>,
) -> Stepped {
    let object = |index: usize| objects.get(index).map_or(0, |object| object.0);
    let words = [stamp.0 | (u64::from(is_entry) * ENTRY_BIT), object(0), object(1), object(2)];
    push(&words[..=OBJECTS]).ok_or(WalkEnd::TooDeep)
}
