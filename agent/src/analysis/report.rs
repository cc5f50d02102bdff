//! The hottest functions, as JSON or as a table.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use bytesize::ByteSize;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::functions::{FunctionTotals, Instruction, by_function};
use crate::printable::printable;
use crate::profile::{EventProfile, Profile, Totals};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Sort {
    /// What the function used itself
    #[default]
    #[value(name = "self")]
    Own,
    /// What the function used with all that it called
    Total,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ReportOptions {
    pub sort: Sort,
    /// The most rows for each event.
    pub limit: Option<usize>,
    pub instructions: bool,
}

/// Serializes as the JSON report, and displays as the table.
#[derive(Serialize)]
pub struct Report<'a> {
    events: Vec<EventReport<'a>>,
}

#[derive(Serialize)]
struct EventReport<'a> {
    name: &'a str,
    unit: &'a str,
    samples: i64,
    period: i64,
    weight: i64,
    truncated: i64,
    lost: &'a BTreeMap<String, u64>,
    rows: Vec<Row<'a>>,
    #[serde(skip)]
    rows_left_out: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    function: Cow<'a, str>,
    binary: &'a str,
    samples: i64,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    weight: i64,
    avg_weight: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Vec<InstructionRow<'a>>>,
}

#[derive(Serialize)]
struct InstructionRow<'a> {
    offset: u64,
    file: Option<&'a str>,
    line: Option<u32>,
    samples: i64,
    #[serde(rename = "self")]
    own: i64,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Profile, options: ReportOptions) -> Self {
        let sampled = profile.events.iter().filter(|samples| !samples.stacks.is_empty() || samples.lost_samples() > 0);
        Self { events: sampled.map(|samples| EventReport::new(samples, options)).collect() }
    }
}

impl<'a> EventReport<'a> {
    fn new(samples: &'a EventProfile, options: ReportOptions) -> Self {
        let mut functions = by_function(samples);
        let rank = |function: &FunctionTotals| match options.sort {
            Sort::Own => Reverse((function.own.period, function.cumulative.period)),
            Sort::Total => Reverse((function.cumulative.period, function.own.period)),
        };
        functions.sort_unstable_by(|a, b| (rank(a), &a.name, a.binary).cmp(&(rank(b), &b.name, b.binary)));
        let shown = options.limit.unwrap_or(usize::MAX);
        let Totals { samples: count, period } = samples.totals();
        Self {
            name: &samples.event.name,
            unit: &samples.event.unit,
            samples: count,
            period,
            weight: 0,
            truncated: samples.truncated_samples(),
            lost: &samples.lost,
            rows_left_out: functions.len().saturating_sub(shown),
            rows: functions.into_iter().take(shown).map(|function| Row::new(function, options)).collect(),
        }
    }

    fn amount(&self, period: i64) -> String {
        match (self.unit, u64::try_from(period)) {
            ("nanoseconds", _) => format!("{:.3} s", period as f64 / 1e9),
            ("bytes", Ok(bytes)) => ByteSize(bytes).to_string(),
            _ => period.to_string(),
        }
    }

    fn share(&self, period: i64) -> String {
        percent(period as f64, self.period as f64)
    }

    fn write_summary(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let samples = self.samples as f64;
        let lost: f64 = self.lost.values().fold(0.0, |sum, &count| sum + count as f64);
        write!(out, "{}: {} in {} samples", printable(self.name), self.amount(self.period), self.samples)?;
        write!(out, ", {} with whole stacks", percent(samples - self.truncated as f64, samples))?;
        write!(out, ", {} lost", percent(lost, samples + lost))?;
        self.lost.iter().try_for_each(|(reason, count)| write!(out, " ({}: {count})", printable(reason)))?;
        writeln!(out)
    }

    /// The heading, then each function with its instructions below it.
    fn cells(&self) -> Vec<[String; 7]> {
        let mut lines = vec![["SELF%", "SELF", "TOTAL%", "TOTAL", "SAMPLES", "BINARY", "FUNCTION"].map(String::from)];
        for row in &self.rows {
            let [own, total] = [row.own, row.total].map(|period| (self.share(period), self.amount(period)));
            let (binary, function) = (printable(row.binary), printable(&row.function));
            lines.push([own.0, own.1, total.0, total.1, row.samples.to_string(), binary, function]);
            for InstructionRow { offset, file, line, samples, own } in row.instructions.iter().flatten() {
                let source = file.zip(*line).map(|(file, line)| format!(" {}:{line}", printable(file)));
                let place = format!("  {offset:#x}{}", source.unwrap_or_default());
                let blank = String::new;
                lines.push([
                    self.share(*own),
                    self.amount(*own),
                    blank(),
                    blank(),
                    samples.to_string(),
                    blank(),
                    place,
                ]);
            }
        }
        lines
    }
}

impl<'a> Row<'a> {
    fn new(function: FunctionTotals<'a>, options: ReportOptions) -> Self {
        let instructions = options.instructions.then(|| {
            let mut rows: Vec<_> = function.instructions.values().map(InstructionRow::new).collect();
            rows.sort_unstable_by_key(|row| row.offset);
            rows
        });
        Self {
            function: function.name,
            binary: function.binary,
            samples: function.own.samples,
            own: function.own.period,
            total: function.cumulative.period,
            weight: 0,
            avg_weight: 0.0,
            instructions,
        }
    }
}

impl<'a> InstructionRow<'a> {
    fn new(&Instruction { location, totals }: &Instruction<'a>) -> Self {
        let source = location.lines().first();
        Self {
            offset: location.offset(),
            file: source.map(|source| source.function.file.as_str()).filter(|file| !file.is_empty()),
            line: source.map(|source| source.line).filter(|&line| line != 0),
            samples: totals.samples,
            own: totals.period,
        }
    }
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole == 0.0 { 0.0 } else { 100.0 * part / whole })
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        /// A longer name pushes only its own row out of line.
        const WIDEST_COLUMN: usize = 40;

        if self.events.is_empty() {
            return writeln!(out, "No samples.");
        }
        for (index, event) in self.events.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            event.write_summary(out)?;
            writeln!(out)?;
            let lines = event.cells();
            let widest = |column: usize| lines.iter().map(|cells| cells[column].width()).max().unwrap_or(0);
            let widths: [usize; 6] = std::array::from_fn(|column| widest(column).min(WIDEST_COLUMN));
            for [numbers @ .., binary, function] in &lines {
                numbers.iter().zip(widths).try_for_each(|(number, width)| write!(out, "{number:>width$}  "))?;
                let padding = widths[numbers.len()].saturating_sub(binary.width());
                writeln!(out, "{binary}{:padding$}  {function}", "")?;
            }
            if event.rows_left_out > 0 {
                writeln!(out, "and {} more; --limit 0 shows all", event.rows_left_out)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::profile::examples::{PERIOD, profile};

    /// Each row's function, self samples and total samples.
    fn rows(stacks: &[(&str, i64)], sort: Sort) -> Vec<String> {
        let profile = profile(stacks);
        let report = Report::new(&profile, ReportOptions { sort, ..ReportOptions::default() });
        let row = |row: &Row| format!("{} {} {}", row.function, row.own / PERIOD, row.total / PERIOD);
        report.events[0].rows.iter().map(row).collect()
    }

    #[test]
    fn a_recursive_function_counts_once_for_each_sample() {
        let stacks = [("main a@1 b a@2 b a@3", 3), ("main a@1 b", 1)];
        assert_eq!(rows(&stacks, Sort::Own), ["a 3 4", "b 1 4", "main 0 4"]);
    }

    #[test]
    fn self_goes_to_the_innermost_inlined_function() {
        let stacks = [("main outer>inner", 3), ("main @16", 2)];
        assert_eq!(rows(&stacks, Sort::Total), ["main 0 5", "inner 3 3", "outer 0 3", "app+0x10 2 2"]);
    }

    #[test]
    fn json_has_instructions_only_on_request() {
        let profile = profile(&[("a@8", 1), ("main a@8", 2), ("main a@4", 1)]);
        let first_row = |instructions| {
            let report = Report::new(&profile, ReportOptions { instructions, ..ReportOptions::default() });
            json!(report)["events"][0]["rows"][0].clone()
        };
        let plain = json!({"function": "a", "binary": "app", "samples": 4, "self": 4 * PERIOD, "total": 4 * PERIOD,
            "weight": 0, "avg_weight": 0.0});
        assert_eq!(first_row(false), plain);
        let instruction = |offset, samples| json!({"offset": offset, "file": null, "line": null, "samples": samples, "self": samples * PERIOD});
        assert_eq!(first_row(true)["instructions"], json!([instruction(4, 1), instruction(8, 3)]));
    }

    #[test]
    fn the_table_is_aligned_and_names_stay_text() {
        let mut profile = profile(&[("main \x1b[2Jwipe@16", 1500), ("[truncated] b@32", 500)]);
        profile.events[0].add_lost("ring_full", 500);
        let options = ReportOptions { limit: Some(2), instructions: true, sort: Sort::Own };
        let expected = "\
cpu: 2.000 s in 2000 samples, 75.0% with whole stacks, 20.0% lost (ring_full: 500)

SELF%     SELF  TOTAL%    TOTAL  SAMPLES  BINARY  FUNCTION
75.0%  1.500 s   75.0%  1.500 s     1500  app     \\u{1b}[2Jwipe
75.0%  1.500 s                      1500            0x10
25.0%  0.500 s   25.0%  0.500 s      500  app     b
25.0%  0.500 s                       500            0x20
and 2 more; --limit 0 shows all
";
        assert_eq!(Report::new(&profile, options).to_string(), expected);
    }
}
