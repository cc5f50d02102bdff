//! The nested parts of the configuration, with their ranges and defaults.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::value::{Count, Size, Span, Text, Url};
use crate::settings::{DebuginfodSettings, EventSpec, Rate, UnwindSettings as Unwind};

/// Up to the kernel's PID_MAX_LIMIT.
pub type Pid = Count<1, { 1 << 22 }>;
/// The kernel's timer does not fire more often.
pub type Frequency = Count<1, 100_000>;
pub type Period = Count<1, { i64::MAX as u64 }>;
pub type StackCopy = Size<{ *Unwind::STACK_COPY_RANGE.start() }, { *Unwind::STACK_COPY_RANGE.end() }>;
pub type UnwindTables = Size<{ *Unwind::TABLE_BUDGET_RANGE.start() }, { *Unwind::TABLE_BUDGET_RANGE.end() }>;
type DiskSpace = Size<{ 4 << 10 }, { 1 << 40 }>;

/// Prime, so that samples do not fall in step with periodic work.
const DEFAULT_FREQUENCY: Frequency = Count(19);

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "the keys `pids` and `cgroups`")]
pub struct TargetLists {
    pub pids: Vec<Pid>,
    pub cgroups: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an event such as {name: cpu, frequency: 19}")]
struct Event {
    name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    frequency: Option<Frequency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<Period>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Events(Vec<Event>);

impl Default for Events {
    fn default() -> Self {
        Self(vec![Event { name: Text("cpu".into()), frequency: Some(DEFAULT_FREQUENCY), period: None }])
    }
}

impl Events {
    pub fn specs(&self) -> Vec<EventSpec> {
        let spec = |event: &Event| {
            let frequency = Rate::Frequency(event.frequency.unwrap_or(DEFAULT_FREQUENCY).0);
            EventSpec {
                name: event.name.0.clone(),
                rate: event.period.map_or(frequency, |period| Rate::Period(period.0)),
            }
        };
        self.0.iter().map(spec).collect()
    }
}

/// By hand, because an error gets the list's line only if it is raised inside the list's visitor.
impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> serde::de::Visitor<'de> for Events {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a list such as [{name: cpu, frequency: 19}]")
    }

    fn visit_seq<A: serde::de::SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        let refuse = |problem: String| Err(serde::de::Error::custom(problem));
        while let Some(mut event) = list.next_element::<Event>()? {
            let name = &event.name.0;
            if self.0.iter().any(|earlier| earlier.name == event.name) {
                return refuse(format!("`{name}` is listed twice: remove one"));
            }
            match (event.frequency, event.period) {
                (Some(_), Some(_)) => return refuse(format!("`{name}` has a frequency and a period: remove one")),
                (None, None) => event.frequency = Some(DEFAULT_FREQUENCY),
                _ => {}
            }
            self.0.push(event);
        }
        if self.0.is_empty() { refuse("the list is empty: add an event, or remove the key".into()) } else { Ok(self) }
    }
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "the keys `urls`, `cache_directory` and `cache_size`")]
pub struct Debuginfod {
    pub urls: Vec<Url>,
    pub cache_directory: Text,
    pub cache_size: DiskSpace,
}

impl Default for Debuginfod {
    fn default() -> Self {
        Self { urls: Vec::new(), cache_directory: Text(Self::DEFAULT_CACHE.into()), cache_size: Size(1 << 30) }
    }
}

impl Debuginfod {
    pub const DEFAULT_CACHE: &str = "/var/cache/hotspur";

    pub fn settings(&self) -> Option<DebuginfodSettings> {
        (!self.urls.is_empty()).then(|| DebuginfodSettings {
            urls: self.urls.iter().map(|url| url.0.clone()).collect(),
            cache_directory: self.cache_directory.0.clone().into(),
            cache_size: self.cache_size.0,
        })
    }
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "the keys `directory` and `max_size`")]
pub struct Storage {
    pub directory: Text,
    pub max_size: DiskSpace,
}

impl Default for Storage {
    fn default() -> Self {
        Self { directory: Text("/var/lib/hotspur".into()), max_size: Size(256 << 20) }
    }
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "the keys `max_functions`, `max_services` and `expire_after`")]
pub struct Metrics {
    pub max_functions: Count<0, 10_000>,
    pub max_services: Count<1, 10_000>,
    pub expire_after: Span<1000, 86_400_000>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { max_functions: Count(200), max_services: Count(100), expire_after: Span(Duration::from_secs(600)) }
    }
}
