//! Off-CPU time: pairs the stack at which a thread blocked with the moment that it ran again.

use hotspur_abi::waits::WaitEnd;
use hotspur_memory::{Detail, MemoryBudget};
use hotspur_pipeline::records::{RawSample, Record, RecordKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this much in stack copies of blocked threads, or a sixth of the heap, further ones are held without theirs.
const MAX_HELD_BYTES: usize = 16 << 20;
const MAX_WAITS: usize = hotspur_abi::config::MAX_BLOCKED_TASKS as usize;
const AUDIT_EVERY_NANOS: u64 = 60_000_000_000;

pub struct Waits {
    pub event: usize,
    /// Shorter waits are thinned out.
    threshold: u64,
    /// By thread: since when, and where.
    blocked: FxHashMap<u32, (u64, RawSample)>,
    held_bytes: usize,
    /// Waits whose end was never seen.
    pub unfinished: u64,
    last_audit: u64,
    random: fastrand::Rng,
    budget: MemoryBudget,
}

impl Waits {
    pub fn new(event: usize, threshold: u64, budget: &MemoryBudget) -> Self {
        Self {
            event,
            threshold,
            blocked: FxHashMap::default(),
            held_bytes: 0,
            unfinished: 0,
            last_audit: 0,
            random: fastrand::Rng::new(),
            budget: budget.clone(),
        }
    }

    pub fn begin(&mut self, time: u64, mut sample: RawSample) {
        self.unfinished += u64::from(self.take(sample.tid).is_some());
        if self.blocked.len() >= MAX_WAITS || !self.budget.allows(Detail::Samples, 0) {
            self.unfinished += 1;
            return;
        }
        if self.held_bytes >= MAX_HELD_BYTES.min(self.budget.heap_limit() / 6) {
            sample.drop_stack_copy();
        }
        self.held_bytes += sample.footprint();
        self.blocked.insert(sample.tid, (time, sample));
    }

    pub fn end(&mut self, WaitEnd { time, nanos, tid, occurrences }: WaitEnd) -> Option<Record> {
        let (_, mut sample) = self.take(tid)?;
        let wait = nanos.max(1);
        sample.occurrences = occurrences.max(1).into();
        // Keeping one in n and counting it n times leaves totals unbiased. With n the threshold over the
        // wait, rounded down, counts stay whole. The kernel may have thinned it out already.
        let one_in = (self.threshold / wait.saturating_mul(sample.occurrences)).max(1);
        if self.random.u64(..one_in) != 0 {
            return None;
        }
        sample.occurrences *= one_in;
        (sample.weight, sample.period) = (Some(wait), wait.saturating_mul(sample.occurrences));
        Some(Record { time, kind: RecordKind::Sample(sample) })
    }

    pub fn is_audit_due(&self, time: u64) -> bool {
        time >= self.last_audit + AUDIT_EVERY_NANOS
    }

    /// Gives up on the waits that the kernel knows to be over, whose ends found no room in the ring.
    /// `still_blocked` says nothing of waits that began after `time`.
    pub fn audit(&mut self, time: u64, still_blocked: &FxHashSet<u32>) {
        self.last_audit = time;
        let over = self.blocked.iter().filter(|(thread, (since, _))| *since <= time && !still_blocked.contains(thread));
        for thread in over.map(|(thread, _)| *thread).collect::<Vec<_>>() {
            self.unfinished += u64::from(self.take(thread).is_some());
        }
    }

    /// Ends the waits that are under way when sampling stops.
    pub fn end_all(&mut self, time: u64) -> Vec<Record> {
        let until_now = |(&tid, (since, sample)): (_, &(u64, RawSample))| WaitEnd {
            time,
            nanos: time.saturating_sub(*since),
            tid,
            occurrences: sample.occurrences as u32,
        };
        let ends: Vec<_> = self.blocked.iter().map(until_now).collect();
        ends.into_iter().filter_map(|end| self.end(end)).collect()
    }

    fn take(&mut self, thread: u32) -> Option<(u64, RawSample)> {
        self.blocked.remove(&thread).inspect(|(_, sample)| self.held_bytes -= sample.footprint())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits() -> Waits {
        Waits { random: fastrand::Rng::with_seed(1), ..Waits::new(0, 1_000_000, &MemoryBudget::unlimited()) }
    }

    fn sample_of(record: Record) -> RawSample {
        let RecordKind::Sample(sample) = record.kind else { panic!("not a sample") };
        sample
    }

    #[test]
    fn short_waits_are_thinned_out_without_bias_and_long_ones_all_kept() {
        for (wait, occurrences, kept_share) in
            [(10_000, 1, 0.01), (10_000, 10, 0.1), (300_000, 1, 1.0 / 3.0), (1_000_000, 1, 1.0)]
        {
            let (mut waits, rounds) = (waits(), 400_000);
            let wait_once = |_| {
                waits.begin(5, RawSample::example());
                let (tid, occurrences) = (RawSample::example().tid, occurrences as u32);
                waits.end(WaitEnd { time: 5 + wait, nanos: wait, tid, occurrences }).map(sample_of)
            };
            let kept: Vec<_> = (0..rounds).filter_map(wait_once).collect();
            assert!(kept.iter().all(|sample| sample.weight == Some(wait)));
            let total: u64 = kept.iter().map(|sample| sample.period).sum();
            assert!((total as f64 / (rounds * wait * occurrences) as f64 - 1.0).abs() < 0.05, "{wait}: {total}");
            assert!((kept.len() as f64 / rounds as f64 / kept_share - 1.0).abs() < 0.05, "{wait}: {}", kept.len());
        }
    }

    #[test]
    fn a_wait_without_an_end_is_counted_or_ends_with_the_recording() {
        let mut waits = waits();
        assert!(waits.end(WaitEnd { time: 1, nanos: 1, tid: 1, occurrences: 1 }).is_none());
        waits.begin(0, RawSample::example());
        waits.begin(10, RawSample::example());
        waits.begin(10, RawSample { tid: 2, ..RawSample::example() });
        waits.audit(9, &FxHashSet::default());
        waits.audit(20, &[1].into_iter().collect());
        let weights: Vec<_> = waits.end_all(5_000_010).into_iter().map(|record| sample_of(record).weight).collect();
        assert_eq!((weights, waits.unfinished, waits.held_bytes), (vec![Some(5_000_000)], 2, 0));
    }
}
