//! The pipeline: takes records in time order, and gives batches of named samples.

mod backlog;
mod plans;
#[cfg(test)]
mod tests;
mod turns;
mod upkeep;

use std::io;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use hotspur_memory::{Detail, MemoryBudget};
use hotspur_profile::Event;
use rustc_hash::FxHashMap;

use self::backlog::{ProcessBacklog, Turn};
use self::plans::LikelyInterpreter;
use self::upkeep::Upkeep;
use crate::aggregator::{Aggregator, NewSample};
use crate::library::CodeLibrary;
use crate::loaders::{Errands, Loaders, Patience, Stalls};
use crate::records::{RawSample, Record, RecordKind};
use crate::tracker::{LookupFinding, ProcessTable};
use crate::{
    Batch, KernelExclusions, KernelNames, LOST_BACKLOG, Labeling, Loss, Machine, Mounts, Plumbing, Recursion,
    TableStore, Tallied, Timestamp, WalkPlans,
};

/// The outbox accepts this many samples however short memory is.
const FEW_SAMPLES: usize = 256;
/// The bound on all waiting records and samples. A quarter of the heap limit applies instead if that is less.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// After this, a sample keeps offsets in place of the names that it lacks.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT_WHEN_FULL: Duration = Duration::from_secs(1);
/// While a sample has waited this long, loaders build no tables for later ones.
const BEHIND_AFTER: Duration = Duration::from_millis(150);
const UNHURRIED_READINGS_EVERY: Duration = Duration::from_secs(1);
/// How often the loaders are checked for hung jobs while no answer comes.
const WATCH_EVERY: Duration = Duration::from_millis(50);

pub struct PipelineOptions {
    pub recursion: Recursion,
    pub plumbing: Plumbing,
    pub tables: TableStore,
    /// Without these, the kernel walks no interpreter.
    pub plans: Option<Box<dyn WalkPlans>>,
    pub budget: MemoryBudget,
    /// If given, loaders get threads of their own. Otherwise [`Pipeline::settle`] runs their jobs itself.
    pub mounts: Option<Arc<dyn Mounts>>,
    /// Whether branch records are counted apart from their samples; see [`Pipeline::take_tallied`].
    pub tallies_branches: bool,
}

/// Turns records into batches of named samples. It must stay on the thread that made it, which the loaders wake.
pub struct Pipeline {
    machine: Arc<dyn Machine>,
    budget: MemoryBudget,
    processes: ProcessTable,
    /// Of the processes that have anything waiting.
    backlogs: FxHashMap<u32, ProcessBacklog>,
    /// Keyed by pid and a serial number, so that the late answer to an abandoned lookup is ignored.
    lookups: Errands<(u32, u64), Option<LookupFinding>>,
    last_lookup: u64,
    loaders: Rc<Loaders>,
    stalls: Stalls,
    library: CodeLibrary,
    tables: TableStore,
    plans: Option<Box<dyn WalkPlans>>,
    likely: Vec<LikelyInterpreter>,
    opens_executables: bool,
    aggregator: Aggregator,
    upkeep: Upkeep,
    /// When the newest batch of records arrived.
    arrived: Timestamp,
    /// Samples that arrived before this time stop waiting for loaders.
    overdue_before: Timestamp,
    next_unhurried_reading: Timestamp,
    newest_sample: u64,
}

impl Pipeline {
    pub fn new(machine: Arc<dyn Machine>, options: PipelineOptions) -> io::Result<Self> {
        let PipelineOptions { recursion, plumbing, tables, plans, budget, mounts, tallies_branches } = options;
        let loaders = Rc::new(Loaders::new(mounts.clone())?);
        Ok(Self {
            processes: ProcessTable::new(&machine, &budget),
            backlogs: FxHashMap::default(),
            lookups: Errands::new(&loaders),
            last_lookup: 0,
            stalls: Stalls::new(&loaders, mounts),
            library: CodeLibrary::new(&machine, &loaders, &budget, plans.is_some()),
            plans,
            likely: Vec::new(),
            opens_executables: false,
            aggregator: Aggregator::new(&machine, recursion, plumbing, tallies_branches),
            upkeep: Upkeep::default(),
            arrived: machine.now(),
            overdue_before: Timestamp::ZERO,
            next_unhurried_reading: Timestamp::ZERO,
            newest_sample: 0,
            machine,
            budget,
            loaders,
            tables,
        })
    }

    /// Sets the events that a sample's `event` indexes. A branch filter is an event's `branch_sample_type`.
    pub fn set_events(&mut self, events: Vec<Arc<Event>>, branch_filters: Vec<u64>) {
        (self.aggregator.events, self.aggregator.branch_filters) = (events, branch_filters);
    }

    pub fn events(&self) -> &[Arc<Event>] {
        &self.aggregator.events
    }

    /// Without this, every process is kept, under its executable's name.
    pub fn label_with(&mut self, labeling: Box<dyn Labeling>) {
        self.aggregator.labeling = Some(labeling);
    }

    /// Without this, the kernel takes the stacks of excluded processes too.
    pub fn exclude_through(&mut self, exclusions: Option<KernelExclusions>) {
        self.aggregator.exclusions = exclusions;
    }

    /// Call it before each batch of records. A perf map is read at most once for each batch's samples.
    pub fn begin_batch(&mut self) {
        self.library.perf_maps.batch += 1;
        self.arrived = self.machine.now();
        self.aggregator.labeling.iter_mut().for_each(|labeling| labeling.refresh());
    }

    pub fn add(&mut self, record: Record) {
        self.relieve_if_short(record.time);
        match record.kind {
            RecordKind::Sample(raw) => self.add_sample(record.time, raw),
            RecordKind::Fork { pid, parent } => self.add_fork(record.time, pid, parent),
            RecordKind::Map { pid, .. }
            | RecordKind::Exec { pid }
            | RecordKind::Root { pid, .. }
            | RecordKind::Exit { pid } => self.line_up(pid, Turn::Change(record)),
            RecordKind::SideBandLost => self.doubt_all(record.time),
            RecordKind::KernelMap(mapped) => self.change_kernel().map(&mapped),
            RecordKind::KernelCodeAdded { address, len, name } => self.change_kernel().register(address, len, &name),
            RecordKind::KernelCodeRemoved { address } => self.change_kernel().unregister(address),
        }
    }

    fn add_sample(&mut self, time: u64, raw: RawSample) {
        let Aggregator { outbox, events, .. } = &mut self.aggregator;
        // Samples in the outbox keep their names in memory, so drop new ones when memory is short.
        if outbox.batch.samples.len() >= FEW_SAMPLES && !self.budget.allows(Detail::Samples, 0) {
            return outbox.batch.losses.push(Loss { event: events[raw.event].clone(), reason: LOST_BACKLOG, count: 1 });
        }
        self.newest_sample = self.newest_sample.max(time);
        let (pid, patience) = (raw.pid, Patience::new(self.library.perf_maps.batch, self.arrived));
        let sample = NewSample::new(time, raw, patience, &mut self.aggregator);
        self.line_up(pid, Turn::Sample(sample));
    }

    fn change_kernel(&mut self) -> MutexGuard<'_, dyn KernelNames + 'static> {
        self.aggregator.branch_tally.iter_mut().for_each(|tally| tally.close());
        self.aggregator.kernel.names()
    }

    /// Whether some record is still to be dealt with.
    pub fn is_waiting(&self) -> bool {
        !self.backlogs.is_empty()
    }

    /// Whether so much waits that no more records should be added. That lasts about a second at most.
    pub fn is_full(&self) -> bool {
        let bytes = || {
            self.backlogs.values().map(ProcessBacklog::footprint).sum::<usize>() + self.aggregator.outbox.footprint()
        };
        self.is_waiting() && bytes() >= MAX_WAITING_BYTES.min(self.budget.heap_limit() / 4)
    }

    /// Resumes waiting samples as the loaders answer. Returns true once nothing waits, or false after `longest`.
    pub fn settle(&mut self, longest: Duration) -> bool {
        self.settle_unless(longest, |_| false)
    }

    /// As [`Self::settle`], but leaves a few samples that lack only names to later batches. Almost every batch has a
    /// new address, and waking two threads for its name would cost more than finding it.
    pub fn settle_what_is_urgent(&mut self, longest: Duration) -> bool {
        self.settle_unless(longest, |pipeline| {
            let drafts: usize = pipeline.backlogs.values().map(|backlog| backlog.drafts.len()).sum();
            let are_few = drafts + pipeline.aggregator.outbox.batch.samples.len() <= FEW_SAMPLES;
            are_few && pipeline.likely.is_empty() && pipeline.backlogs.values().all(ProcessBacklog::lacks_only_names)
        })
    }

    fn settle_unless(&mut self, longest: Duration, can_wait: impl Fn(&Self) -> bool) -> bool {
        let started = Instant::now();
        let longest_wait = if self.is_full() { LONGEST_WAIT_WHEN_FULL } else { LONGEST_WAIT };
        loop {
            // Look at the loaders before taking their answers, so that a job that ends in between is not missed.
            let were_working = self.loaders.watch();
            let now = self.machine.now();
            self.overdue_before = now.saturating_sub(longest_wait);
            self.stalls.follow();
            self.library.receive(&mut self.tables);
            self.resume();
            self.send_plans();
            self.library.functions.dispatch(self.library.perf_maps.batch);
            let can_wait = can_wait(self);
            if !can_wait || now >= self.next_unhurried_reading {
                self.next_unhurried_reading = now + UNHURRIED_READINGS_EVERY;
                let is_behind =
                    self.backlogs.values().any(|backlog| backlog.is_behind(now.saturating_sub(BEHIND_AFTER)));
                self.library.readings.dispatch(if is_behind { 0 } else { self.tables.rows_to_build() });
            }
            let has_jobs = self.loaders.dispatch() || were_working;
            if can_wait || !(has_jobs || self.is_waiting()) {
                return true;
            }
            let Some(left) = longest.checked_sub(started.elapsed()) else { return false };
            self.loaders.await_answers(has_jobs, left.min(WATCH_EVERY));
        }
    }

    /// `until` is the time up to which the records are complete.
    pub fn take_batch(&mut self, until: u64) -> Batch {
        let unfinished = self.backlogs.values().filter_map(ProcessBacklog::oldest_sample).min();
        self.sweep_if_due(unfinished.map_or(until, |unfinished| unfinished.min(until)), until);
        self.tables.publish(&mut self.processes, &self.library);

        let outbox = &mut self.aggregator.outbox;
        outbox.add_late_names(self.library.perf_maps.late_names.drain(..), Timestamp::from_nanos(self.newest_sample));
        let mut batch = outbox.take(Timestamp::from_nanos(until), unfinished.map(Timestamp::from_nanos));
        batch.unwinding.tables_evicted = self.tables.take_evicted();
        batch.unwinding.table_bytes = self.tables.bytes_in_use();
        batch.interpreter_failures = std::mem::take(&mut self.library.failures.counts);
        batch.loaders.stalled_mounts = self.stalls.report();
        batch.loaders.are_stuck = self.loaders.are_stuck();
        batch
    }

    /// Has perf maps read once more, for the frames that had no name. Call it when the last sample is finished.
    pub fn seek_last_names(&mut self) {
        for process in self.processes.iter() {
            process
                .jit
                .get()
                .into_iter()
                .for_each(|jit| self.library.perf_maps.read_for_last_time(jit, &process.relatives));
        }
    }

    /// Takes the branch counts that are final. `is_last` makes all of them final.
    pub fn take_tallied(&mut self, is_last: bool) -> Vec<Tallied> {
        let Some(tally) = &mut self.aggregator.branch_tally else { return Vec::new() };
        if is_last {
            tally.close();
        }
        tally.take_closed()
    }
}
