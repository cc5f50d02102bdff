//! The memory ceiling, as `docs/memory.md` describes it.
//!
//! The kernel's part is fixed at the start. The rest is measured at the allocator and not estimated, so nothing
//! escapes it. Whatever can grow asks here first, and each kind of detail is refused from its own level up.

mod allocator;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};

pub use allocator::configure_allocator;

pub const DEFAULT_LIMIT: u64 = 128 << 20;
pub const LIMIT_RANGE: std::ops::RangeInclusive<u64> = 48 << 20..=1 << 40;
/// For the program's own code, and the pages of the binaries that it is reading.
const FOR_FILES: usize = 20 << 20;
/// Of that, what one look at a binary may bring in before its pages are given back.
const ONE_READING: usize = 5 << 20;
const SMALLEST_HEAP: usize = 16 << 20;
/// Freed memory is handed back once this much more of it has gathered.
const TRIM_STEP: usize = 2 << 20;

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

    /// How full the heap may get with it. What is left above the last is for one [`large_job`].
    fn percent(self) -> usize {
        [50, 60, 65, 70, 75, 80][self as usize]
    }
}

/// Without a limit, as for commands that only read files, there is always room.
static HEAP_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static LIMIT: AtomicUsize = AtomicUsize::new(0);
static IN_KERNEL: AtomicUsize = AtomicUsize::new(0);
/// Resident beyond what was asked of the allocator: its headers and gaps, and the threads' stacks.
static OVERHEAD: AtomicUsize = AtomicUsize::new(0);
/// The least overhead since freed memory was last handed back.
static LEAST_OVERHEAD: AtomicUsize = AtomicUsize::new(0);
/// What was allocated when the running [`large_job`] began.
static BEFORE_JOB: AtomicUsize = AtomicUsize::new(usize::MAX);
static SHED: [AtomicU64; Detail::ALL.len()] = [const { AtomicU64::new(0) }; _];
thread_local!(static WORST_REFUSED: Cell<Option<Detail>> = const { Cell::new(None) });

/// The most that rings and BPF maps may take of a limit.
pub fn room_for_kernel(limit: u64) -> u64 {
    limit.saturating_sub((FOR_FILES + SMALLEST_HEAP) as u64)
}

/// All that the page may hold while somebody looks at it: 32 MiB by default.
pub fn share_for_page(limit: u64) -> usize {
    (limit as usize).saturating_sub(32 << 20) / 3
}

pub fn set_limit(limit: usize, in_kernel: usize) {
    LIMIT.store(limit, Relaxed);
    IN_KERNEL.store(in_kernel, Relaxed);
    HEAP_LIMIT.store(limit.saturating_sub(in_kernel + FOR_FILES), Relaxed);
}

/// In bytes.
pub struct Usage {
    pub limit: usize,
    pub kernel: usize,
    pub heap: usize,
    pub heap_limit: usize,
}

pub fn usage() -> Usage {
    Usage { limit: LIMIT.load(Relaxed), kernel: IN_KERNEL.load(Relaxed), heap: heap(), heap_limit: heap_limit() }
}

pub fn heap() -> usize {
    allocator::allocated() + OVERHEAD.load(Relaxed)
}

pub fn heap_limit() -> usize {
    HEAP_LIMIT.load(Relaxed)
}

/// How many more bytes may be spent on it.
pub fn spare(detail: Detail) -> usize {
    // A job has its own room, and is soon over.
    let in_job = allocator::allocated().saturating_sub(BEFORE_JOB.load(Relaxed)).min(heap_limit() / 5);
    (heap_limit() / 100 * detail.percent() + in_job).saturating_sub(heap())
}

pub fn is_short_of(detail: Detail) -> bool {
    spare(detail) == 0
}

/// Whether there is room for so many bytes of it. A refusal is counted.
pub fn allows(detail: Detail, bytes: usize) -> bool {
    let has_room = spare(detail) > bytes;
    if !has_room {
        count_shed(detail, 1);
        WORST_REFUSED.set(WORST_REFUSED.get().max(Some(detail)));
    }
    has_room
}

/// Also gives the most that `work` was refused. Other threads' refusals do not count.
pub fn noting_refusals<T>(work: impl FnOnce() -> T) -> (T, Option<Detail>) {
    let earlier = WORST_REFUSED.take();
    let result = work();
    (result, WORST_REFUSED.replace(earlier.max(WORST_REFUSED.get())))
}

pub fn count_shed(detail: Detail, times: u64) {
    SHED[detail as usize].fetch_add(times, Relaxed);
}

pub fn times_shed(detail: Detail) -> u64 {
    SHED[detail as usize].load(Relaxed)
}

/// Encoding or decoding a profile takes a few times its size for a moment, so threads take turns at it.
pub fn large_job<T>(job: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    BEFORE_JOB.store(allocator::allocated(), Relaxed);
    let result = job();
    BEFORE_JOB.store(usize::MAX, Relaxed);
    result
}

/// What a [`large_job`] may take now. A tenth of the heap stays free for the other threads.
pub fn room_for_job() -> usize {
    (heap_limit() / 10 * 9).saturating_sub(heap())
}

/// Hands freed memory back to the kernel, and takes a new reading of the allocator's overhead.
pub fn settle() {
    let overhead = || Some(allocator::resident()?.anonymous.saturating_sub(allocator::allocated()));
    let Some(mut now) = overhead() else { return };
    if now > LEAST_OVERHEAD.fetch_min(now, Relaxed) + TRIM_STEP {
        allocator::trim();
        now = overhead().unwrap_or(now);
        LEAST_OVERHEAD.store(now, Relaxed);
    }
    OVERHEAD.store(now, Relaxed);
    tracing::trace!("{} KiB are allocated, and {} KiB more are resident", allocator::allocated() >> 10, now >> 10);
}

/// Whether pages of mapped files should be given back. The mapped part of the kernel's memory looks like them.
pub fn has_many_file_pages() -> bool {
    let allowed = || FOR_FILES - ONE_READING + IN_KERNEL.load(Relaxed) + spare(Detail::Caches);
    heap_limit() != usize::MAX && allocator::resident().is_some_and(|resident| resident.files > allowed())
}
