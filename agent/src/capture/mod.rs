//! Perf events, BPF programs and their rings: from the live kernel to time-ordered records.

mod btf;
mod cpu;
mod decode;
mod drain;
mod error;
mod event;
mod kernel_tables;
mod perf_event;
mod perf_ring;
pub mod privileges;
mod programs;
mod queue;
mod scope;
mod shared_memory;
mod unwind_choice;

use std::ops::Range;
use std::sync::Arc;

pub use drain::Stopper;
pub use error::CaptureError;
pub use kernel_tables::{KernelTables, TableSizes};
pub use queue::Drained;
pub use shared_memory::SharedMemory;
pub use unwind_choice::UnwindChoice;

use self::cpu::{Cpu, Plan};
use self::drain::Drainer;
use self::event::PerfEventSpec;
use self::programs::{ProgramSettings, Programs};
use self::scope::Selected;
use crate::profile::Event;
use crate::settings::Settings;

/// The BPF ring was full.
const LOST_RING_FULL: &str = "ring_full";
/// The agent drained the sample, but was too far behind to work on it.
const LOST_BACKLOG: &str = "backlog";
pub const LOSS_REASONS: &[&str] = &[LOST_RING_FULL, LOST_BACKLOG];

/// Sampling, from its start until it is stopped or dropped.
pub struct Capture {
    pub events: Vec<Arc<Event>>,
    /// The targets that were running when sampling began.
    pub first_pids: Vec<u32>,
    /// Present if stacks are unwound in the kernel.
    pub kernel_tables: Option<KernelTables>,
    pub unwind_choice: UnwindChoice,
    queue: queue::Receiver,
    stopper: Stopper,
}

impl Capture {
    /// `softirq_code` is asked only if the idle task can be seen.
    pub fn start(settings: &Settings, softirq_code: impl FnOnce() -> Option<Range<u64>>) -> Result<Self, CaptureError> {
        let specs = PerfEventSpec::for_all(&settings.events)?;
        let selected = Selected::resolve(&settings.targets)?;
        privileges::check()?;
        let cpus = aya::util::online_cpus().map_err(|(path, source)| CaptureError::read(path, source))?;

        let program_settings = ProgramSettings {
            pid_namespace: selected.pid_namespace,
            softirq_code: selected.includes_idle().then(softirq_code).flatten().unwrap_or_default(),
            marks_processes: selected.marks_processes(),
            perf_events: specs.len() * selected.scopes.len(),
            samples_per_second: specs.iter().map(PerfEventSpec::samples_per_second).sum::<u64>() * cpus.len() as u64,
            unwind: settings.unwind,
        };
        let (mut programs, unwind_choice) = unwind_choice::load(&program_settings, Programs::load)?;
        let kernel_tables = programs.kernel_tables.take();

        let plan = Plan { specs, stack_copy: settings.unwind.stack_copy as u32, scopes: &selected.scopes };
        let cpus: Vec<Cpu> =
            cpus.into_iter().map(|cpu| Cpu::open(cpu, &plan, &mut programs)).collect::<Result<_, _>>()?;
        // Children are marked from here on, so none slips by between the listing and the start.
        let first_pids = selected.mark_and_list(&programs.marks);
        cpus.iter().try_for_each(Cpu::enable)?;

        let events: Vec<_> = plan.specs.iter().map(|spec| spec.event.clone()).collect();
        let (sender, queue) = queue::bounded(events.len());
        let stopper = Drainer::new(programs, cpus, sender, kernel_tables.is_some())?.spawn()?;
        Ok(Self { events, first_pids, kernel_tables, unwind_choice, queue, stopper })
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits for the next records. `None` once sampling has stopped and all have been handed over.
    pub fn receive(&self) -> Option<Drained> {
        self.queue.receive()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.stopper.stop();
    }
}
