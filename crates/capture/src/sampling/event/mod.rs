//! From the events that a user names to those that this machine can sample.

mod attributes;
mod branch_filter;
mod name;
mod pmu;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use attributes::{Variant, side_band};
pub use branch_filter::BranchFilter;
use hotspur_abi::GOLDEN_RATIO;
use hotspur_abi::config::{MAX_EVENTS, SamplingKind};
use hotspur_profile::Event;
use hotspur_text::{cause, counted};
pub use name::EventName;
use name::EventSource;
use perf_event_open_sys::bindings as sys;

use super::perf_event::Times;
use super::privileges::{self, kernel_setting};
use super::{CaptureError, MAX_FREQUENCY};
use crate::{EventSpec, Rate, Settings};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const MAX_TIMER_PERIOD: u64 = 3600 * NANOS_PER_SECOND;
/// For sizing rings, where the rate is not known beforehand.
const GUESSED_SAMPLES_PER_SECOND: u64 = 2000;
const DEFAULT_WAIT_THRESHOLD: u64 = 1_000_000;

/// An event that the kernel has agreed to.
pub struct PlannedEvent {
    pub event: Arc<Event>,
    pub kind: SamplingKind,
    /// The timer's period, or the length below which waits are thinned out.
    pub nanos: u64,
    pub branches: Option<BranchFilter>,
    /// On one busy CPU.
    pub samples_per_second: u64,
    pub variants: Vec<Variant>,
    /// What its samples will lack, though the kernel accepts it.
    pub caveat: Option<&'static str>,
}

impl PlannedEvent {
    /// What to open on a CPU. `None` if its kind of core lacks the event.
    pub fn variant_for(&self, cpu: u32) -> Option<Variant> {
        let mut variant = self.variants.iter().find(|variant| variant.runs_on(cpu))?.clone();
        if self.kind == SamplingKind::Timer {
            variant.attr.__bindgen_anon_1.sample_period = self.nanos + drift(self.nanos, cpu);
        }
        Some(variant)
    }
}

/// How much longer than `period` a CPU's timer takes: under a thousandth, and most unlike that of the next CPUs.
///
/// Timers with one period stay as close together as they were started. A sample holds up its thread, so the sample
/// just after it on another CPU would too often find a thread waiting for that one, and miss its work.
fn drift(period: u64, cpu: u32) -> u64 {
    let fraction = u64::from(cpu).wrapping_mul(GOLDEN_RATIO);
    ((u128::from(period / 1000) * u128::from(fraction)) >> 64) as u64
}

/// What became of one configured event.
pub struct Availability {
    pub name: String,
    pub samples: bool,
    /// `None` if they were not asked for.
    pub branches: Option<bool>,
}

pub struct Planner<'a> {
    pub devices: &'a Path,
    pub cpus: &'a [u32],
    pub stack_copy: u32,
    /// Opens a variant on a CPU, and closes it again.
    pub try_open: TryOpen<'a>,
    /// The same for a cgroup, if one is among the targets.
    pub try_in_cgroup: Option<TryOpen<'a>>,
    /// Whether the kernel is older than a version.
    pub is_before: fn((u32, u32, u32)) -> bool,
    /// How many instances of each event count on one CPU at once: two if the targets are both cgroups and processes.
    pub copies: usize,
}

pub type TryOpen<'a> = &'a dyn Fn(&Variant, u32) -> io::Result<()>;

enum PlanFailure {
    /// What the machine lacks for this event.
    Lacks(String),
    Fatal(CaptureError),
}

impl Planner<'_> {
    pub const DEVICES: &'static str = pmu::DEVICES;

    pub fn plan_all(&self, settings: &Settings) -> Result<(Vec<PlannedEvent>, Vec<Availability>), CaptureError> {
        if settings.events.len() > MAX_EVENTS as usize {
            return Err(CaptureError::Event(format!("give at most {MAX_EVENTS} events")));
        }
        let (mut planned, mut availability, mut last_lack) = (Vec::new(), Vec::new(), "give an event".to_owned());
        let is_crowded = settings.events.iter().filter(|spec| spec.name.is_hardware()).count() * self.copies > 1;
        for spec in &settings.events {
            let name = spec.name.label();
            let mut lacks = |problem: String| {
                last_lack = problem.clone();
                if !settings.tolerates_lacks {
                    return Err(CaptureError::Event(problem));
                }
                tracing::warn!("{problem}");
                Ok(())
            };
            let event = match (self.plan(spec, is_crowded), spec.branches) {
                (Ok(event), _) => Some(event),
                (Err(PlanFailure::Fatal(error)), _) => return Err(error),
                (Err(PlanFailure::Lacks(why)), None) => lacks(format!("cannot sample {name}: {why}")).map(|()| None)?,
                (Err(PlanFailure::Lacks(why)), Some(_)) => {
                    let plain = self.plan(&EventSpec { branches: None, ..spec.clone() }, is_crowded).ok();
                    let what = if plain.is_some() { "record branches with" } else { "sample or record branches with" };
                    lacks(format!("cannot {what} {name}: {why}")).map(|()| plain)?
                }
            };
            let branches = spec.branches.map(|_| event.as_ref().is_some_and(|event| event.branches.is_some()));
            if let Some(caveat) = event.as_ref().and_then(|event| event.caveat) {
                tracing::warn!("{name}: {caveat}");
            }
            availability.push(Availability { name, samples: event.is_some(), branches });
            planned.extend(event);
        }
        if planned.is_empty() {
            return Err(CaptureError::Event(format!("{last_lack}; no event is left, so add one such as cpu")));
        }
        Ok((planned, availability))
    }

    /// `is_crowded` says that several hardware events will count on a CPU at once.
    fn plan(&self, spec: &EventSpec, is_crowded: bool) -> Result<PlannedEvent, PlanFailure> {
        if spec.branches.is_some() && !spec.name.is_hardware() {
            let has_pmu = !pmu::Pmu::cores(self.devices).is_empty();
            let remedy = if has_pmu { "use one, such as cycles".into() } else { format!("and {}", attributes::NO_PMU) };
            return Err(PlanFailure::Lacks(format!("only hardware events have branch records, {remedy}")));
        }
        let label = spec.name.label();
        let rate = allowed_rate(spec).map_err(PlanFailure::Fatal)?;
        let counting = |period| Event { name: label.clone(), unit: "count".into(), period, weight_unit: None };
        let (kind, nanos, mut event, rate) = match (&spec.name.source, rate) {
            (EventSource::Timer, rate) => {
                let nanos = NANOS_PER_SECOND / rate.frequency().unwrap_or(1);
                let nanos = rate.period().unwrap_or(nanos);
                (SamplingKind::Timer, nanos, Event::cpu(nanos as i64), Rate::Period(nanos))
            }
            (EventSource::OffCpu, rate) => {
                let threshold = rate.period().unwrap_or(DEFAULT_WAIT_THRESHOLD);
                (SamplingKind::OffCpu, threshold, Event::off_cpu(), Rate::Period(1))
            }
            (_, rate) => (SamplingKind::Counter, 0, counting(rate.period().unwrap_or(0) as i64), rate),
        };
        let samples_per_second = match kind {
            SamplingKind::Timer => NANOS_PER_SECOND.div_ceil(nanos),
            _ => rate.frequency().unwrap_or(GUESSED_SAMPLES_PER_SECOND),
        };
        let mut wanted = attributes::variants(spec, rate, self.stack_copy, self.devices).map_err(PlanFailure::Lacks)?;
        for variant in &mut wanted {
            variant.set_precision(variant.attr.precise_ip().min(self.highest_precision(spec, is_crowded)));
            if kind == SamplingKind::Counter {
                variant.attr.read_format = Times::READ_FORMAT;
            }
        }
        let variants = self.settle_all(wanted, &label)?;
        if kind == SamplingKind::Counter && variants.iter().any(|variant| variant.asks_for(sys::PERF_SAMPLE_DATA_SRC)) {
            event.weight_unit = Some("cycles".into());
        }
        // Older kernels save a thread's call records only for events of that thread, and ours are of a CPU.
        let caveat = (spec.branches.is_some_and(BranchFilter::is_call_stack) && (self.is_before)((6, 15, 0)))
            .then_some(
                "before Linux 6.15, the branch filter `stack` loses a thread's callers at each context switch; \
             leave it out for whole stacks",
            );
        Ok(PlannedEvent {
            event: Arc::new(event),
            kind,
            nanos,
            branches: spec.branches,
            samples_per_second,
            variants,
            caveat,
        })
    }

    /// The highest precision to ask for. The kernel would accept more, but silently lose branch records or counter
    /// time.
    fn highest_precision(&self, spec: &EventSpec, is_crowded: bool) -> u64 {
        // AMD hands precise events to IBS, which records no branches, and serves one event at a time.
        let has_ibs = pmu::Pmu::named(self.devices, "ibs_op").is_some();
        let must_share = is_crowded && spec.name.precision.is_none();
        match (has_ibs, must_share) {
            (true, _) if must_share || spec.branches.is_some() => 0,
            // On many Intel CPUs, only one counter has the highest precision.
            (_, true) => 2,
            (_, false) => 3,
        }
    }

    /// Keeps the variants that the kernel accepts. On a hybrid CPU, some kinds of core may lack the event.
    fn settle_all(&self, wanted: Vec<Variant>, label: &str) -> Result<Vec<Variant>, PlanFailure> {
        let (mut variants, mut lack) = (Vec::new(), "no CPU that has it is online".to_owned());
        for variant in wanted {
            let Some(&cpu) = self.cpus.iter().find(|cpu| variant.runs_on(**cpu)) else { continue };
            match self.settle(&variant, cpu) {
                Ok(variant) => variants.push(variant),
                Err(error) => lack = explain(&error, &variant).map_err(PlanFailure::Fatal)?,
            }
        }
        if variants.is_empty() {
            return Err(PlanFailure::Lacks(lack));
        }
        let uncovered = self.cpus.iter().filter(|cpu| !variants.iter().any(|variant| variant.runs_on(**cpu))).count();
        if uncovered > 0 {
            tracing::warn!(
                "{label} is not sampled on {}, whose kind of core lacks it",
                counted(uncovered, "CPU", "CPUs")
            );
        }
        Ok(variants)
    }

    /// Finds a form that the kernel accepts: lowers the precision step by step, and tries the plain weight of Linux
    /// before 5.12.
    fn settle(&self, wanted: &Variant, cpu: u32) -> io::Result<Variant> {
        let mut refusal = io::Error::from_raw_os_error(libc::EINVAL);
        for level in (0..=wanted.attr.precise_ip()).rev() {
            let mut variant = wanted.clone();
            variant.set_precision(level);
            let plain_weight = variant.asks_for(sys::PERF_SAMPLE_WEIGHT_STRUCT).then(|| {
                let mut plain = variant.clone();
                plain.attr.sample_type ^= u64::from(sys::PERF_SAMPLE_WEIGHT_STRUCT | sys::PERF_SAMPLE_WEIGHT);
                plain
            });
            for variant in [variant].into_iter().chain(plain_weight) {
                match (self.try_open)(&variant, cpu).and_then(|()| self.check_in_cgroup(&variant, cpu)) {
                    Ok(()) => return Ok(variant),
                    Err(error) => refusal = error,
                }
            }
        }
        Err(refusal)
    }

    /// Some PMUs refuse cgroups, as IBS does before Linux 6.2. Other errors are the cgroup's own, and are told later.
    fn check_in_cgroup(&self, variant: &Variant, cpu: u32) -> io::Result<()> {
        let try_open = self.try_in_cgroup.filter(|_| variant.attr.type_ != sys::PERF_TYPE_SOFTWARE);
        match try_open.map(|try_open| try_open(variant, cpu)) {
            Some(Err(error)) if error.raw_os_error() == Some(libc::EINVAL) => {
                Err(io::Error::other("this kernel cannot sample a cgroup with it; give pids instead"))
            }
            _ => Ok(()),
        }
    }
}

/// Caps the rate at `perf_event_max_sample_rate` instead of failing, since the kernel lowers that limit by itself.
fn allowed_rate(spec: &EventSpec) -> Result<Rate, CaptureError> {
    let allowed = kernel_setting("perf_event_max_sample_rate").map_or(MAX_FREQUENCY, |rate| rate.max(1) as u64);
    let timer_periods = NANOS_PER_SECOND / MAX_FREQUENCY..=MAX_TIMER_PERIOD;
    let is_too_fast = match (&spec.name.source, spec.rate) {
        (EventSource::Timer, Rate::Period(nanos)) if !timer_periods.contains(&nanos) => {
            let shortest = timer_periods.start();
            return Err(CaptureError::Event(format!("the cpu event's period must be from {shortest} ns to an hour")));
        }
        (EventSource::Timer, Rate::Period(nanos)) => nanos < NANOS_PER_SECOND / allowed,
        (EventSource::OffCpu, _) | (_, Rate::Period(_)) => false,
        (_, Rate::Frequency(hertz)) => hertz > allowed,
    };
    if is_too_fast {
        tracing::warn!("sampling at {allowed} Hz, which is all that kernel.perf_event_max_sample_rate allows");
    }
    Ok(if is_too_fast { Rate::Frequency(allowed) } else { spec.rate })
}

/// What the machine lacks, by the kernel's refusal; or an error that no event could get past.
fn explain(error: &io::Error, variant: &Variant) -> Result<String, CaptureError> {
    let wants_branches = variant.asks_for(sys::PERF_SAMPLE_BRANCH_STACK);
    Ok(match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM | libc::ENOSYS) => return Err(privileges::perf_event_denied()),
        Some(code @ (libc::EMFILE | libc::ENOMEM)) => {
            return Err(CaptureError::system("open a perf event", io::Error::from_raw_os_error(code)));
        }
        Some(libc::EOPNOTSUPP | libc::EINVAL) if wants_branches => "this CPU records no such branches: that takes \
            Intel's LBR or AMD's from Zen 4 on, which hypervisors mostly hide, and a filter that it supports"
            .into(),
        Some(libc::ENOENT) => "this CPU has no such event".into(),
        Some(libc::EOPNOTSUPP) => "its PMU can count but not sample".into(),
        Some(libc::EINVAL) => "its PMU does not accept it for sampling; check its terms, modifiers and period".into(),
        Some(libc::EBUSY) => "another program holds the hardware that it needs".into(),
        _ => cause(error),
    })
}
