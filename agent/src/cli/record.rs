use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use hotspur_analysis::CostMeasure;
use hotspur_capture::{BranchFilter, Live, Targets};
use hotspur_memory::MemoryBudget;
use hotspur_pipeline::{Allowance, Recursion};
use hotspur_profile::{Budget, Profile, SERVICE_LABEL, pprof};
use hotspur_text::counted;

use super::convert::promises_another_format_than_pprof;
use super::jit_hint::jit_hints;
use super::output::Output;
use super::resources::memory_budget;
use super::sampling::{Interruptions, Sampling, block_on};
use super::sampling_flags::{SamplingFlags, TargetFlags};
use super::subject::ProfiledSubject;
use super::truncations::TruncationTally;
use crate::config::TimeSpan;
use crate::export::{add_late_names, set_period};

/// Keeps a recording well within the limits of `pprof::read`, so that it can be opened again.
const BUDGET: Budget = Budget { stacks: 500_000, frames: 16_000_000, branches: 300_000 };

/// Profile a command, running processes, cgroups or the whole machine
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
#[command(override_usage = "hotspur record [OPTIONS] -o <FILE> <-p <PID>|--cgroup <DIR>|-a|-- <COMMAND>...>")]
#[command(after_help = "Examples:
  hotspur record -o build.pb.gz -- make -j8
  hotspur record -p 1234 -d 30s -o app.pb.gz
  hotspur record -e cpu,off-cpu -p 1234 -d 30s -o waits.pb.gz
  hotspur record -b -o branches.pb.gz -- ./server
  hotspur record -a -F 99 -d 1m -o host.pb.gz")]
pub struct RecordCommand {
    /// The profile to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    targets: TargetFlags,
    /// A command to run, with its threads and descendants
    #[arg(group = "target", last = true)]
    command: Vec<OsString>,
    /// Stop after this long, such as 30s or 5m [default: at the target's end, or Ctrl-C]
    #[arg(short, long)]
    duration: Option<TimeSpan<1, { 7 * 86_400_000 }>>,
    /// Exit with the command's own status, or with 128 and the number of the signal that ended it
    #[arg(long, requires = "command", conflicts_with_all = ["pid", "cgroup", "all"])]
    exit_status: bool,
    /// Collect branch records, of cycles unless -e names another event; the same as -j any
    #[arg(short, long)]
    branches: bool,
    /// Collect the branch records that pass a filter, such as any_call,u or stack
    #[arg(short = 'j', long, value_name = "FILTER", conflicts_with = "branches")]
    branch_filter: Option<BranchFilter>,
    #[command(flatten)]
    sampling: SamplingFlags,
}

impl RecordCommand {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        let output = Output::binary(&self.output)?;
        if promises_another_format_than_pprof(&self.output) {
            tracing::warn!("a recording is pprof, whatever its name; `hotspur convert` writes other formats");
        }
        block_on(self.record(output))
    }

    async fn record(self, output: Output) -> Result<u8> {
        let mut interruptions = Interruptions::catch()?;
        // `block_on` keeps this function on one thread, so this is the thread that starts the command.
        let children_of_thread = (!self.command.is_empty()).then(|| rustix::thread::gettid().as_raw_pid() as u32);
        let targets = Targets { children_of_thread, ..self.targets.targets() };
        let settings = self.sampling.settings(targets, self.branch_filter.or(self.branches.then(BranchFilter::any)));
        let pids = settings.targets.pids.clone();
        let recursion = settings.recursion;
        let memory = memory_budget();
        let sampling =
            Sampling::start(settings, &memory.clone(), move |live| collect(live, recursion, &memory)).await?;
        let mut subject = match self.command.split_first() {
            Some((program, arguments)) => ProfiledSubject::spawn(
                program,
                arguments,
                matches!(output, Output::Stdout),
                sampling.given_descriptors,
            )?,
            None => {
                tracing::info!("recording; Ctrl-C stops");
                ProfiledSubject::watch(&pids)
            }
        };

        let deadline = tokio::time::sleep(self.duration.map_or(std::time::Duration::MAX, |span| span.0));
        let end = async {
            tokio::select! {
                // Ctrl-C also reaches the command, whose death is then no failure.
                biased;
                () = interruptions.next() => {}
                () = deadline => {}
                () = subject.ended() => {}
            }
        };
        let written = sampling.until(end).await.and_then(|(mut profile, truncations)| {
            if subject.has_ended_by_itself() {
                let (key, value) = CostMeasure::WHOLE_COMMAND;
                profile.labels.insert(key.into(), value.into());
            }
            output.write(|out| pprof::write(&profile, out))?;
            self.summarize(&profile, &truncations);
            Ok(())
        });
        written.and(subject.finish(self.exit_status).await)
    }

    fn summarize(&self, profile: &Profile, truncations: &TruncationTally) {
        let mut summary = format!("Wrote {:.1} s to {}\n", profile.duration.as_secs_f64(), self.output.display());
        for samples in &profile.events {
            let (name, count) = (&samples.event.name, samples.totals().samples);
            let (truncated, lost) = (samples.truncated_samples(), samples.lost_samples());
            let taken = counted(count, "sample", "samples");
            summary += &format!("  {name}: {taken}, {truncated} with truncated stacks, {lost} lost");
            summary.extend(samples.lost.iter().map(|(reason, count)| format!(" ({reason}: {count})")));
            summary += if count == 0 { "; the target was idle, or ended too soon\n" } else { "\n" };
            summary += &truncations.describe(name);
        }
        summary.extend(BTreeSet::from_iter(profile.events.iter().flat_map(jit_hints)));
        _ = io::stderr().write_all(summary.as_bytes());
    }
}

fn collect(live: Live, recursion: Recursion, memory: &MemoryBudget) -> (Profile, TruncationTally) {
    let mut profile = Profile::of_events(live.events());
    let (started, mut until) = (live.started(), live.started());
    let (mut allowance, mut overflowed) = (Allowance::new(BUDGET, memory.heap_limit() / 4, memory), 0);
    // The profile gets a service label only if all samples have the same one, so two services are enough to note.
    let mut services = Vec::new();
    let mut truncations = TruncationTally::default();
    for batch in live {
        batch.truncations.iter().for_each(|truncation| truncations.add(truncation));
        for (_, sample) in &batch.samples {
            overflowed += u64::from(!allowance.add(&mut profile, sample));
            if services.len() < 2 && !services.contains(&sample.service) {
                services.push(sample.service.clone());
            }
        }
        batch.losses.iter().for_each(|loss| profile.event_mut(&loss.event).add_lost(loss.reason, loss.count));
        add_late_names(&batch, [&mut profile], recursion);
        until = batch.until;
    }
    if overflowed > 0 {
        tracing::warn!(
            "{} under [overflow]: too many distinct stacks; lower -F or -d, or raise --memory-limit",
            counted(overflowed, "sample is", "samples are")
        );
    }
    if let [only] = &*services {
        profile.labels.insert(SERVICE_LABEL.into(), only.to_string());
    }
    set_period(&mut profile, started, until);
    (profile, truncations)
}
