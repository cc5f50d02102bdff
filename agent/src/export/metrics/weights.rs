//! The histogram of weights, by service and event.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hotspur_pipeline::{Batch, Timestamp};
use hotspur_profile::{Event, Sample};
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Bucket, Histogram, Metric, MetricFamily, MetricType};

use super::SeriesLimits;
use super::collector::{describe, family, labelled};
use crate::export::OTHER;

/// From a hit in L1 to a page walk in remote memory.
const CYCLE_BOUNDS: &[f64] = &[4., 8., 16., 32., 64., 128., 256., 512., 1024., 2048., 4096., 8192., 16384., 65536.];
/// From a microsecond to a hundred seconds.
const NANOSECOND_BOUNDS: &[f64] = &[1e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, 1e7, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10, 3e10, 1e11];

#[derive(Clone)]
pub struct WeightCollector {
    services: Arc<Mutex<Services>>,
    limits: SeriesLimits,
    description: Desc,
}

type Services = BTreeMap<Arc<str>, Vec<WeightSeries>>;

struct WeightSeries {
    event: Arc<Event>,
    /// One for each bound, and one for what lies beyond. Not cumulative.
    counts: Vec<u64>,
    sum: f64,
    last_seen: Timestamp,
}

fn bounds(event: &Event) -> &'static [f64] {
    if event.weight_unit.as_deref() == Some("nanoseconds") { NANOSECOND_BOUNDS } else { CYCLE_BOUNDS }
}

impl WeightCollector {
    pub fn new(limits: SeriesLimits) -> prometheus::Result<Self> {
        let help = "What sampled occurrences cost: nanoseconds for off-cpu, cycles for memory accesses.";
        let description = describe("hotspur_sample_weight", help, &["event", "service"])?;
        Ok(Self { services: Arc::default(), limits, description })
    }

    pub fn observe(&self, batch: &Batch) {
        let mut services = self.lock();
        for (_, sample) in batch.samples.iter().filter(|(_, sample)| sample.totals.weights.count() > 0) {
            let has_room = services.len() < self.limits.services || services.contains_key(&sample.service);
            let service = services.entry(if has_room { sample.service.clone() } else { OTHER.into() }).or_default();
            let index = service.iter().position(|series| series.event.name == sample.event.name).unwrap_or_else(|| {
                let counts = vec![0; bounds(&sample.event).len() + 1];
                service.push(WeightSeries { event: sample.event.clone(), counts, sum: 0.0, last_seen: batch.until });
                service.len() - 1
            });
            service[index].add(sample, batch.until);
        }
        services.retain(|_, service| {
            service.retain(|series| batch.until.saturating_sub(series.last_seen) < self.limits.expire_after);
            !service.is_empty()
        });
    }

    fn lock(&self) -> MutexGuard<'_, Services> {
        self.services.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl WeightSeries {
    fn add(&mut self, sample: &Sample, now: Timestamp) {
        // One sample has one weight, so the mean is exact.
        for bucket in sample.totals.weights.weighted() {
            let index = bounds(&self.event).partition_point(|bound| *bound < bucket.mean() as f64);
            self.counts[index] += bucket.count.unsigned_abs();
            self.sum += bucket.sum as f64;
        }
        self.last_seen = now;
    }

    fn metric(&self, service: &str) -> Metric {
        let mut so_far = 0;
        let buckets = bounds(&self.event).iter().zip(&self.counts).map(|(bound, count)| {
            so_far += count;
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(*bound);
            bucket.set_cumulative_count(so_far);
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(self.counts.iter().sum());
        histogram.set_sample_sum(self.sum);
        let mut metric = labelled(&[("event", &self.event.name), ("service", service)]);
        metric.set_histogram(histogram);
        metric
    }
}

impl Collector for WeightCollector {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.description]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let services = self.lock();
        let series = services.iter().flat_map(|(name, service)| service.iter().map(|series| series.metric(name)));
        let mut family = family((&self.description, series.collect()));
        family.set_field_type(MetricType::HISTOGRAM);
        vec![family]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hotspur_pipeline::Batch;
    use hotspur_profile::examples::wait;

    use crate::export::Metrics;

    #[test]
    fn waits_fill_the_histogram_within_the_cap_and_expire() {
        let metrics = Metrics::example();
        let mut samples = vec![wait("app", "main f", 1_000_000, 3), wait("app", "main g", 30_000_001, 1)];
        samples.extend((0..100).map(|job| wait(&format!("job{job}"), "main", 5, 1)));
        let samples = samples.into_iter().map(|sample| (Duration::ZERO, sample)).collect();
        metrics.observe(&Batch { samples, ..Batch::default() });

        let text = metrics.render().unwrap();
        for line in [
            r#"hotspur_sample_weight_bucket{event="off-cpu",service="app",le="300000"} 0"#,
            r#"hotspur_sample_weight_bucket{event="off-cpu",service="app",le="1000000"} 3"#,
            r#"hotspur_sample_weight_bucket{event="off-cpu",service="app",le="30000000"} 3"#,
            r#"hotspur_sample_weight_bucket{event="off-cpu",service="app",le="+Inf"} 4"#,
            r#"hotspur_sample_weight_sum{event="off-cpu",service="app"} 33000001"#,
            r#"hotspur_sample_weight_count{event="off-cpu",service="[other]"} 92"#,
        ] {
            assert!(text.lines().any(|found| found == line), "{line} is not in:\n{text}");
        }
        metrics.observe(&Batch { until: Duration::from_secs(600), ..Batch::default() });
        assert!(!metrics.render().unwrap().contains("hotspur_sample_weight"));
    }
}
