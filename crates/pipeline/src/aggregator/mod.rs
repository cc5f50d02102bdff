//! Makes named samples of raw ones, and hands them on in time order.

pub mod allowance;
pub mod batch;
pub mod branch_tally;
mod branches;
mod draft;
pub mod exclusions;
mod frame_names;
mod interpreted;
mod kernel_frames;
mod outbox;
mod process_code;

use std::sync::{Arc, LazyLock};

pub use draft::{Draft, NewSample};
use hotspur_profile::{Event, Origin};
pub use outbox::SampleOutbox;
use serde::Deserialize;

use self::branch_tally::BranchTally;
use self::exclusions::KernelExclusions;
use self::kernel_frames::KernelFrames;
use crate::records::{RawSample, UserStack};
use crate::tracker::Process;
use crate::{Cgroups, Launch, LaunchNeeds, Machine, Plumbing};

static KERNEL_SERVICE: LazyLock<Arc<str>> = LazyLock::new(|| "kernel".into());
static NO_ORIGIN: LazyLock<Origin> = LazyLock::new(Origin::default);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Recursion {
    /// Fold direct and mutual cycles: a b a b a becomes a b a
    #[default]
    Collapse,
    /// Store every frame
    Keep,
}

/// The service and the origin that a sample is attributed to.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub service: Arc<str>,
    pub origin: Origin,
}

/// Attributes samples to services, and decides whether they are kept.
pub trait Labeling {
    /// Called before each batch of records.
    fn refresh(&mut self);
    fn launch_needs(&self) -> LaunchNeeds;
    /// `None` leaves the sample out.
    fn identify(&mut self, executable: Arc<str>, cgroups: Cgroups, launch: Option<Arc<Launch>>) -> Option<Identity>;
}

pub struct Aggregator {
    pub events: Vec<Arc<Event>>,
    /// Each event's `branch_sample_type`.
    pub branch_filters: Vec<u64>,
    /// Without it, every process is kept, under its executable's name.
    pub labeling: Option<Box<dyn Labeling>>,
    pub exclusions: Option<KernelExclusions>,
    /// If present, branch records are counted here instead of staying with their samples.
    pub branch_tally: Option<BranchTally>,
    pub kernel: KernelFrames,
    pub outbox: SampleOutbox,
    recursion: Recursion,
    plumbing: Plumbing,
}

impl Aggregator {
    pub fn new(machine: &Arc<dyn Machine>, recursion: Recursion, plumbing: Plumbing, tallies_branches: bool) -> Self {
        Self {
            events: Vec::new(),
            branch_filters: Vec::new(),
            labeling: None,
            exclusions: None,
            branch_tally: tallies_branches.then(BranchTally::default),
            kernel: KernelFrames::new(machine),
            outbox: SampleOutbox::default(),
            recursion,
            plumbing,
        }
    }

    /// What must be read of the process to label this sample, besides its cgroups. `None` if nothing is, not even the
    /// cgroups.
    pub fn label_needs(&self, raw: &RawSample) -> Option<LaunchNeeds> {
        self.labeling
            .as_ref()
            .filter(|_| !matches!(raw.user_stack, UserStack::KernelThread))
            .map(|it| it.launch_needs())
    }

    /// `None` if the labelling rules leave the sample out.
    pub fn identify(&mut self, NewSample { time, raw, .. }: &NewSample, process: &Process) -> Option<Identity> {
        let identity = self.by_rules(raw, process);
        if let Some(exclusions) = &self.exclusions {
            // Without an executable, each of its threads goes by a name of its own.
            exclusions.note(raw.pid, *time, identity.is_none() && process.executable.is_some());
        }
        identity.filter(|_| !matches!(raw.user_stack, UserStack::Excluded))
    }

    fn by_rules(&mut self, raw: &RawSample, process: &Process) -> Option<Identity> {
        let (program, cgroups) = match (&raw.user_stack, &process.executable) {
            (UserStack::KernelThread, _) => (KERNEL_SERVICE.clone(), None),
            (_, Some(executable)) => (executable.clone(), process.cgroups.clone()),
            (_, None) => (raw.thread_name.to_text().into(), process.cgroups.clone()),
        };
        match &mut self.labeling {
            None => Some(Identity { service: program, origin: NO_ORIGIN.clone() }),
            Some(labeling) => labeling.identify(program, cgroups.unwrap_or_default(), process.launch.clone()),
        }
    }
}
