use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hotspur_analysis::{FlameSvg, Folded, Optimiser};
use hotspur_profile::{EventProfile, Profile, pprof};

use super::input::Input;
use super::optimise;
use super::output::Output;

/// Merge profiles, or turn them into folded stacks, a flame graph or input for an optimiser
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur convert app.pb.gz -o flame.svg
  hotspur convert monday.pb.gz tuesday.pb.gz -o both.pb.gz
  hotspur convert app.pb.gz --to folded -o -
  hotspur convert app.pb.gz --to bolt --binary app -o app.bolt")]
pub struct ConvertCommand {
    #[command(flatten)]
    input: Input,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: svg for .svg; folded for .folded, .collapsed and .txt; none for .png, .html, .json and the like; otherwise pprof]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// The binary to optimise, by its name, path or build id [default: the one with the most branch records]
    #[arg(long)]
    binary: Option<String>,
    /// In folded stacks and flame graphs, measure by weight instead of by period
    #[arg(long)]
    by_weight: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    /// Gzipped pprof, with every event
    Pprof,
    /// One line for each stack of one event
    Folded,
    /// An interactive flame graph of one event
    Svg,
    /// Counts of one binary, for create_llvm_prof or create_gcov with --profiler=text
    Autofdo,
    /// Counts of one binary, for llvm-profgen --unsymbolized-profile --use-offset=false
    Llvm,
    /// Counts of one binary, for perf2bolt --pa
    Bolt,
}

impl Format {
    /// `None` if the name promises a format that is not written.
    fn of(path: &Path) -> Option<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("svg") => Some(Self::Svg),
            Some("folded" | "collapsed" | "txt") => Some(Self::Folded),
            Some("png" | "jpg" | "jpeg" | "gif" | "webp" | "pdf" | "html" | "htm" | "json" | "csv" | "svgz") => None,
            _ => Some(Self::Pprof),
        }
    }
}

impl ConvertCommand {
    pub fn run(self) -> Result<()> {
        let Some(format) = self.to.or_else(|| Format::of(&self.output)) else {
            let problem = "the output's extension is of a format that hotspur does not write; use .svg for a flame graph, \
                .folded for folded stacks or .pb.gz for pprof, or give --to svg, folded, pprof, autofdo, llvm or bolt\n";
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, problem).exit();
        };
        if self.binary.is_some() && !matches!(format, Format::Autofdo | Format::Llvm | Format::Bolt) {
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, "--binary needs --to autofdo, llvm or bolt\n")
                .exit();
        }
        let output = if format == Format::Pprof { Output::binary(&self.output) } else { Output::new(&self.output) }?;
        let mut profile = self.input.load()?;
        if self.by_weight && matches!(format, Format::Folded | Format::Svg) {
            profile.events.retain(|samples| samples.totals().weights.sum() > 0);
            ensure!(!profile.events.is_empty(), "the profile has no weights; record with -W, or the event off-cpu");
            profile.events.iter_mut().for_each(EventProfile::measure_by_weight);
        }
        let optimise = |format| optimise::write(&profile, format, self.binary.as_deref(), &output);
        match format {
            Format::Autofdo => optimise(Optimiser::AutoFdo),
            Format::Llvm => optimise(Optimiser::Llvm),
            Format::Bolt => optimise(Optimiser::Bolt),
            Format::Pprof => {
                let too_large =
                    |error| anyhow::anyhow!("the result could not be read back ({error}); merge fewer files");
                let file = pprof::readable_file(&profile).map_err(too_large)?;
                output.write(|out| out.write_all(&file))
            }
            Format::Folded => {
                let folded = fold_first_event(&profile)?;
                output.write(|out| folded.map_or(Ok(()), |folded| folded.write(out)))
            }
            Format::Svg => {
                let folded = fold_first_event(&profile)?;
                let folded =
                    folded.context("the profile has no samples to draw; record a busy process, or for longer")?;
                let svg = FlameSvg::new(folded)?;
                output.write(|out| svg.write(out))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_promises_another_format_than_is_written() {
        let of = |name| Format::of(Path::new(name));
        assert_eq!(["a.png", "a.HTML", "a.json", "a.pdf", "a.jpg"].map(of), [None; 5]);
        assert_eq!(["a.pb.gz", "-", "a.svg"].map(of), [Format::Pprof, Format::Pprof, Format::Svg].map(Some));
    }
}
