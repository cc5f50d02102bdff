//! CPU time by service and function, with a bounded number of series for the hottest functions.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::export::OTHER;
use crate::pipeline::{Batch, Timestamp};
use crate::profile::{Location, Sample};

const HEAT_HALF_LIFE: Duration = Duration::from_secs(30);
/// Callers are as hot as all below them, and would otherwise crowd out the functions that do the work.
const CUMULATIVE_HEAT: f64 = 0.1;
/// How much hotter a function must be to take another's series, so that near equals do not take turns.
const DISPLACEMENT_MARGIN: f64 = 1.5;
/// Functions without a series whose heat is remembered.
const MAX_CANDIDATES: usize = 2000;
/// In bytes. Functions whose names agree this far share a series.
const MAX_NAME: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct SeriesLimits {
    /// Over all services.
    pub functions: usize,
    pub services: usize,
    pub expire_after: Duration,
}

pub struct CpuTime {
    limits: SeriesLimits,
    services: FxHashMap<Arc<str>, Service>,
    samples_seen: u64,
    now: Timestamp,
}

/// Times are nanoseconds.
#[derive(Default)]
pub struct Service {
    pub total: u64,
    /// Self time that went to no function's series.
    pub other: u64,
    functions: FxHashMap<Box<str>, Function>,
    last_seen: Timestamp,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    pub own: u64,
    pub cumulative: u64,
}

#[derive(Default)]
struct Function {
    /// Since it got its series; `None` for a candidate.
    series: Option<Time>,
    /// In the current batch.
    pending: Time,
    heat: f64,
    last_sample: u64,
    last_seen: Timestamp,
    forgotten: bool,
}

impl CpuTime {
    pub fn new(limits: SeriesLimits) -> Self {
        Self { limits, services: FxHashMap::default(), samples_seen: 0, now: Timestamp::ZERO }
    }

    pub fn services(&self) -> impl Iterator<Item = (&str, &Service)> {
        self.services.iter().map(|(name, service)| (&**name, service))
    }

    pub fn observe(&mut self, batch: &Batch) {
        let elapsed = batch.until.saturating_sub(self.now);
        self.now += elapsed;
        batch.samples.iter().filter(|(_, sample)| sample.event.is_cpu()).for_each(|(_, sample)| self.add(sample));
        self.expire();
        self.rank(0.5_f64.powf(elapsed.div_duration_f64(HEAT_HALF_LIFE)));
        self.services.values_mut().for_each(Service::settle);
    }

    fn add(&mut self, sample: &Sample) {
        let has_room = self.services.len() < self.limits.services || self.services.contains_key(&sample.service);
        let service = self.services.entry(if has_room { sample.service.clone() } else { OTHER.into() }).or_default();
        let period = sample.totals.period.unsigned_abs();
        service.total += period;
        service.last_seen = self.now;
        self.samples_seen += 1;

        let mut own = period;
        let mut count = |name: &str| {
            let name = &name[..name.floor_char_boundary(MAX_NAME)];
            if name == OTHER {
                service.other += std::mem::take(&mut own);
                return;
            }
            let function = match service.functions.get_mut(name) {
                Some(function) => function,
                None => service.functions.entry(name.into()).or_default(),
            };
            function.pending.own += std::mem::take(&mut own);
            if std::mem::replace(&mut function.last_sample, self.samples_seen) != self.samples_seen {
                function.pending.cumulative += period;
                function.last_seen = self.now;
            }
        };
        for frame in sample.key.stack.iter().filter(|frame| !frame.is_truncated()) {
            match frame.lines() {
                [] => count(&unresolved_name(frame)),
                lines => lines.iter().for_each(|line| count(&line.function.name)),
            }
        }
        service.other += own;
    }

    fn expire(&mut self) {
        let is_fresh = |last_seen| self.now - last_seen < self.limits.expire_after;
        self.services.retain(|_, service| {
            service.functions.retain(|_, function| is_fresh(function.last_seen));
            is_fresh(service.last_seen)
        });
    }

    /// Gives the series to the hottest functions, and marks the coldest candidates to be forgotten.
    fn rank(&mut self, decay: f64) {
        let mut functions: Vec<_> =
            self.services.values_mut().flat_map(|service| service.functions.values_mut()).collect();
        for function in &mut functions {
            let Time { own, cumulative } = function.pending;
            function.heat = function.heat * decay + own as f64 + cumulative as f64 * CUMULATIVE_HEAT;
        }
        let (hottest, others) = split_hottest(&mut functions, self.limits.functions);
        hottest.iter_mut().for_each(|function| _ = function.series.get_or_insert_default());
        others.iter_mut().for_each(|function| function.series = None);
        split_hottest(others, MAX_CANDIDATES).1.iter_mut().for_each(|function| function.forgotten = true);
    }
}

fn split_hottest<F: std::ops::Deref<Target = Function>>(functions: &mut [F], count: usize) -> (&mut [F], &mut [F]) {
    let standing = |function: &F| function.heat * if function.series.is_some() { DISPLACEMENT_MARGIN } else { 1.0 };
    if count < functions.len() {
        functions.select_nth_unstable_by(count, |a, b| standing(b).total_cmp(&standing(a)));
    }
    functions.split_at_mut(count.min(functions.len()))
}

fn unresolved_name(frame: &Location) -> String {
    format!("[unresolved {}]", frame.binary_name().trim_matches(['[', ']']))
}

impl Service {
    pub fn series(&self) -> impl Iterator<Item = (&str, Time)> {
        self.functions.iter().filter_map(|(name, function)| Some((&**name, function.series?)))
    }

    /// Moves the batch's self time to exactly one series each.
    fn settle(&mut self) {
        self.functions.retain(|_, function| {
            let pending = std::mem::take(&mut function.pending);
            match &mut function.series {
                Some(series) => {
                    series.own += pending.own;
                    series.cumulative += pending.cumulative;
                }
                None => self.other += pending.own,
            }
            !function.forgotten
        });
        // Or else each service would keep the room of its busiest moment.
        self.functions.shrink_to(2 * self.functions.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::example_batch;
    use crate::profile::examples::PERIOD;

    fn with_room_for(functions: usize) -> CpuTime {
        CpuTime::new(SeriesLimits { functions, services: 2, expire_after: Duration::from_secs(600) })
    }

    /// Observes stacks of the service `app`, and returns its series in samples, as `function self cumulative`.
    fn observe(cpu_time: &mut CpuTime, second: u64, stacks: &[(&str, i64)]) -> Vec<String> {
        let samples: Vec<_> = stacks.iter().map(|&(stack, count)| (second, "app", stack, count)).collect();
        cpu_time.observe(&example_batch(&samples, second));
        let Some(service) = cpu_time.services.get("app") else { return Vec::new() };
        let samples = |nanoseconds| nanoseconds / PERIOD as u64;
        let show = |(name, time): (_, Time)| format!("{name} {} {}", samples(time.own), samples(time.cumulative));
        let mut series: Vec<_> = service.series().map(show).collect();
        series.sort();
        series.push(format!("other {} of {}", samples(service.other), samples(service.total)));
        series
    }

    #[test]
    fn recursion_counts_once_and_unresolved_addresses_share_a_series() {
        let stacks = [("a b a>c", 1), ("a @1 @2", 2), ("[truncated] @3", 4), ("[truncated]", 8), ("[other]", 16)];
        let expected = ["[unresolved app] 6 6", "a 0 3", "b 0 1", "c 1 1", "other 24 of 31"];
        assert_eq!(observe(&mut with_room_for(9), 1, &stacks), expected);
    }

    #[test]
    fn at_a_full_cap_a_hotter_function_displaces_the_coldest_and_starts_at_zero() {
        let cpu_time = &mut with_room_for(2);
        assert_eq!(observe(cpu_time, 1, &[("a", 100), ("b", 10)]), ["a 100 100", "b 10 10", "other 0 of 110"]);
        assert_eq!(observe(cpu_time, 2, &[("c", 11)]), ["a 100 100", "b 10 10", "other 11 of 121"]);
        assert_eq!(observe(cpu_time, 3, &[("c", 9)]), ["a 100 100", "c 9 9", "other 11 of 130"]);
    }

    #[test]
    fn old_heat_fades() {
        let cpu_time = &mut with_room_for(1);
        observe(cpu_time, 1, &[("a", 1000)]);
        assert_eq!(observe(cpu_time, 300, &[("b", 10)]), ["b 10 10", "other 0 of 1010"]);
    }

    #[test]
    fn callers_do_not_crowd_out_the_functions_that_work() {
        let series = observe(&mut with_room_for(2), 1, &[("start main run a", 8), ("start main run b", 2)]);
        assert_eq!(series, ["a 8 8", "b 2 2", "other 0 of 10"]);
    }

    #[test]
    fn idle_series_expire_and_transfer_nothing() {
        let cpu_time = &mut with_room_for(9);
        observe(cpu_time, 1, &[("a", 5), ("b", 5)]);
        assert_eq!(observe(cpu_time, 601, &[("a", 1)]), ["a 6 6", "other 0 of 11"]);
        assert_eq!(observe(cpu_time, 602, &[("b", 1)]), ["a 6 6", "b 1 1", "other 0 of 12"]);
        assert!(observe(cpu_time, 1202, &[]).is_empty());
    }

    #[test]
    fn ten_thousand_names_stay_within_the_limits_and_lose_no_time() {
        let names: Vec<_> = (0..10_000).map(|index| format!("job{index}")).collect();
        let samples: Vec<_> = names.iter().map(|name| (1, name.as_str(), name.as_str(), 1)).collect();
        let mut cpu_time = with_room_for(5);
        cpu_time.observe(&example_batch(&samples, 1));

        let services = || cpu_time.services.values();
        assert_eq!((services().count(), cpu_time.services[OTHER].total), (3, 9998 * PERIOD as u64));
        assert_eq!(services().flat_map(Service::series).count(), 5);
        assert_eq!(services().map(|service| service.functions.len()).sum::<usize>(), 5 + MAX_CANDIDATES);
        for service in services() {
            assert_eq!(service.series().map(|(_, time)| time.own).sum::<u64>() + service.other, service.total);
        }
    }
}
