//! What one arm64 instruction does to the frame. The *record* is the saved pair of x29 and x30.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Adds this to the stack pointer. Most instructions add 0.
    Moves(i64),
    /// Gives the stack pointer a value that the instruction alone does not tell.
    LosesStack,
    /// Stores the record so far from the stack pointer. A negative distance also moves the stack pointer there.
    Saves(i64),
    /// Loads the record from so far above the stack pointer.
    Restores(i64),
    /// Points x29 into the stack.
    Links,
    /// `mov sp, x29`
    Unlinks,
    Calls,
    Returns,
    /// The next instruction never follows it.
    Jumps,
}

/// The signed field of `width` bits from bit `first` on.
#[inline(always)]
pub fn signed(word: u32, first: u32, width: u32) -> i64 {
    (u64::from(word) << (64 - first - width)) as i64 >> (64 - width)
}

#[inline(always)]
pub fn is_direct_call(word: u32) -> bool {
    word >> 26 == 0b10_0101
}

#[inline(always)]
pub fn is_call(word: u32) -> bool {
    is_direct_call(word) || word & 0xffff_fc1f == 0xd63f_0000
}

impl Effect {
    #[inline(always)]
    pub fn of(word: u32) -> Self {
        let is = |mask, value| word & mask == value;
        if is(0x3a00_03e0, 0x2800_03e0) {
            Self::of_pair(word)
        } else if is(0x3b20_07e0, 0x3800_07e0) {
            // A push or a pop of one register.
            Self::Moves(signed(word, 12, 9))
        } else if is(0xbf80_03ff, 0x9100_03ff) {
            // `add sp, sp` or `sub sp, sp`, with a constant.
            let bytes = i64::from((word >> 10 & 0xfff) << (12 * (word >> 22 & 1)));
            Self::Moves(bytes * (1 - 2 * i64::from(word >> 30 & 1)))
        } else if word == 0x9100_03bf {
            Self::Unlinks
        } else if is(0xffc0_03ff, 0x9100_03fd) {
            Self::Links
        } else if is(0xbf80_001f, 0x9100_001f) || is(0xff80_001f, 0x9200_001f) || is(0xbfe0_001f, 0x8b20_001f) {
            // `mov sp`, `and sp`, and `add sp` or `sub sp` with a register.
            Self::LosesStack
        } else if is(0xbe80_03e0, 0x0c80_03e0) {
            // A push or a pop of several vectors.
            Self::LosesStack
        } else if is_call(word) {
            Self::Calls
        } else if word == 0xd65f_03c0 {
            Self::Returns
        } else if word >> 26 == 0b00_0101 || is(0xfc00_0000, 0xd400_0000) && !is(0xff00_0000, 0xd500_0000) || word == 0
        {
            // `b`; `br` and traps, but not hints and barriers; padding.
            Self::Jumps
        } else {
            Self::Moves(0)
        }
    }

    /// `stp` or `ldp`, by the stack pointer.
    #[inline(always)]
    fn of_pair(word: u32) -> Self {
        let (size, is_vector) = (word >> 30, word >> 26 & 1);
        let distance = signed(word, 15, 7) << (2 + (size >> (1 - is_vector)));
        let (is_offset_first, is_moving) = (i64::from(word >> 24 & 1), i64::from(word >> 23 & 1));
        match word & 0xfe40_7fff {
            0xa800_7bfd => Self::Saves(distance),
            0xa840_7bfd => Self::Restores(distance * is_offset_first),
            _ => Self::Moves(distance * is_moving),
        }
    }
}
