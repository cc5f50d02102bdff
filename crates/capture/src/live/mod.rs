//! The pipeline on the running kernel.

mod pace;
pub mod settings;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hotspur_memory::MemoryBudget;
use hotspur_pipeline::records::{Record, RecordKind};
use hotspur_pipeline::{
    Batch, Labeling, Loss, Pipeline, PipelineOptions, TableStore, Timestamp, UnwindMaps, WalkPlans,
};
use hotspur_profile::Event;

use self::pace::Pacer;
use crate::machine::ThisMachine;
use crate::machine::mounts::OwnMounts;
use crate::sampling::{Drained, IntervalEnds};
use crate::{Availability, Capture, CaptureError, SamplingRatios, Settings, Stopper, UnwindChoice, now};

/// How long a batch is held back for the loaders' answers. Samples that need longer go into a later one.
const SETTLE_BATCH: Duration = Duration::from_millis(50);
const MAX_BATCHES_AT_ONCE: usize = 8;
/// How long to wait for the loaders at the start, as they read the running processes, and at the end, as they read the
/// perf maps.
const SETTLE_ENDS: Duration = Duration::from_secs(3);

/// Yields a batch at least once a second, until it is stopped and has yielded what was left.
pub struct Live {
    capture: Capture,
    machine: Arc<ThisMachine>,
    pipeline: Pipeline,
    started: Timestamp,
    /// Samples before this time are dropped. See `start_again`.
    wanted_from: u64,
    /// Records have arrived up to this time.
    until: u64,
    phase: Phase,
    /// Whether the pipeline has nothing urgent left, so that the thread may block until the next records.
    is_settled: bool,
    is_hurried: Rc<Cell<bool>>,
    pacer: Pacer,
}

#[derive(PartialEq)]
enum Phase {
    Sampling,
    /// The last records have arrived.
    Finishing,
    Ended,
}

impl Live {
    /// Starts sampling, and sets the limit of `budget`.
    pub fn start(settings: &Settings, budget: &MemoryBudget) -> Result<Self, CaptureError> {
        let machine = ThisMachine::new(settings.debuginfod.as_ref(), budget);
        let machine = Arc::new(machine.map_err(|source| CaptureError::system("set up debuginfod", source))?);
        let mut capture = Capture::start(settings, budget, || machine.kernel_symbols().0.softirq_text())?;
        let until = now().as_nanos() as u64;
        if let Some(namer) = capture.kernel_namer.take() {
            machine.kernel_symbols().0.name_own_code_with(move |address| namer.name(address));
        }
        let maps = capture.kernel_tables.take().map(|maps| Box::new(maps) as Box<dyn UnwindMaps>);
        let tables = TableStore::new(capture.table_budget, maps)
            .map_err(|source| CaptureError::system("reserve memory for unwind tables", source))?;
        let options = PipelineOptions {
            recursion: settings.recursion,
            plumbing: settings.plumbing,
            tables,
            plans: capture.kernel_plans.take().map(|plans| Box::new(plans) as Box<dyn WalkPlans>),
            budget: budget.clone(),
            mounts: Some(Arc::new(OwnMounts::default())),
            tallies_branches: false,
        };
        let pipeline = Pipeline::new(machine.clone(), options);
        let mut pipeline = pipeline.map_err(|source| CaptureError::system("start a thread", source))?;
        pipeline.set_events(capture.events.clone(), capture.branch_filters.clone());
        // Any others are looked up at their first sample.
        std::mem::take(&mut capture.first_pids).into_iter().for_each(|pid| pipeline.introduce(pid, until));
        // Processes that were chosen one by one are few, and are likely to be sampled.
        pipeline.open_executables_early(!settings.targets.pids.is_empty());
        let is_settled = pipeline.settle(SETTLE_ENDS);
        pipeline.open_executables_early(false);
        let mut live = Self {
            capture,
            machine,
            pipeline,
            started: Timestamp::from_nanos(until),
            wanted_from: 0,
            until,
            phase: Phase::Sampling,
            is_settled,
            is_hurried: Rc::new(true.into()),
            pacer: Pacer::default(),
        };
        if live.pipeline.has_sent_plans() {
            live.start_again();
        }
        Ok(live)
    }

    /// Drops the samples so far and moves the start to now, since the kernel had no plans yet for the interpreters that
    /// were already running. One batch is taken first, so that their forks get plans too.
    fn start_again(&mut self) {
        self.wanted_from = u64::MAX;
        self.next();
        self.started = now();
        self.wanted_from = self.started.as_nanos() as u64;
    }

    /// Without this, every process is kept, under its executable's name.
    pub fn label_with(&mut self, labeling: impl Labeling + 'static) {
        self.pipeline.label_with(Box::new(labeling));
        self.pipeline.exclude_through(self.capture.exclusions.take());
    }

    /// Reads the kernel's symbols now. Otherwise the first sample in the kernel does, and holds up the others
    /// meanwhile.
    pub fn read_kernel_symbols(&self) {
        self.machine.kernel_symbols().0.read_now();
    }

    /// A shared flag. While it is false, samples may come up to three seconds later, which takes less CPU time.
    pub fn hurry_switch(&self) -> Rc<Cell<bool>> {
        self.is_hurried.clone()
    }

    pub fn ratios(&self) -> SamplingRatios {
        self.capture.ratios.clone()
    }

    pub fn interval_ends(&self) -> IntervalEnds {
        self.capture.interval_ends.clone()
    }

    pub fn started(&self) -> Timestamp {
        self.started
    }

    pub fn events(&self) -> &[Arc<Event>] {
        self.pipeline.events()
    }

    pub fn availability(&self) -> &[Availability] {
        &self.capture.availability
    }

    pub fn unwind_choice(&self) -> &UnwindChoice {
        &self.capture.unwind_choice
    }

    pub fn stopper(&self) -> Stopper {
        self.capture.stopper()
    }

    /// Returns the samples that were lost on the way.
    fn add(&mut self, drained: Drained) -> Vec<Loss> {
        self.pipeline.begin_batch();
        let is_early = |record: &Record| matches!(record.kind, RecordKind::Sample(_)) && record.time < self.wanted_from;
        drained.records.into_iter().filter(|record| !is_early(record)).for_each(|record| self.pipeline.add(record));
        self.until = drained.until;
        if drained.is_last {
            self.phase = Phase::Finishing;
        }
        let loss = |(event, reason, count): (usize, _, _)| Loss { event: self.events()[event].clone(), reason, count };
        drained.losses.into_iter().map(loss).collect()
    }
}

impl Iterator for Live {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let drained = match self.phase {
            Phase::Ended => return None,
            Phase::Finishing => None,
            Phase::Sampling if self.pipeline.is_full() => None,
            Phase::Sampling if !self.is_settled => self.capture.try_receive(),
            Phase::Sampling => Some(self.capture.receive()?),
        };
        let mut losses = drained.map(|drained| self.add(drained)).unwrap_or_default();
        // Full rings are drained more often than a busy pipeline settles. Take several drains at once, or it would fall
        // ever further behind.
        for _ in 0..MAX_BATCHES_AT_ONCE {
            let is_behind = self.phase == Phase::Sampling && !self.is_settled && !self.pipeline.is_full();
            let Some(drained) = is_behind.then(|| self.capture.try_receive()).flatten() else { break };
            losses.extend(self.add(drained));
        }
        self.is_settled = match self.phase {
            Phase::Sampling if !self.is_hurried.get() && !self.pipeline.is_full() => {
                self.pipeline.settle_what_is_urgent(SETTLE_BATCH)
            }
            _ => self.pipeline.settle(SETTLE_BATCH),
        };
        if self.phase == Phase::Finishing && !self.pipeline.is_waiting() {
            self.pipeline.seek_last_names();
            self.pipeline.settle(SETTLE_ENDS);
            self.phase = Phase::Ended;
        }
        let mut batch = self.pipeline.take_batch(self.until);
        batch.losses.extend(losses);
        self.capture.set_pace(self.pacer.after(&batch, self.is_hurried.get()));
        Some(batch)
    }
}
