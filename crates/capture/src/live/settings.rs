//! What to sample and how, whether it came from flags or from a configuration file.

use std::path::PathBuf;

use hotspur_files::DebuginfodSettings;
use hotspur_pipeline::{Plumbing, Recursion};
use serde::Deserialize;

use crate::{BranchFilter, EventName};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub targets: Targets,
    pub events: Vec<EventSpec>,
    pub recursion: Recursion,
    pub plumbing: Plumbing,
    pub unwind: UnwindSettings,
    /// Bytes for the BPF ring, before rounding. By default it follows the sampling rate.
    pub ring_size: Option<u64>,
    pub memory_limit: u64,
    /// In cores. Past it, fewer samples are taken.
    pub cpu_limit: Option<f64>,
    pub debuginfod: Option<DebuginfodSettings>,
    /// Whether it is only a warning when the machine lacks an event or branch records, as some in a mixed fleet will.
    pub tolerates_lacks: bool,
}

impl Settings {
    pub fn new(targets: Targets, events: Vec<EventSpec>) -> Self {
        let (recursion, plumbing, unwind) = Default::default();
        Self {
            targets,
            events,
            recursion,
            plumbing,
            unwind,
            ring_size: None,
            memory_limit: hotspur_memory::DEFAULT_LIMIT,
            cpu_limit: None,
            debuginfod: None,
            tolerates_lacks: false,
        }
    }
}

/// The union of these is sampled. With none, every process that the agent can see is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    /// Each with its threads and descendants.
    pub pids: Vec<u32>,
    /// Each with the cgroups below it.
    pub cgroups: Vec<PathBuf>,
    /// The processes that this thread of the agent starts once sampling has begun. Those of its other threads, which
    /// read files for it, are left out.
    pub children_of_thread: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    pub name: EventName,
    pub rate: Rate,
    pub weights: bool,
    pub branches: Option<BranchFilter>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Samples a second, on each CPU.
    Frequency(u64),
    /// Occurrences between samples; nanoseconds for `cpu`. For `off-cpu`, shorter waits are thinned out.
    Period(u64),
}

impl Rate {
    pub fn frequency(self) -> Option<u64> {
        if let Self::Frequency(hertz) = self { Some(hertz) } else { None }
    }

    pub fn period(self) -> Option<u64> {
        if let Self::Period(period) = self { Some(period) } else { None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum UnwindMode {
    /// In the kernel where that works and is safe, otherwise in user space
    #[default]
    Auto,
    /// In the kernel, and in user space only until a binary's tables are loaded
    Kernel,
    /// Always in user space, from a copy of the stack
    User,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnwindSettings {
    pub mode: UnwindMode,
    /// Bytes of stack copied for a sample that is unwound in user space.
    pub stack_copy: u64,
    /// Bytes for all unwind tables together.
    pub table_budget: u64,
}

impl UnwindSettings {
    /// A perf record, copy and all, must fit in 64 KiB.
    pub const STACK_COPY_RANGE: std::ops::RangeInclusive<u64> = 1 << 10..=60 << 10;
    pub const TABLE_BUDGET_RANGE: std::ops::RangeInclusive<u64> = 512 << 10..=1 << 30;
}

impl Default for UnwindSettings {
    fn default() -> Self {
        Self { mode: UnwindMode::Auto, stack_copy: 16 << 10, table_budget: 8 << 20 }
    }
}
