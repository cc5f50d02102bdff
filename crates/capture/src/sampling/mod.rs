//! Perf events, BPF programs and their rings: from the live kernel to time-ordered records.

mod btf;
mod copies;
mod cpu;
mod cpu_limit;
mod cpus;
mod decode;
mod deep_stacks;
mod drain;
mod error;
mod event;
pub mod fuzz;
mod kernel_namer;
mod kernel_plans;
mod kernel_tables;
mod multiplexing;
mod perf_event;
mod perf_ring;
pub mod privileges;
mod programs;
mod queue;
mod refusal;
mod roots;
mod scope;
mod sizes;
mod unwind_choice;
mod waits;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use cpu_limit::SamplingRatios;
pub use drain::{DrainPace, Stopper};
pub use error::CaptureError;
pub use event::{Availability, BranchFilter, EventName};
use hotspur_abi::config::SamplingKind;
use hotspur_memory::MemoryBudget;
use hotspur_pipeline::{KernelExclusions, LOST_BACKLOG, SharedMemory};
use hotspur_profile::Event;
pub use kernel_namer::KernelNamer;
pub use kernel_plans::KernelPlans;
pub use kernel_tables::KernelTables;
pub use queue::Drained;
pub use unwind_choice::{UnwindChoice, obstacle_to_runtimes};

use self::cpu::Plan;
use self::cpu_limit::CpuGovernor;
use self::cpus::Cpus;
use self::drain::Drainer;
use self::event::{PlannedEvent, Planner, Variant};
use self::programs::{ProgramSettings, Programs};
use self::scope::{EventScope, Selected};
use self::sizes::Demand;
pub use self::waits::IntervalEnds;
use self::waits::Waits;
use crate::{Settings, UnwindSettings};

/// The BPF ring was full.
const LOST_RING_FULL: &str = "ring_full";
/// The sample's interrupt struck while its CPU was writing to the BPF ring.
const LOST_RING_BUSY: &str = "ring_busy";
/// A thread blocked, and the end of its wait was not seen.
const LOST_WAIT_UNFINISHED: &str = "wait_unfinished";
pub const LOSS_REASONS: &[&str] = &[LOST_RING_FULL, LOST_RING_BUSY, LOST_BACKLOG, LOST_WAIT_UNFINISHED];

/// The kernel's timer goes no faster.
pub const MAX_FREQUENCY: u64 = 100_000;

/// Sampling, from its start until it is stopped or dropped.
pub struct Capture {
    pub events: Vec<Arc<Event>>,
    /// Each event's `branch_sample_type`.
    pub branch_filters: Vec<u64>,
    pub availability: Vec<Availability>,
    /// The targets that were running when sampling began.
    pub first_pids: Vec<u32>,
    /// Present if stacks are unwound in the kernel.
    pub kernel_tables: Option<KernelTables>,
    /// Present if interpreters can be walked.
    pub kernel_plans: Option<KernelPlans>,
    /// Present if the kernel can name its own functions.
    pub kernel_namer: Option<KernelNamer>,
    pub exclusions: Option<KernelExclusions>,
    pub ratios: SamplingRatios,
    /// Bytes for unwind tables, wherever they are.
    pub table_budget: u64,
    pub unwind_choice: UnwindChoice,
    pub interval_ends: IntervalEnds,
    pause_millis: Arc<AtomicU32>,
    queue: queue::Receiver,
    stopper: Stopper,
}

impl Capture {
    /// `softirq_code` finds the kernel's softirq code. It is called only if idle CPUs are sampled.
    pub fn start(
        settings: &Settings,
        budget: &MemoryBudget,
        softirq_code: impl FnOnce() -> Option<Range<u64>>,
    ) -> Result<Self, CaptureError> {
        let selected = Selected::resolve(&settings.targets)?;
        privileges::check()?;
        let cpus = cpus::online()?;
        let (planned, availability) = plan(settings, &cpus, &selected.scopes)?;
        let waits = planned.iter().position(|event| event.kind == SamplingKind::OffCpu);
        let interval_ends = IntervalEnds::default();
        let waits = waits.map(|index| Waits::new(index, planned[index].nanos, interval_ends.clone(), budget));

        let possible_cpus = aya::util::nr_cpus().map_err(|(path, source)| CaptureError::read(path, source))?;
        let demand = Demand {
            samples_per_second: planned.iter().map(|event| event.samples_per_second).sum::<u64>() * cpus.len() as u64,
            sample_ring: settings.ring_size,
            tables: settings.unwind.table_budget,
            cpu_rings: cpu::ring_sizes(&planned),
            cpus: cpus.len(),
            possible_cpus,
            marks_processes: selected.marks_processes(),
            follows_waits: waits.is_some(),
        };
        let sizes = demand.within(settings.memory_limit).map_err(CaptureError::MemoryLimit)?;
        demand.warn_of_cuts(&sizes);
        budget.set_limit(settings.memory_limit as usize, (sizes.others + sizes.tables) as usize);

        let program_settings = ProgramSettings {
            budget: budget.clone(),
            pid_namespace: selected.pid_namespace,
            softirq_code: selected.includes_idle().then(softirq_code).flatten().unwrap_or_default(),
            marks_processes: selected.marks_processes(),
            targets_are_marked: selected.marks_processes() && selected.scopes.len() == 1,
            follows_waits: waits.is_some(),
            has_cpu_limit: settings.cpu_limit.is_some(),
            perf_events: planned.len() * selected.scopes.len() * possible_cpus,
            ring_bytes: sizes.sample_ring,
            deep_ring_bytes: sizes.deep_ring,
            interpreters: if obstacle_to_runtimes().is_none() { demand.interpreters() } else { 0 },
            walked_processes: demand.walked_processes(),
            unwind: UnwindSettings { table_budget: sizes.tables, ..settings.unwind },
        };
        let (mut programs, unwind_choice) = unwind_choice::load(&program_settings, Programs::load)?;
        let (kernel_tables, kernel_plans) = (programs.kernel_tables.take(), programs.kernel_plans.take());
        let (kernel_namer, exclusions) = (programs.kernel_namer.take(), programs.exclusions.take());
        let ratios = SamplingRatios::new(planned.iter().map(|event| event.samples_per_second));
        let governor = settings.cpu_limit.map(|limit| CpuGovernor::new(limit, ratios.clone()));

        // Children are marked from here on, so none slips by between the listing and the start.
        let first_pids = selected.mark_and_list(&programs.marks);
        let events: Vec<_> = planned.iter().map(|planned| planned.event.clone()).collect();
        let branch_filters = planned.iter().map(|planned| planned.branches.map_or(0, BranchFilter::bits)).collect();
        let copies_all = kernel_tables.is_none();
        let plan = Plan { events: planned, scopes: selected.scopes, ring_limit: sizes.cpu_ring_limit, copies_all };
        let cpus = Cpus::open(plan, &cpus, &mut programs)?;

        let (sender, queue) = queue::bounded(budget);
        let drainer = Drainer::new(programs, cpus, sender, waits, governor, kernel_tables.is_some())?;
        let (pause_millis, stopper) = (drainer.pause_millis.clone(), drainer.start()?);
        Ok(Self {
            events,
            branch_filters,
            availability,
            interval_ends,
            first_pids,
            kernel_tables,
            kernel_plans,
            kernel_namer,
            exclusions,
            ratios,
            table_budget: sizes.tables,
            unwind_choice,
            pause_millis,
            queue,
            stopper,
        })
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Takes effect after the next drain.
    pub fn set_pace(&self, pace: DrainPace) {
        self.pause_millis.store(pace as u32, Relaxed);
    }

    /// Waits for the next records. `None` once sampling has stopped and all have been handed over.
    pub fn receive(&self) -> Option<Drained> {
        self.queue.receive()
    }

    /// The next records, if they are there.
    pub fn try_receive(&self) -> Option<Drained> {
        self.queue.try_receive()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.stopper.stop();
    }
}

/// Asks the kernel whether it has the events, without sampling anything.
pub fn check_events(settings: &Settings) -> Result<(), CaptureError> {
    plan(settings, &cpus::online()?, &[]).map(drop)
}

fn plan(
    settings: &Settings,
    cpus: &[u32],
    scopes: &[EventScope],
) -> Result<(Vec<PlannedEvent>, Vec<Availability>), CaptureError> {
    let cgroup = scopes.iter().find_map(EventScope::cgroup_fd);
    let try_in_cgroup = |variant: &Variant, cpu| cpu::open_variant(variant, cpu, cgroup).map(drop);
    let planner = Planner {
        devices: Path::new(Planner::DEVICES),
        cpus,
        stack_copy: settings.unwind.stack_copy as u32,
        try_open: &|variant, cpu| cpu::open_variant(variant, cpu, None).map(drop),
        try_in_cgroup: if cgroup.is_some() { Some(&try_in_cgroup) } else { None },
        is_before: unwind_choice::is_before,
        copies: 1 + usize::from(cgroup.is_some() && scopes.iter().any(|scope| scope.cgroup.is_none())),
    };
    planner.plan_all(settings)
}
