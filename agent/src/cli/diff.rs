use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hotspur_analysis::{self as analysis, BlockDiff};
use hotspur_profile::Profile;
use hotspur_text::short_list;

use super::blocks::branches_of;
use super::input::Reading;
use super::rows::Rows;

/// Compare two profiles by function, or by basic block
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur diff old.pb.gz new.pb.gz
  hotspur diff main.pb.gz branch.pb.gz --fail-above 2
  hotspur diff old.pb.gz new.pb.gz --blocks")]
pub struct DiffCommand {
    /// The baseline
    old: PathBuf,
    /// The profile to compare with it
    new: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// Compare the average cycles of basic blocks, from branch records
    #[arg(long)]
    blocks: bool,
    /// Exit with 1 if a function's share grew beyond sampling noise, and by more than these percentage points
    #[arg(long, value_name = "POINTS", value_parser = points, conflicts_with = "blocks", allow_negative_numbers = true)]
    fail_above: Option<f64>,
    #[command(flatten)]
    rows: Rows,
}

fn points(text: &str) -> Result<f64, &'static str> {
    let points = text.strip_suffix('%').unwrap_or(text).parse().ok();
    points.filter(|points| (0.0..=100.0).contains(points)).ok_or("give a number from 0 to 100, such as 2.5")
}

impl DiffCommand {
    pub fn run(self) -> Result<()> {
        let old = self.reading.load(std::slice::from_ref(&self.old))?;
        let new = self.reading.load(std::slice::from_ref(&self.new))?;
        let (old_name, new_name) = (self.old.display().to_string(), self.new.display().to_string());
        if self.blocks {
            let (old, new) = (branches_of(&old, &old_name)?, branches_of(&new, &new_name)?);
            return self.rows.print(&BlockDiff::new(&old, &new, self.rows.limit()));
        }
        let mut diff = analysis::Diff::new(&old, &new).with_context(|| {
            let (old, new) = (sampled_events(&old), sampled_events(&new));
            format!("{old_name} has samples of {old}, and {new_name} of {new}; record the same event in both")
        })?;
        let regressions = self.fail_above.map(|points| diff.regressions(points)).unwrap_or_default();
        diff.limit(self.rows.limit());
        self.rows.print(&diff)?;
        let points = self.fail_above.unwrap_or_default();
        ensure!(regressions.is_empty(), "shares grew by more than {points} points:{}", short_list(regressions));
        Ok(())
    }
}

fn sampled_events(profile: &Profile) -> String {
    let sampled = profile.events.iter().filter(|samples| samples.totals().period > 0);
    let names: Vec<_> = sampled.map(|samples| samples.event.name.as_str()).collect();
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}
