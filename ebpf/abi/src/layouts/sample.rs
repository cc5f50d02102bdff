//! The record that the sampling program writes to its ring.

use bytemuck::{Pod, Zeroable};

pub const MAX_KERNEL_FRAMES: usize = 127;
pub const MAX_USER_FRAMES: usize = 1024;
/// How far the kernel follows frame pointers, by default.
pub const MAX_CHAIN_FRAMES: usize = 127;
pub const MAX_BRANCHES: usize = 32;
/// A branch record is its source, its target and its flags.
pub const BRANCH_WORDS: usize = 3;

/// What every sample has. Its [sections](crate::sections) follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SampleHeader {
    /// CLOCK_MONOTONIC, in nanoseconds. Never later than the time of its stack copy.
    pub time: u64,
    pub period: u64,
    /// Where the event struck.
    pub ip: u64,
    /// The generation of the mappings that the user stack was walked with.
    pub generation: u64,
    pub thread_name: [u8; 16],
    /// As the agent's pid namespace numbers them.
    pub pid: u32,
    pub tid: u32,
    pub cpu: u16,
    /// The length of all its sections.
    pub section_words: u16,
    /// The event's `FEATURE_*` bits.
    pub features: u8,
    pub event: u8,
    /// One of the `USER_*` values.
    pub user_stack: u8,
    /// A [`StackEnd`], for `USER_WALKED`.
    pub stack_end: u8,
}

/// A kernel thread, or softirq work on an idle CPU.
pub const USER_KERNEL_THREAD: u8 = 0;
/// A task whose memory is gone, or that never runs user code.
pub const USER_NONE: u8 = 1;
pub const USER_WALKED: u8 = 2;
/// User space must unwind it: registers and stack bytes follow in the CPU's perf ring.
pub const USER_COPIED: u8 = 3;
/// The branch records hold the calls under way.
pub const USER_IN_BRANCHES: u8 = 4;
/// The process is [excluded](crate::exclusions), so the sample has no frames at all.
pub const USER_EXCLUDED: u8 = 5;

/// A process address, and whether it is a return address or an interrupted instruction.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Frame(u64);

impl Frame {
    const RETURN: u64 = 1 << 63;
    /// Bit 62, between these two, marks the words of a JIT's frame.
    const UNPROVEN: u64 = 1 << 61;
    const FLAGS: u64 = Self::RETURN | Self::UNPROVEN;

    pub const fn interrupted(address: u64) -> Self {
        Self(address & !Self::FLAGS)
    }

    pub const fn returning_to(address: u64) -> Self {
        Self(address | Self::RETURN)
    }

    /// Marks a frame that a derived rule has led to. It is kept only if its call could have reached its callee.
    pub const fn unproven(self) -> Self {
        Self(self.0 | Self::UNPROVEN)
    }

    /// Removes that mark, and tells whether it was there.
    pub const fn take_unproven(&mut self) -> bool {
        let is_unproven = self.0 & Self::UNPROVEN != 0;
        self.0 &= !Self::UNPROVEN;
        is_unproven
    }

    /// The same kind of frame at another address, such as its file offset.
    pub const fn at(self, address: u64) -> Self {
        Self(address & !Self::RETURN | self.0 & Self::RETURN)
    }

    pub const fn address(self) -> u64 {
        self.0 & !Self::FLAGS
    }

    pub const fn is_return(self) -> bool {
        self.0 & Self::RETURN != 0
    }

    /// An address inside the instruction that was running. A return address lies past its call, and may
    /// belong to another line or function.
    pub const fn instruction(self) -> u64 {
        self.address().wrapping_sub(self.0 >> 63)
    }
}

/// Why a walk stopped. Only `Root` and `PlantedRoot` make a whole stack.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEnd {
    Root,
    TooDeep,
    /// The kernel had no table for a frame yet, and that frame lies beyond what a stack copy would hold.
    NotLoaded,
    NoUnwindInfo,
    UnsupportedRule,
    Unreadable,
    /// A return address or a stack pointer made no sense.
    BadFrame,
    /// A fiber's root: a return address that was written by hand, and points to the code that ends the fiber. No call
    /// comes before it.
    PlantedRoot,
    /// The return address is 0. Ruby starts a fiber that way, but a wrong step often finds a 0 too.
    NullCaller,
}

impl StackEnd {
    pub fn from_code(code: u8) -> Option<Self> {
        use StackEnd::*;
        let all =
            [Root, TooDeep, NotLoaded, NoUnwindInfo, UnsupportedRule, Unreadable, BadFrame, PlantedRoot, NullCaller];
        all.into_iter().find(|end| *end as u8 == code)
    }
}
