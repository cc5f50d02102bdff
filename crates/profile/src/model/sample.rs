//! Events, and what is counted for each stack.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use crate::{Branch, Location, Weights};

/// What triggers samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    /// The unit of its periods.
    pub unit: String,
    /// The period that was asked for; 0 if it varies or is unknown.
    pub period: i64,
    /// The unit of its samples' weights, `cycles` or `nanoseconds`; `None` if it does not ask for any.
    pub weight_unit: Option<String>,
}

impl Event {
    pub fn cpu(period: i64) -> Self {
        Self { name: "cpu".into(), unit: "nanoseconds".into(), period, weight_unit: None }
    }

    /// Its samples are waits. Each has the wait's length as its weight.
    pub fn off_cpu() -> Self {
        Self { name: "off-cpu".into(), unit: "nanoseconds".into(), period: 0, weight_unit: Some("nanoseconds".into()) }
    }

    pub fn is_off_cpu(&self) -> bool {
        self.name == "off-cpu" && self.unit == "nanoseconds"
    }

    pub fn is_cpu(&self) -> bool {
        self.name == "cpu" && self.unit == "nanoseconds"
    }
}

/// Frames, leaf first.
pub type Stack = Arc<[Arc<Location>]>;

/// A sample's own labels, sorted by key. Live samples have `pid` and `thread`.
pub type Labels = Arc<[(String, LabelValue)]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LabelValue {
    Text(String),
    Number { value: i64, unit: String },
}

/// What samples must share to be counted together.
#[derive(Clone, Debug, Eq, Hash, PartialOrd, Ord)]
#[allow(clippy::derived_hash_with_manual_eq, reason = "the comparison is the derived one, with a short cut")]
pub struct StackKey {
    pub stack: Stack,
    pub labels: Labels,
}

impl PartialEq for StackKey {
    fn eq(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.labels, &other.labels) || self.labels == other.labels) && self.stack == other.stack
    }
}

impl StackKey {
    pub fn is_truncated(&self) -> bool {
        self.stack.last().is_some_and(|root| root.is_truncated())
    }
}

/// Sums only, never averages, so that profiles merge by addition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub samples: i64,
    /// The sum of the samples' periods.
    pub period: i64,
    pub weights: Weights,
}

impl Totals {
    /// Without weights.
    pub fn new(samples: i64, period: i64) -> Self {
        Self { samples, period, weights: Weights::default() }
    }
}

impl AddAssign<&Totals> for Totals {
    fn add_assign(&mut self, other: &Totals) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.weights += &other.weights;
    }
}

/// The labels that tell where a process runs, such as its container and pod.
pub type Origin = Arc<BTreeMap<String, String>>;

/// One named sample, as the pipeline hands it to profiles and metrics.
#[derive(Clone, Debug)]
pub struct Sample {
    pub event: Arc<Event>,
    pub service: Arc<str>,
    pub origin: Origin,
    pub key: StackKey,
    pub totals: Totals,
    /// Oldest first.
    pub branches: Vec<Branch>,
}
