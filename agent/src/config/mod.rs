//! The configuration file of `hotspur run`, as `docs/configuration.md` describes it.

mod environment;
mod events;
mod limits;
mod reload;
mod rules;
mod schema;
mod sections;
mod services;
mod sinks;
#[cfg(test)]
mod tests;
mod value;

use std::fs::File;
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use events::Events;
use hotspur_capture::{Settings, Targets, UnwindMode, UnwindSettings};
use hotspur_pipeline::{Plumbing, Recursion};
use hotspur_text::explain;
pub use rules::{KubernetesSection, Pattern, ProcessRule};
pub use schema::json_schema;
use schemars::JsonSchema;
pub use sections::{
    DebuginfodSection, Frequency, MemoryLimit, Period, Pid, PinnedFunction, RingSize, StackCopySize, UnwindTables,
};
use sections::{MetricsSection, Page, Storage, TargetLists};
use serde::{Deserialize, Serialize};
pub use services::ServicesSection;
use sinks::Sinks;
pub use sinks::{Sink, SinkKind};
pub use value::{Address, REDACTED, Secret, Size, Text, TimeSpan, Url};
use value::{Choice, CpuShare, LabelMap, Parsed};

use crate::labels::Rules;

const MAX_FILE_SIZE: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the configuration {}: {problem}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    problem: String,
}

#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys such as `listen` and `targets`")]
pub struct AgentConfig {
    /// The address on which to serve metrics, profiles and the page. `:7275` is every IPv4 address.
    pub listen: Address,
    /// A file with a token. Every route but the health checks then asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<Text>,
    /// How much time each stored profile covers.
    pub interval: TimeSpan<100, 3_600_000>,
    /// What to sample. With no targets, every process that the agent can see.
    targets: TargetLists,
    /// The events to sample.
    events: Events,
    /// Whether to fold recursive calls in stacks.
    recursion: Choice<Recursion>,
    /// Whether to keep an interpreter's own native frames.
    plumbing: Choice<Plumbing>,
    /// Where stacks are unwound.
    unwind: Choice<UnwindMode>,
    /// The limit on all of the agent's memory, BPF maps included.
    pub memory_limit: MemoryLimit,
    /// The share of one core that the agent may use. Past it, fewer samples are taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_limit: Option<Parsed<CpuShare>>,
    /// How much of a stack is copied when it is unwound in user space.
    stack_copy: StackCopySize,
    /// Memory for unwind tables.
    unwind_tables: UnwindTables,
    /// The buffer in which samples wait for the agent. By default it follows the sampling rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    ring_size: Option<RingSize>,
    /// Where to fetch missing debug files.
    debuginfod: DebuginfodSection,
    /// Labels for every profile, such as {env: prod}. They are not added to metrics.
    pub labels: LabelMap,
    /// Label profiles with the pods of this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<KubernetesSection>,
    /// How processes get their service names.
    pub services: ServicesSection,
    /// Keep only the processes that match one of these rules.
    include: Vec<ProcessRule>,
    /// Leave out the processes that match one of these rules.
    exclude: Vec<ProcessRule>,
    /// Where profiles are kept on this machine.
    pub storage: Storage,
    /// The collectors to send profiles to.
    pub sinks: Sinks,
    /// How long sinks may go on sending after SIGTERM.
    pub drain_timeout: TimeSpan<0, 3_600_000>,
    /// Which functions and services get Prometheus series.
    pub metrics: MetricsSection,
    /// The web page.
    pub page: Page,
}

impl Default for AgentConfig {
    fn default() -> Self {
        let unwind = UnwindSettings::default();
        Self {
            listen: Address((Ipv4Addr::LOCALHOST, 7275).into()),
            token_file: None,
            interval: TimeSpan(Duration::from_secs(15)),
            targets: TargetLists::default(),
            events: Events::default(),
            recursion: Choice::default(),
            plumbing: Choice::default(),
            unwind: Choice(unwind.mode),
            memory_limit: Size(hotspur_memory::DEFAULT_LIMIT),
            cpu_limit: None,
            stack_copy: Size(unwind.stack_copy),
            unwind_tables: Size(unwind.table_budget),
            ring_size: None,
            debuginfod: DebuginfodSection::default(),
            labels: LabelMap::default(),
            kubernetes: None,
            services: ServicesSection::default(),
            include: Vec::new(),
            exclude: Vec::new(),
            storage: Storage::default(),
            sinks: Sinks::default(),
            drain_timeout: TimeSpan(Duration::from_secs(10)),
            metrics: MetricsSection::default(),
            page: Page::default(),
        }
    }
}

impl AgentConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes));
        let parsed = read.map_err(|error| explain(&error)).and_then(|_| Self::parse(&bytes));
        parsed.map_err(|problem| ConfigError { path: path.into(), problem })
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_FILE_SIZE {
            return Err(format!("it is over {} MiB; check that it is the right file", MAX_FILE_SIZE >> 20));
        }
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8")?;
        let marked = environment::mark(text.trim_start_matches('\u{feff}'));
        limits::check(&marked)?;
        let config: Self = yaml_serde::from_str(&marked).map_err(|error| describe(&error, text))?;
        config.check_against(&config)?;
        Ok(config)
    }

    /// Checks the sinks and rules against the keys that hold for the agent's whole life.
    fn check_against(&self, running: &Self) -> Result<(), String> {
        for (key, rules) in [("include", &self.include), ("exclude", &self.exclude)] {
            for (rule, number) in rules.iter().zip(1..) {
                rule.check(running.kubernetes.is_some())
                    .map_err(|fault| format!("rule {number} of `{key}` {fault}"))?;
            }
        }
        self.services.check(self.kubernetes.is_some())?;
        self.metrics.check()?;
        self.sinks.check_ages(running.interval.0)
    }

    pub fn rules(&self) -> Rules {
        Rules { include: self.include.clone(), exclude: self.exclude.clone() }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            targets: Targets {
                pids: self.targets.pids.iter().map(|pid| pid.0 as u32).collect(),
                cgroups: self.targets.cgroups.iter().map(|path| PathBuf::from(&path.0)).collect(),
                children_of_thread: None,
            },
            events: self.events.specs(),
            recursion: self.recursion.0,
            plumbing: self.plumbing.0,
            unwind: UnwindSettings {
                mode: self.unwind.0,
                stack_copy: self.stack_copy.0,
                table_budget: self.unwind_tables.0,
            },
            ring_size: self.ring_size.map(|size| size.0),
            memory_limit: self.memory_limit.0,
            cpu_limit: self.cpu_limit.as_ref().map(|share| share.0.cores()),
            debuginfod: self.debuginfod.settings(),
            tolerates_lacks: true,
        }
    }
}

fn describe(error: &yaml_serde::Error, text: &str) -> String {
    let mut message = environment::unmark(&error.to_string());
    if message.starts_with("sinks") || message.starts_with("debuginfod") {
        message = without_quoted_value(&message);
    }
    let Some(line) = error.location().map(|at| at.line()) else { return message };
    // The parser leaves out a position at the very start of the file.
    if !message.contains(" at line ") {
        message += &format!(" at line {line}");
    }
    // The parser notices these on their own line or the next, and they look right in an editor.
    let mut near = text.lines().zip(1..=line).skip(line.saturating_sub(2));
    if let Some((_, odd)) = near.find(|(text, _)| text.starts_with('\t') || text.contains('\u{a0}')) {
        message += &format!("; YAML needs plain spaces, and line {odd} has a tab or a no-break space");
    }
    message
}

/// The parser repeats a misplaced value or key, which may be a secret.
fn without_quoted_value(message: &str) -> String {
    let Some((said, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    if let Some((place, _)) = said.split_once("invalid type: ") {
        return format!("{place}expected {expected}");
    }
    match said.split_once("unknown field `") {
        // Without a space after its colon, `{key:value}` is one key.
        Some((place, key)) if key.contains([':', ' ']) => {
            format!("{place}unknown field; write `key: value`, expected {expected}")
        }
        _ => message.into(),
    }
}
