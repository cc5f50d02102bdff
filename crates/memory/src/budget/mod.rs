//! Measures the heap, and decides whether there is room for more of each kind of detail.

pub mod allocator;
pub mod shares;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use self::allocator::ResidentPages;
use self::shares::{Detail, FOR_FILES, ONE_READING};

/// Freed memory is handed back once this much more of it has gathered.
const TRIM_STEP: usize = 2 << 20;
const UNLIMITED: usize = usize::MAX;

/// A handle on one limit. Its clones share the limit and the counts.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    account: Arc<MemoryAccount>,
    /// One bit for each detail that was refused through this handle or its clones.
    refused: Arc<AtomicU8>,
}

#[derive(Debug)]
struct MemoryAccount {
    allocated: fn() -> usize,
    resident: Option<ResidentPages>,
    limit: AtomicUsize,
    heap_limit: AtomicUsize,
    in_kernel: AtomicUsize,
    /// Resident beyond what was asked of the allocator: its headers and gaps, and the threads' stacks.
    overhead: AtomicUsize,
    /// The least overhead since freed memory was last handed back.
    least_overhead: AtomicUsize,
    job_turn: Mutex<()>,
    /// What was allocated when the running large job began; `usize::MAX` if none runs.
    before_job: AtomicUsize,
    shed: [AtomicU64; Detail::ALL.len()],
}

/// In bytes.
pub struct MemoryUsage {
    pub limit: usize,
    pub kernel: usize,
    pub heap: usize,
    pub heap_limit: usize,
}

impl MemoryBudget {
    /// `allocated` tells how many bytes the program holds. There is always room until a limit is set.
    pub fn measured_by(allocated: fn() -> usize) -> Self {
        Self::new(allocated, ResidentPages::open())
    }

    /// A budget that measures nothing and always has room, as for commands that only read files.
    pub fn unlimited() -> Self {
        Self::new(|| 0, None)
    }

    fn new(allocated: fn() -> usize, resident: Option<ResidentPages>) -> Self {
        let account = MemoryAccount {
            allocated,
            resident,
            limit: 0.into(),
            heap_limit: UNLIMITED.into(),
            in_kernel: 0.into(),
            overhead: 0.into(),
            least_overhead: 0.into(),
            job_turn: Mutex::new(()),
            before_job: usize::MAX.into(),
            shed: Default::default(),
        };
        Self { account: Arc::new(account), refused: Arc::default() }
    }

    /// A handle on the same limit that keeps its own note of refusals.
    pub fn noting_refusals(&self) -> Self {
        Self { account: self.account.clone(), refused: Arc::default() }
    }

    /// The most important detail that was refused through this handle or its clones since the last call.
    pub fn take_refusal(&self) -> Option<Detail> {
        let refused = self.refused.swap(0, Relaxed);
        Detail::ALL.into_iter().rfind(|detail| refused & 1 << *detail as u8 != 0)
    }

    pub fn set_limit(&self, limit: usize, in_kernel: usize) {
        self.account.limit.store(limit, Relaxed);
        self.account.in_kernel.store(in_kernel, Relaxed);
        self.account.heap_limit.store(limit.saturating_sub(in_kernel + FOR_FILES), Relaxed);
    }

    pub fn usage(&self) -> MemoryUsage {
        let (limit, kernel) = (self.account.limit.load(Relaxed), self.account.in_kernel.load(Relaxed));
        MemoryUsage { limit, kernel, heap: self.heap(), heap_limit: self.heap_limit() }
    }

    fn allocated(&self) -> usize {
        (self.account.allocated)()
    }

    pub fn heap(&self) -> usize {
        self.allocated() + self.account.overhead.load(Relaxed)
    }

    pub fn heap_limit(&self) -> usize {
        self.account.heap_limit.load(Relaxed)
    }

    /// How many more bytes may be spent on `detail`.
    pub fn spare(&self, detail: Detail) -> usize {
        // What a running large job has allocated does not count, since room is reserved for it and it is soon over.
        let in_job = self.allocated().saturating_sub(self.account.before_job.load(Relaxed)).min(self.heap_limit() / 5);
        (self.heap_limit() / 100 * detail.percent() + in_job).saturating_sub(self.heap())
    }

    pub fn is_short_of(&self, detail: Detail) -> bool {
        self.spare(detail) == 0
    }

    /// Whether there is room for `bytes` more of `detail`. A refusal is counted.
    pub fn allows(&self, detail: Detail, bytes: usize) -> bool {
        let has_room = self.spare(detail) > bytes;
        if !has_room {
            self.count_shed(detail, 1);
            self.refused.fetch_or(1 << detail as u8, Relaxed);
        }
        has_room
    }

    pub fn count_shed(&self, detail: Detail, times: u64) {
        self.account.shed[detail as usize].fetch_add(times, Relaxed);
    }

    pub fn times_shed(&self, detail: Detail) -> u64 {
        self.account.shed[detail as usize].load(Relaxed)
    }

    /// Encoding or decoding a profile takes a few times its size for a moment, so threads take turns at it.
    pub fn large_job<T>(&self, job: impl FnOnce() -> T) -> T {
        let _turn = self.account.job_turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.account.before_job.store(self.allocated(), Relaxed);
        let result = job();
        self.account.before_job.store(usize::MAX, Relaxed);
        result
    }

    /// What a [`Self::large_job`] may take now. A tenth of the heap stays free for the other threads.
    pub fn room_for_job(&self) -> usize {
        (self.heap_limit() / 10 * 9).saturating_sub(self.heap())
    }

    /// Hands freed memory back to the kernel, and takes a new reading of the allocator's overhead.
    pub fn settle(&self) {
        let MemoryAccount { resident, least_overhead, .. } = &*self.account;
        let overhead = || Some(resident.as_ref()?.read()?.anonymous.saturating_sub(self.allocated()));
        let Some(mut now) = overhead() else { return };
        if now > least_overhead.fetch_min(now, Relaxed) + TRIM_STEP {
            allocator::trim();
            now = overhead().unwrap_or(now);
            least_overhead.store(now, Relaxed);
        }
        self.account.overhead.store(now, Relaxed);
        tracing::trace!("{} KiB are allocated, and {} KiB more are resident", self.allocated() >> 10, now >> 10);
    }

    /// Whether pages of mapped files should be given back. Mapped rings and BPF maps count as file pages too, so they
    /// are allowed for. Spare heap is not, since a burst of stack copies can take it at any moment.
    pub fn has_many_file_pages(&self) -> bool {
        let allowed = FOR_FILES - ONE_READING + self.account.in_kernel.load(Relaxed);
        let resident = self.account.resident.as_ref().filter(|_| self.heap_limit() != UNLIMITED);
        resident.and_then(ResidentPages::read).is_some_and(|resident| resident.files > allowed)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn budgets_share_nothing_and_each_handle_notes_its_own_refusals() {
        let (tight, ample) = (MemoryBudget::new(|| 62 << 20, None), MemoryBudget::unlimited());
        tight.set_limit(FOR_FILES + (100 << 20), 0);
        let noting = tight.noting_refusals();
        assert_eq!([Detail::Lines, Detail::Names].map(|detail| noting.allows(detail, 0)), [false, true]);
        assert!(!noting.allows(Detail::Caches, 0) && ample.allows(Detail::Caches, 1 << 40));
        assert_eq!([&tight, &noting, &noting].map(MemoryBudget::take_refusal), [None, Some(Detail::Lines), None]);
        assert_eq!([&tight, &ample].map(|budget| budget.times_shed(Detail::Lines)), [1, 0]);
    }

    #[test]
    fn pages_of_files_keep_to_their_share_however_much_heap_is_spare() {
        const IN_KERNEL: usize = 8 << 20;
        let has_many = |bytes: usize| {
            let (mut statm, pages) = (tempfile::tempfile().unwrap(), bytes / rustix::param::page_size());
            write!(statm, "0 {pages} {pages} 0").unwrap();
            let budget = MemoryBudget::new(|| 0, Some(ResidentPages(statm)));
            budget.set_limit(1 << 30, IN_KERNEL);
            budget.has_many_file_pages()
        };
        assert_eq!([IN_KERNEL + FOR_FILES - ONE_READING, IN_KERNEL + FOR_FILES].map(has_many), [false, true]);
    }
}
