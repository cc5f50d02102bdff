//! Fits the rings and the BPF maps into the memory limit.

use hotspur_abi::config::MAX_BLOCKED_TASKS;
use hotspur_abi::interpreters::WalkPlan;
use hotspur_abi::marks::MARK_WORDS;

use super::cpu::{LARGEST_RING_BYTES, SMALLEST_RING_BYTES};
use crate::UnwindSettings;

/// Room for a second of samples with 60 frames each; a drain comes well before that.
const RING_BYTES_PER_SAMPLE: u64 = 512;
const RING_BYTES: std::ops::Range<u64> = 256 << 10..16 << 20;
/// Few stacks are both copied and deep, but those of a new process come together.
const DEEP_RING_BYTES_PER_SAMPLE: u64 = 2048;
pub const DEEP_RING_BYTES: std::ops::Range<u64> = 1 << 20..4 << 20;
/// The programs, their log and their small maps.
const SMALL_MAPS_BYTES: u64 = 256 << 10;
/// The programs' working memory.
const BYTES_PER_POSSIBLE_CPU: u64 = 40 << 10;
const BYTES_PER_BLOCKED_TASK: u64 = 128;
const BYTES_PER_INTERPRETER: u64 = size_of::<WalkPlan>() as u64 + 72;

/// The kernel memory that sampling would take without a memory limit.
pub struct Demand {
    /// On all CPUs together, at most.
    pub samples_per_second: u64,
    pub sample_ring: Option<u64>,
    pub tables: u64,
    /// The perf rings of one CPU.
    pub cpu_rings: Vec<usize>,
    pub cpus: usize,
    pub possible_cpus: usize,
    pub marks_processes: bool,
    pub follows_waits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub sample_ring: u64,
    pub deep_ring: u64,
    pub tables: u64,
    /// No perf ring is larger.
    pub cpu_ring_limit: usize,
    /// Everything but the tables.
    pub others: u64,
}

impl Demand {
    /// The sizes that fit in `limit`. The error is a higher limit that would be enough.
    pub fn within(&self, limit: u64) -> Result<Sizes, u64> {
        let fit = |limit| {
            let room = hotspur_memory::room_for_kernel(limit);
            Some(self.shares_of(room)).filter(|sizes| sizes.tables + sizes.others <= room)
        };
        let mut higher = (limit.div_ceil(8 << 20)..).map(|steps| steps * (8 << 20));
        fit(limit).ok_or_else(|| higher.find(|limit| fit(*limit).is_some()).unwrap_or(u64::MAX))
    }

    /// The processes whose interpreters can be walked at once.
    pub fn interpreters(&self) -> u32 {
        1024 + 16 * self.cpus as u32
    }

    /// How many processes' mappings the kernel can hold. It grows with the CPUs, since few CPUs cannot keep many
    /// running, and the memory is taken at the start. A table budget above the default lifts this bound.
    pub fn walked_processes(&self) -> u32 {
        if self.tables > UnwindSettings::default().table_budget { u32::MAX } else { 256 + 64 * self.cpus as u32 }
    }

    /// Tables get at most a quarter, as do the perf rings together, and the sample ring an eighth.
    fn shares_of(&self, room: u64) -> Sizes {
        let by_rate = (self.samples_per_second * RING_BYTES_PER_SAMPLE).clamp(RING_BYTES.start, RING_BYTES.end);
        let sample_ring =
            self.sample_ring.unwrap_or(by_rate).next_power_of_two().min(1 << (room / 8).max(RING_BYTES.start).ilog2());
        let deep_ring = (self.samples_per_second * DEEP_RING_BYTES_PER_SAMPLE).min(room / 32).next_power_of_two();
        let deep_ring = deep_ring.clamp(DEEP_RING_BYTES.start, DEEP_RING_BYTES.end);
        let control_page = rustix::param::page_size();
        let cpu_rings = |largest: usize| {
            let of_one: usize = self.cpu_rings.iter().map(|bytes| control_page + largest.min(*bytes)).sum();
            (of_one * self.cpus) as u64
        };
        let mut cpu_ring_limit = LARGEST_RING_BYTES;
        while cpu_ring_limit > SMALLEST_RING_BYTES && cpu_rings(cpu_ring_limit) > room / 4 {
            cpu_ring_limit /= 2;
        }
        let others = sample_ring
            + cpu_rings(cpu_ring_limit)
            + deep_ring
            + SMALL_MAPS_BYTES
            + self.possible_cpus as u64 * BYTES_PER_POSSIBLE_CPU
            + u64::from(self.interpreters()) * BYTES_PER_INTERPRETER
            + u64::from(self.marks_processes) * 8 * u64::from(MARK_WORDS)
            + u64::from(self.follows_waits) * u64::from(MAX_BLOCKED_TASKS) * BYTES_PER_BLOCKED_TASK;
        Sizes { sample_ring, deep_ring, tables: self.tables.min(room / 4), cpu_ring_limit, others }
    }

    /// Warns if the memory limit cut a size that the user set. Defaults are cut silently.
    pub fn warn_of_cuts(&self, sizes: &Sizes) {
        let tables = if self.tables == UnwindSettings::default().table_budget { 0 } else { self.tables };
        let settings =
            [("unwind_tables", tables, sizes.tables), ("ring_size", self.sample_ring.unwrap_or(0), sizes.sample_ring)];
        for (key, _, bytes) in settings.into_iter().filter(|(_, wanted, given)| given < wanted) {
            tracing::warn!("the memory limit leaves only {} MiB for `{key}`; raise `memory_limit`", bytes >> 20);
        }
    }
}

#[cfg(test)]
mod tests {
    use hotspur_memory::DEFAULT_LIMIT;

    use super::*;

    fn defaults_on(cpus: usize) -> Demand {
        Demand {
            samples_per_second: 19 * cpus as u64,
            sample_ring: None,
            tables: 8 << 20,
            cpu_rings: vec![256 << 10; 2],
            cpus,
            possible_cpus: cpus,
            marks_processes: false,
            follows_waits: false,
        }
    }

    #[test]
    fn rings_shrink_on_large_hosts_and_leave_room_for_the_heap() {
        let [small, large, huge] = [2, 128, 384].map(|cpus| defaults_on(cpus).within(DEFAULT_LIMIT).unwrap());
        assert_eq!([small, large, huge].map(|sizes| sizes.cpu_ring_limit >> 10), [4096, 64, 64]);
        let [small, large, huge] = [small, large, huge].map(|sizes| sizes.others - sizes.deep_ring);
        assert!(small < 3 << 20 && large < 26 << 20 && huge < 74 << 20, "{small} {large} {huge}");
    }

    #[test]
    fn the_lowest_limit_serves_a_small_host_and_a_refusal_names_one_that_serves() {
        let lowest = *hotspur_memory::LIMIT_RANGE.start();
        assert!(Demand { marks_processes: true, ..defaults_on(8) }.within(lowest).is_ok());
        let needed = defaults_on(384).within(lowest).unwrap_err();
        assert!(defaults_on(384).within(needed).is_ok() && defaults_on(384).within(needed - (8 << 20)).is_err());
    }

    #[test]
    fn configured_sizes_give_way_to_the_limit() {
        let sizes = Demand { sample_ring: Some(1 << 30), tables: 1 << 30, ..defaults_on(2) }.within(136 << 20).unwrap();
        assert_eq!((sizes.sample_ring, sizes.tables), (8 << 20, 25 << 20));
    }
}
