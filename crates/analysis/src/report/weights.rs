//! The weight figures of a report's event, function or instruction.

use hotspur_profile::Weights;
use hotspur_text::counted;
use serde::Serialize;

pub const HEADINGS: [&str; 4] = ["WEIGHT", "AVG", "P50", "P99"];

#[derive(Serialize)]
pub struct WeightSummary {
    weight: i64,
    avg_weight: f64,
    /// Only in an event that has weights.
    #[serde(flatten)]
    spread: Option<Spread>,
}

#[derive(Serialize)]
struct Spread {
    weighted: i64,
    p50_weight: Option<i64>,
    p99_weight: Option<i64>,
    weight_histogram: Vec<HistogramBucket>,
    memory_levels: Vec<Level>,
}

#[derive(Serialize)]
struct HistogramBucket {
    from: Option<i64>,
    count: i64,
    weight: i64,
}

#[derive(Serialize)]
struct Level {
    level: &'static str,
    accesses: i64,
    weight: i64,
    avg_weight: f64,
}

impl WeightSummary {
    pub fn new(weights: &Weights, event_has_weights: bool) -> Self {
        Self {
            weight: weights.sum(),
            avg_weight: weights.average(),
            spread: event_has_weights.then(|| Spread::new(weights)),
        }
    }

    /// The cells under [`HEADINGS`]; none in an event without weights.
    pub fn cells(&self, unit: Option<&str>) -> Vec<String> {
        let Some(spread) = &self.spread else { return Vec::new() };
        let Some((p50, p99)) = spread.p50_weight.zip(spread.p99_weight) else { return vec![String::new(); 4] };
        [self.weight as f64, self.avg_weight, p50 as f64, p99 as f64].map(|weight| amount(weight, unit)).into()
    }

    /// Each level's share of the accesses, such as `L1 75% RAM 25%`.
    pub fn level_shares(&self) -> String {
        let shares = self.levels().map(|(level, share)| format!("{} {share:.0}%", level.level));
        shares.collect::<Vec<_>>().join(" ")
    }

    /// Lines for below an event's summary.
    pub fn describe(&self, unit: Option<&str>) -> String {
        let mut text = String::new();
        if let (Some(spread), [sum, average, p50, p99]) = (&self.spread, &self.cells(unit)[..])
            && spread.weighted != 0
        {
            let unit = unit.filter(|unit| *unit != "nanoseconds").map(|unit| format!(" {unit}")).unwrap_or_default();
            let (unit, count) = (hotspur_text::printable(&unit), counted(spread.weighted, "occurrence", "occurrences"));
            text += &format!("weight: {sum}{unit} in {count}, average {average}, p50 {p50}, p99 {p99}\n");
        }
        for (Level { level, accesses, weight, avg_weight }, share) in self.levels() {
            text += &format!("  {level}: {} ({share:.1}%)", counted(*accesses, "access", "accesses"));
            if *weight != 0 {
                text += &format!(", weight {}, average {}", amount(*weight as f64, unit), amount(*avg_weight, unit));
            }
            text.push('\n');
        }
        text
    }

    fn levels(&self) -> impl Iterator<Item = (&Level, f64)> {
        let levels = || self.spread.iter().flat_map(|spread| &spread.memory_levels);
        let all: f64 = levels().map(|level| level.accesses as f64).sum();
        levels().map(move |level| (level, 100.0 * level.accesses as f64 / all))
    }
}

impl Spread {
    fn new(weights: &Weights) -> Self {
        let levels = weights.by_level().map(|(level, part)| Level {
            level: level.name(),
            accesses: part.buckets().iter().fold(0, |count, bucket| count.saturating_add(bucket.count)),
            weight: part.sum(),
            avg_weight: part.average(),
        });
        let buckets = weights.histogram().into_iter();
        Self {
            weighted: weights.count(),
            p50_weight: weights.percentile(50),
            p99_weight: weights.percentile(99),
            weight_histogram: buckets
                .map(|it| HistogramBucket { from: it.from, count: it.count, weight: it.sum })
                .collect(),
            memory_levels: levels.collect(),
        }
    }
}

/// Waits span nine orders of magnitude, so each gets the unit that suits it.
fn amount(weight: f64, unit: Option<&str>) -> String {
    if unit != Some("nanoseconds") {
        return if weight.fract() == 0.0 { format!("{weight}") } else { format!("{weight:.1}") };
    }
    let scale = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")].into_iter().find(|(size, _)| weight.abs() >= *size);
    scale.map_or_else(|| format!("{weight:.0} ns"), |(size, name)| format!("{:.2} {name}", weight / size))
}
