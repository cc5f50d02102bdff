use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::input::Input;
use super::output::Output;
use crate::analysis::Folded;
use crate::profile::{EventProfile, Profile, pprof};

/// Merge profiles, or turn them into folded stacks or a flame graph
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur convert app.pb.gz -o flame.svg
  hotspur convert monday.pb.gz tuesday.pb.gz -o both.pb.gz
  hotspur convert app.pb.gz --to folded -o -")]
pub struct Convert {
    #[command(flatten)]
    input: Input,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: svg for .svg; folded for .folded, .collapsed and .txt; otherwise pprof]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// In folded stacks and flame graphs, measure by weight instead of by period
    #[arg(long)]
    by_weight: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Gzipped pprof, with every event
    Pprof,
    /// One line for each stack of one event
    Folded,
    /// An interactive flame graph of one event
    Svg,
}

impl Format {
    fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("svg") => Self::Svg,
            Some("folded" | "collapsed" | "txt") => Self::Folded,
            _ => Self::Pprof,
        }
    }
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let format = self.to.unwrap_or_else(|| Format::of(&self.output));
        let output = if format == Format::Pprof { Output::binary(&self.output) } else { Output::new(&self.output) }?;
        let mut profile = self.input.load()?;
        if self.by_weight && matches!(format, Format::Folded | Format::Svg) {
            profile.events.retain(|samples| samples.totals().weights.sum() > 0);
            ensure!(!profile.events.is_empty(), "the profile has no weights; record with -W, or the event off-cpu");
            profile.events.iter_mut().for_each(EventProfile::measure_by_weight);
        }
        match format {
            Format::Pprof => output.write(|out| pprof::write(&profile, out)),
            Format::Folded => {
                let folded = fold_first_event(&profile)?;
                output.write(|out| folded.map_or(Ok(()), |folded| folded.write(out)))
            }
            Format::Svg => {
                let folded = fold_first_event(&profile)?;
                let folded =
                    folded.context("the profile has no samples to draw; record a busy process, or for longer")?;
                output.write(|out| folded.write_flame_graph(out))
            }
        }
    }
}

/// Passes over events without samples.
fn fold_first_event(profile: &Profile) -> Result<Option<Folded<'_>>> {
    for samples in &profile.events {
        let folded = Folded::new(samples)?;
        if !folded.is_empty() {
            if profile.events.len() > 1 {
                tracing::info!("converting the event {:?}; --event chooses another", samples.event.name);
            }
            return Ok(Some(folded));
        }
    }
    Ok(None)
}
