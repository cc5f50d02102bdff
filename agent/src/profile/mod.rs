//! The profile model. It knows nothing of the kernel, HTTP or the command line.
//!
//! Parts are shared through `Arc` and compared by value, so profiles merge without renumbering, and
//! names live exactly as long as some profile or cache needs them.

mod location;
mod sample;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use location::{BinaryId, Function, Line, Location};
use rustc_hash::FxHashMap;
pub use sample::{Event, LabelValue, Labels, Sample, Stack, StackKey, Totals};

/// The profile label that names the service.
pub const SERVICE_LABEL: &str = "service_name";

/// What was sampled over one stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub start: Option<SystemTime>,
    pub duration: Duration,
    /// Labels that hold for every sample.
    pub labels: BTreeMap<String, String>,
    pub events: Vec<EventProfile>,
}

/// The samples of one event: a sparse histogram over stacks.
#[derive(Clone, Debug, PartialEq)]
pub struct EventProfile {
    pub event: Arc<Event>,
    pub stacks: FxHashMap<StackKey, Totals>,
    /// Samples that were taken but are not in `stacks`, by reason.
    pub lost: BTreeMap<String, u64>,
}

impl Profile {
    /// The histogram of the event with this name and unit, made empty if there is none yet.
    pub fn event_mut(&mut self, event: &Arc<Event>) -> &mut EventProfile {
        let same = |known: &EventProfile| known.event.name == event.name && known.event.unit == event.unit;
        let index = self.events.iter().position(same).unwrap_or_else(|| {
            self.events.push(EventProfile {
                event: event.clone(),
                stacks: FxHashMap::default(),
                lost: BTreeMap::new(),
            });
            self.events.len() - 1
        });
        &mut self.events[index]
    }

    pub fn add(&mut self, sample: &Sample) {
        self.event_mut(&sample.event).add(sample.key.clone(), &sample.totals);
    }
}

impl EventProfile {
    pub fn add(&mut self, key: StackKey, totals: &Totals) {
        *self.stacks.entry(key).or_default() += totals;
    }

    pub fn add_lost(&mut self, reason: &str, count: u64) {
        let lost = self.lost.entry(reason.to_owned()).or_default();
        *lost = lost.saturating_add(count);
    }
}
