//! How a limit is shared out.

pub const DEFAULT_LIMIT: u64 = 128 << 20;
pub const LIMIT_RANGE: std::ops::RangeInclusive<u64> = 48 << 20..=1 << 40;
/// For the program's own code, and the pages of the binaries that it is reading.
pub const FOR_FILES: usize = 20 << 20;
/// Of that, what one look at a binary may bring in before its pages are given back.
pub const ONE_READING: usize = 5 << 20;
const SMALLEST_HEAP: usize = 16 << 20;

/// What is given up for lack of memory, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Can be built again, so this costs only CPU time.
    Caches,
    /// Source lines and inlined calls.
    Lines,
    /// What lasts comes before what passes, so that it can never keep stacks from being unwound.
    Names,
    StackCopies,
    /// Those not yet in the open profile.
    Stacks,
    Samples,
}

impl Detail {
    pub const ALL: [Self; 6] = [Self::Caches, Self::Lines, Self::Names, Self::StackCopies, Self::Stacks, Self::Samples];

    pub fn label(self) -> &'static str {
        ["caches", "lines", "names", "stack_copies", "stacks", "samples"][self as usize]
    }

    /// How full the heap may get with it. What is left above the last is for one large job.
    pub(super) fn percent(self) -> usize {
        [50, 60, 65, 70, 75, 80][self as usize]
    }
}

/// The most that rings and BPF maps may take of a limit.
pub fn room_for_kernel(limit: u64) -> u64 {
    limit.saturating_sub((FOR_FILES + SMALLEST_HEAP) as u64)
}

/// All that the page may hold while somebody looks at it: 32 MiB by default.
pub fn share_for_page(limit: u64) -> usize {
    (limit as usize).saturating_sub(32 << 20) / 3
}
