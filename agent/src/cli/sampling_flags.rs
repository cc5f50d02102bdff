//! The flags that `record` and `top` share.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hotspur_capture::{BranchFilter, EventName, EventSpec, Rate, Settings, Targets, UnwindMode, UnwindSettings};
use hotspur_pipeline::{Plumbing, Recursion};

use crate::config::{
    DebuginfodSection, Frequency, MemoryLimit, Period, Pid, RingSize, Size, StackCopySize, Text, UnwindTables, Url,
};

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Processes with their threads and descendants, until these processes have exited
    #[arg(short, long, group = "target", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// A cgroup with those below it; may be repeated
    #[arg(long, group = "target", value_name = "DIR")]
    cgroup: Vec<PathBuf>,
    /// Every process that hotspur can see
    #[arg(short, long, group = "target")]
    all: bool,
}

impl TargetFlags {
    pub fn targets(&self) -> Targets {
        let pids = self.pid.iter().map(|pid| pid.0 as u32).collect();
        Targets { pids, cgroups: self.cgroup.clone(), children_of_thread: None }
    }
}

#[derive(clap::Args)]
pub struct SamplingFlags {
    /// What to sample; may be repeated: cpu, off-cpu, page-faults, context-switches, a hardware event such as
    /// cycles or mem-loads, rNNNN, or pmu/terms/ [default: cpu]
    #[arg(short, long, value_parser = parse_events)]
    event: Vec<EventList>,
    /// Collect what each sample cost, such as a load's latency, and where its data came from
    #[arg(short = 'W', long)]
    pub weights: bool,
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "997")]
    frequency: Frequency,
    /// Occurrences between samples, instead of a frequency; nanoseconds for cpu and off-cpu
    #[arg(short = 'c', long, conflicts_with = "frequency")]
    period: Option<Period>,
    /// What to store of recursive calls
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    recursion: Recursion,
    /// What to store of an interpreter's native frames
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    plumbing: Plumbing,
    /// Where to unwind stacks
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    unwind: UnwindMode,
    /// How much stack to copy for unwinding in user space
    #[arg(long, value_name = "SIZE", default_value_t = Size(UnwindSettings::default().stack_copy))]
    stack_copy: StackCopySize,
    /// Memory for unwind tables
    #[arg(long, value_name = "SIZE", default_value_t = Size(UnwindSettings::default().table_budget))]
    unwind_tables: UnwindTables,
    /// The kernel's ring of samples [default: by the sampling rate]
    #[arg(long, value_name = "SIZE")]
    ring_size: Option<RingSize>,
    /// Memory for everything; a whole recording must fit in a quarter of it
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    memory_limit: MemoryLimit,
    /// A server to fetch debug files from; may be repeated
    #[arg(long, value_name = "URL")]
    debuginfod: Vec<Url>,
    /// Where to keep fetched debug files
    #[arg(long, value_name = "DIR", default_value = DebuginfodSection::DEFAULT_CACHE)]
    debuginfod_cache: Text,
}

type EventList = Box<[EventName]>;

/// As in perf, commas part events, but not between the slashes of a PMU's terms.
fn parse_events(list: &str) -> Result<EventList, String> {
    let mut in_terms = false;
    let parts = |character| {
        in_terms ^= character == '/';
        character == ',' && !in_terms
    };
    list.split(parts).map(str::parse).collect()
}

impl SamplingFlags {
    fn events(&self, filter: Option<BranchFilter>) -> Vec<EventSpec> {
        let rate = self.period.map_or(Rate::Frequency(self.frequency.0), |period| Rate::Period(period.0));
        let (mut names, mut seen) = (self.event.concat(), BTreeSet::new());
        names.retain(|name| seen.insert(name.label()));
        if names.is_empty() {
            names.push(if filter.is_some() { EventName::cycles() } else { EventName::cpu() });
        }
        // Only hardware events can have branch records. If there is none, every event asks for them, so that the user
        // gets an error that says why.
        let has_hardware = names.iter().any(EventName::is_hardware);
        let spec = |name: EventName| {
            let branches = filter.filter(|_| name.is_hardware() || !has_hardware);
            EventSpec { name, rate, weights: self.weights, branches }
        };
        names.into_iter().map(spec).collect()
    }

    pub fn settings(&self, targets: Targets, branches: Option<BranchFilter>) -> Settings {
        let (urls, cache_directory) = (self.debuginfod.clone(), self.debuginfod_cache.clone());
        Settings {
            targets,
            events: self.events(branches),
            recursion: self.recursion,
            plumbing: self.plumbing,
            unwind: UnwindSettings {
                mode: self.unwind,
                stack_copy: self.stack_copy.0,
                table_budget: self.unwind_tables.0,
            },
            ring_size: self.ring_size.map(|size| size.0),
            memory_limit: self.memory_limit.0,
            debuginfod: DebuginfodSection { urls, cache_directory, ..DebuginfodSection::default() }.settings(),
            tolerates_lacks: false,
            cpu_limit: None,
        }
    }
}
