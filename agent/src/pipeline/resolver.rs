//! Follows the records in time order, and turns each raw sample into a named one.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hotspur_abi::sample::Frame;
use hotspur_profile::{
    BinaryId, Event, Location, Marker, MemoryLevel, Origin, Sample, StackKey, Totals, Weights, collapse_recursion,
};

use super::branch_tally::BranchTally;
use super::kernel_frames::KernelFrames;
use super::process_code::ProcessCode;
use super::recorded_kernel::RecordedKernel;
use super::{Batch, Binaries, Loss, UnwindCounts, branches};
use crate::binary::{DebugFiles, KernelSymbols};
use crate::capture::LOST_BACKLOG;
use crate::host::Host;
use crate::labels::{Identity, Labeler};
use crate::memory::{self, Detail};
use crate::process::{Cgroups, Process, ProcessTable};
use crate::records::{RawSample, Record, RecordKind, UserStack};
use crate::settings::Recursion;
use crate::unwind::{Outcome, TableStore, Unwinder, reason};

const SWEEP_EVERY_NANOS: u64 = 1_000_000_000;
/// A batch gets this many however short memory is.
const FEW_SAMPLES: usize = 256;

static KERNEL_SERVICE: LazyLock<Arc<str>> = LazyLock::new(|| "kernel".into());
static NO_ORIGIN: LazyLock<Origin> = LazyLock::new(Origin::default);
static UNMAPPED: LazyLock<Arc<BinaryId>> = LazyLock::new(|| Arc::new(BinaryId::unmapped()));

pub struct Resolver {
    pub events: Vec<Arc<Event>>,
    pub processes: ProcessTable,
    /// Each event's `branch_sample_type`.
    pub branch_filters: Vec<u64>,
    pub labeler: Option<Labeler>,
    /// For a recording: the branch records that samples no longer have.
    pub branch_tally: BranchTally,
    recursion: Recursion,
    binaries: Binaries,
    tables: TableStore,
    pub(super) kernel: KernelFrames,
    batches: u64,
    next_sweep: u64,
    /// The size of the heap at which not to wait for the next sweep.
    relieve_at: usize,
}

impl Resolver {
    pub fn new(
        events: Vec<Arc<Event>>,
        recursion: Recursion,
        tables: TableStore,
        kernel: KernelSymbols,
        debug_files: DebugFiles,
    ) -> Self {
        Self {
            events,
            processes: ProcessTable::default(),
            branch_filters: Vec::new(),
            labeler: None,
            branch_tally: BranchTally::default(),
            recursion,
            binaries: Binaries::new(debug_files),
            tables,
            kernel: KernelFrames::new(kernel),
            batches: 0,
            next_sweep: 0,
            relieve_at: 0,
        }
    }

    /// Says which machine the records come from, if not this one.
    pub fn on(mut self, host: Host) -> Self {
        if let Host::Recorded(recorded) = &host {
            self.kernel.recorded = Some(RecordedKernel::new(recorded.clone()));
        }
        (self.processes.host, self.binaries.host) = (host.clone(), host);
        self
    }

    /// `until` is the time up to which `records` is complete.
    pub fn resolve(&mut self, records: Vec<Record>, until: u64) -> Batch {
        self.batches += 1;
        self.processes.look_ahead(&records);
        self.labeler.iter_mut().for_each(Labeler::refresh);
        let mut batch = Batch { until: Duration::from_nanos(until), ..Batch::default() };
        for Record { time, kind } in records {
            if memory::heap() >= self.relieve_at {
                self.relieve(time);
            }
            if let RecordKind::KernelMap(_)
            | RecordKind::KernelCodeAdded { .. }
            | RecordKind::KernelCodeRemoved { .. } = kind
            {
                self.branch_tally.close();
            }
            match kind {
                // Named samples keep their names alive until the batch is handed on.
                RecordKind::Sample(raw)
                    if batch.samples.len() >= FEW_SAMPLES && !memory::allows(Detail::Samples, 0) =>
                {
                    batch.losses.push(Loss { event: self.events[raw.event].clone(), reason: LOST_BACKLOG, count: 1 });
                }
                RecordKind::Sample(raw) => match self.identify(&raw, time) {
                    Some(identity) => {
                        let sample = self.name(raw, identity, time, &mut batch.unwinding);
                        batch.samples.push((Duration::from_nanos(time), sample));
                    }
                    None => batch.excluded += 1,
                },
                RecordKind::Map { pid, mapped } => {
                    self.processes.map(pid, mapped, time);
                    self.tables.republish_if_known(pid);
                }
                RecordKind::Exec { pid } => {
                    self.processes.exec(pid, time);
                    self.tables.withdraw(pid);
                }
                RecordKind::Fork { pid, parent } => {
                    self.processes.fork(pid, parent, time);
                    self.tables.withdraw(pid);
                }
                RecordKind::Root { pid, root } => self.processes.hold_root(pid, root, time),
                RecordKind::Exit { pid } => {
                    self.processes.exit(pid, time);
                    batch.late_names.extend(self.processes.get_mut(pid).and_then(Process::late_names));
                }
                RecordKind::KernelMap(mapped) => self.kernel.map(&mapped),
                RecordKind::KernelCodeAdded { address, len, name } => self.kernel.register(address, len, &name),
                RecordKind::KernelCodeRemoved { address } => self.kernel.unregister(address),
                RecordKind::SideBandLost => {
                    tracing::debug!("records about processes were lost, so each is read again from /proc");
                    self.processes.doubt_all();
                }
            }
        }
        self.tables.publish(&mut self.processes, &mut self.binaries);
        if until >= self.next_sweep {
            self.next_sweep = until.saturating_add(SWEEP_EVERY_NANOS);
            self.processes.sweep(until).into_iter().for_each(|process| self.tables.withdraw(process.pid));
            self.binaries.sweep();
            self.tables.allow_building();
            if matches!(self.processes.host, Host::Live) {
                memory::settle();
                self.relieve(until);
            }
        }
        batch.unwinding.tables_evicted = self.tables.take_evicted();
        batch.unwinding.table_bytes = self.tables.bytes_in_use();
        batch
    }

    /// Empties caches while memory is short, those that cost least to fill again first.
    fn relieve(&mut self, time: u64) {
        // With stack copies at stake, even what is in use goes.
        for (level, idle_nanos) in [(Detail::Caches, 30_000_000_000), (Detail::StackCopies, 250_000_000)] {
            if memory::is_short_of(level) {
                let forgotten = self.processes.forget_idle(time.saturating_sub(idle_nanos));
                memory::count_shed(Detail::Caches, forgotten.len() as u64);
                forgotten.into_iter().for_each(|process| self.tables.withdraw(process.pid));
                self.processes.iter_mut().for_each(|process| process.jit.forget_locations());
                self.binaries.relieve(level);
            }
        }
        self.relieve_at = memory::heap() + memory::spare(Detail::Caches).max(memory::heap_limit() / 25);
    }

    /// `None` if the rules leave the sample out.
    fn identify(&mut self, raw: &RawSample, time: u64) -> Option<Identity> {
        let process = self.processes.sampled(raw.pid, raw.tid, time);
        let program = match (&raw.user_stack, &process.executable) {
            (UserStack::KernelThread, _) => KERNEL_SERVICE.clone(),
            (_, Some(executable)) => executable.clone(),
            (_, None) => raw.thread_name.to_text().into(),
        };
        match (&mut self.labeler, &raw.user_stack) {
            (None, _) => Some(Identity { service: program, origin: NO_ORIGIN.clone() }),
            (Some(labeler), UserStack::KernelThread) => labeler.identify(program, Cgroups::default()),
            (Some(labeler), _) => labeler.identify(program, self.processes.cgroups(raw.pid, time)),
        }
    }

    fn name(&mut self, raw: RawSample, identity: Identity, time: u64, counts: &mut UnwindCounts) -> Sample {
        let process = self.processes.sampled(raw.pid, raw.tid, time);
        let is_chain = matches!(raw.user_stack, UserStack::Chain(_));
        counts.in_kernel += u64::from(matches!(raw.user_stack, UserStack::Walked { .. }));
        counts.in_user_space += u64::from(matches!(raw.user_stack, UserStack::Copied(_) | UserStack::CopyLost { .. }));

        let mut unwinder =
            Unwinder { process, binaries: &mut self.binaries, tables: &mut self.tables, batch: self.batches };
        let (frames, mut outcome) = user_frames(&mut unwinder, raw.user_stack);
        if !frames.is_empty() {
            process.is_starting = false;
        } else if process.is_starting && outcome == Err(reason::UNMAPPED) && !raw.kernel_stack.is_empty() {
            // Halfway through an exec, the old stack is gone and the new one is still to come.
            outcome = Ok(());
        }

        let mut stack = Vec::with_capacity(raw.kernel_stack.len() + frames.len() + 1);
        self.kernel.name(&raw.kernel_stack, &mut stack);
        let mut rest = name_user_frames(&frames, process, &mut self.binaries, self.batches, &mut stack);
        while is_chain && let Some(unmapped) = rest.split_off_first() {
            stack.push(Location::new(Some(UNMAPPED.clone()), unmapped.address(), Vec::new()));
            rest = name_user_frames(rest, process, &mut self.binaries, self.batches, &mut stack);
        }
        if stack.is_empty() {
            stack.push(Location::marker(Marker::Unknown));
        }
        if self.recursion == Recursion::Collapse {
            collapse_recursion(&mut stack);
        }
        if let Err(reason) = outcome {
            stack.push(Location::truncated());
            *counts.truncated.entry(reason).or_default() += 1;
        }
        let mut code =
            ProcessCode { process, binaries: &mut self.binaries, kernel: &mut self.kernel, batch: self.batches };
        let filter = self.branch_filters.get(raw.event).copied().unwrap_or(0);
        let branches = match code.binaries.host {
            Host::Live => branches::name(&raw.branches, filter, &mut code),
            Host::Recorded(_) => self.branch_tally.add(raw.event, &raw.branches, filter, &mut code),
        };
        Sample {
            branches,
            event: self.events[raw.event].clone(),
            service: identity.service,
            origin: identity.origin,
            key: StackKey { stack: stack.into(), labels: process.labels(raw.thread_name) },
            totals: Totals {
                samples: 1,
                period: raw.period.try_into().unwrap_or(i64::MAX),
                weights: Weights::of_sample(
                    raw.weight,
                    raw.data_source.and_then(MemoryLevel::from_data_source),
                    raw.occurrences,
                ),
            },
        }
    }
}

fn user_frames(unwinder: &mut Unwinder, stack: UserStack) -> (Vec<Frame>, Outcome) {
    let mut frames = Vec::new();
    let outcome = match stack {
        UserStack::KernelThread | UserStack::None => Ok(()),
        UserStack::Walked { frames: walked, end, generation } => {
            frames = walked;
            unwinder.check(&mut frames, end, generation)
        }
        UserStack::Copied(copy) => unwinder.walk(&copy, &mut frames),
        UserStack::Chain(chain) => {
            frames = chain;
            unwinder.check_root(&frames)
        }
        UserStack::CopyLost { leaf } => {
            frames.extend(leaf.map(Frame::interrupted));
            Err(reason::COPY_LOST)
        }
    };
    (frames, outcome)
}

/// Stops at a frame that lies in no mapping, and returns the frames from there on.
fn name_user_frames<'a>(
    frames: &'a [Frame],
    process: &mut Process,
    binaries: &mut Binaries,
    batch: u64,
    stack: &mut Vec<Arc<Location>>,
) -> &'a [Frame] {
    let mut rest = frames;
    while let Some(mapping) = rest.first().and_then(|frame| process.mappings.find(frame.instruction())) {
        let len = rest.iter().take_while(|frame| mapping.addresses.contains(&frame.instruction())).count();
        let run = rest.split_off(..len).unwrap_or_default();
        match binaries.behind(mapping, &process.relatives) {
            Some(binary) => {
                stack.extend(run.iter().map(|frame| binary.location(frame.at(mapping.offset_of(frame.address())))));
            }
            None => {
                process.jit.refresh(process.pid, &process.relatives, batch);
                stack.extend(run.iter().map(|frame| process.jit.location(*frame)));
            }
        }
    }
    rest
}
