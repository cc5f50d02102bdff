//! CPU time by service and function.

use std::ops::AddAssign;

use hotspur_pipeline::Batch;
use hotspur_profile::{BinaryId, Sample};

use super::function_labels::FunctionLabels;
use super::hottest::{Hottest, SeriesCounts, SeriesLimits, Service};
use crate::config::PinnedFunction;
use crate::export::OTHER;

/// How much cumulative time counts in the ranking, against 1 for self time. At full weight, callers such as `main`
/// would crowd out the functions that do the work.
const CUMULATIVE_HEAT: f64 = 0.1;

pub struct CpuTime {
    hottest: Hottest<Time>,
    samples_seen: u64,
}

/// In nanoseconds. Only `own` means anything in a sum over functions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    pub own: u64,
    pub cumulative: u64,
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.cumulative = self.cumulative.saturating_add(other.cumulative);
    }
}

impl SeriesCounts for Time {
    fn heat(&self) -> f64 {
        self.own as f64 + self.cumulative as f64 * CUMULATIVE_HEAT
    }
}

impl CpuTime {
    pub fn new(limits: SeriesLimits) -> Self {
        Self { hottest: Hottest::new(limits), samples_seen: 0 }
    }

    pub fn services(&mut self) -> impl Iterator<Item = (&str, &Service<Time>)> {
        self.hottest.services()
    }

    pub fn pin(&mut self, functions: &[PinnedFunction]) {
        self.hottest.pin(functions);
    }

    pub fn observe(&mut self, batch: &Batch) {
        self.hottest.observe(batch.until, |hottest| {
            for (_, sample) in batch.samples.iter().filter(|(_, sample)| sample.event.is_cpu()) {
                self.samples_seen += 1;
                add(hottest.service(&sample.service), sample, self.samples_seen);
            }
        });
    }
}

fn add(service: &mut Service<Time>, sample: &Sample, number: u64) {
    let period = sample.totals.period.unsigned_abs();
    let mut own = period;
    let mut count = |(time, last_sample): (&mut Time, &mut u64)| {
        let cumulative = if std::mem::replace(last_sample, number) == number { 0 } else { period };
        *time += Time { own: std::mem::take(&mut own), cumulative };
    };
    for frame in sample.key.stack.iter().filter(|frame| !frame.is_truncated()) {
        match frame.lines() {
            [] => count(service.pending(FunctionLabels::named(&BinaryId::name_unresolved(frame.binary_name())))),
            lines => lines.iter().for_each(|line| count(service.pending_of(frame, line))),
        }
    }
    // The innermost function has taken the self time, unless the stack had no frames. Then `[other]` gets it.
    count(service.pending(FunctionLabels::named(OTHER)));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hotspur_profile::examples::PERIOD;

    use super::super::hottest::MAX_CANDIDATES;
    use super::*;
    use crate::export::example_batch;

    fn with_room_for(functions: usize) -> CpuTime {
        CpuTime::new(SeriesLimits { functions, services: 2, expire_after: Duration::from_secs(600) })
    }

    /// Observes stacks of the service `app`, and returns its series in samples, as `function self cumulative`.
    fn observe(cpu_time: &mut CpuTime, second: u64, stacks: &[(&str, i64)]) -> Vec<String> {
        let samples: Vec<_> = stacks.iter().map(|&(stack, count)| (second, "app", stack, count)).collect();
        cpu_time.observe(&example_batch(&samples, second));
        let Some((_, service)) = cpu_time.services().find(|(name, _)| *name == "app") else { return Vec::new() };
        let samples = |nanoseconds| nanoseconds / PERIOD as u64;
        let show = |(FunctionLabels { name, .. }, time): (_, Time)| {
            format!("{name} {} {}", samples(time.own), samples(time.cumulative))
        };
        let mut series: Vec<_> = service.series().map(show).collect();
        series.sort();
        series.push(format!("other {} of {}", samples(service.other.own), samples(service.total.own)));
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
    fn a_pinned_function_has_its_series_before_its_first_sample_below_the_top_and_for_ever() {
        let cpu_time = &mut with_room_for(1);
        cpu_time.pin(&yaml_serde::from_str::<Vec<_>>("[{service: app, function: cold}, {function: run}]").unwrap());
        assert_eq!(observe(cpu_time, 1, &[]), ["cold 0 0", "run 0 0", "other 0 of 0"]);
        let series = observe(cpu_time, 2, &[("hot", 90), ("warm", 9), ("cold", 1), ("python|run|a.py|1", 2)]);
        assert_eq!(series, ["cold 1 1", "hot 90 90", "run 0 0", "run 2 2", "other 9 of 102"]);
        assert_eq!(observe(cpu_time, 9000, &[]), ["cold 1 1", "run 0 0", "other 9 of 102"]);
        cpu_time.observe(&example_batch(&[(9001, "db", "f", 1)], 9001));
        let (_, db) = cpu_time.services().find(|(name, _)| *name == "db").unwrap();
        assert!(db.series().any(|(function, _)| function.name == "run"));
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
    fn time_that_nobody_scraped_stays_in_the_total_when_its_function_expires() {
        let cpu_time = &mut with_room_for(9);
        cpu_time.observe(&example_batch(&[(1, "app", "a", 5)], 1));
        assert_eq!(observe(cpu_time, 700, &[("b", 1)]), ["b 1 1", "other 0 of 6"]);
    }

    #[test]
    fn ten_thousand_names_stay_within_the_limits_and_lose_no_time() {
        let names: Vec<_> = (0..10_000).map(|index| format!("job{index}")).collect();
        let samples: Vec<_> = names.iter().map(|name| (1, name.as_str(), name.as_str(), 1)).collect();
        let mut cpu_time = with_room_for(5);
        cpu_time.observe(&example_batch(&samples, 1));

        let services = || cpu_time.hottest.services.values();
        assert_eq!((services().count(), cpu_time.hottest.services[OTHER].total.own), (3, 9998 * PERIOD as u64));
        assert_eq!(services().flat_map(Service::series).count(), 5);
        assert_eq!(services().map(|service| service.remembered()).sum::<usize>(), 5 + MAX_CANDIDATES);
        for service in services() {
            assert_eq!(service.series().map(|(_, time)| time.own).sum::<u64>() + service.other.own, service.total.own);
        }
    }
}
