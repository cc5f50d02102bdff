use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::output::Output;
use super::sampling::{Interruptions, Sampling, block_on};
use super::subject::Subject;
use crate::capture::{BranchFilter, EventName};
use crate::config::{Debuginfod, Frequency, Period, Pid, Size, Span, StackCopy, Text, UnwindTables, Url};
use crate::export::set_period;
use crate::pipeline::Live;
use crate::profile::{Budget, Profile, SERVICE_LABEL, pprof};
use crate::settings::{EventSpec, Rate, Recursion, Settings, Targets, UnwindMode, UnwindSettings};

/// Leaves a profile well within what a reader accepts.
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
pub struct Record {
    /// The profile to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Processes with their threads and descendants, until these processes have exited
    #[arg(short, long, group = "target", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// A cgroup with those below it; may be repeated
    #[arg(long, group = "target", value_name = "DIR")]
    cgroup: Vec<PathBuf>,
    /// Every process that hotspur can see
    #[arg(short, long, group = "target")]
    all: bool,
    /// A command to run, with its threads and descendants
    #[arg(group = "target", last = true)]
    command: Vec<OsString>,
    /// Stop after this long, such as 30s or 5m [default: at the target's end, or Ctrl-C]
    #[arg(short, long)]
    duration: Option<Span<1, { 7 * 86_400_000 }>>,
    /// What to sample; may be repeated: cpu, off-cpu, page-faults, context-switches, a hardware event such as
    /// cycles or mem-loads, rNNNN, or pmu/terms/ [default: cpu, or cycles with branch records]
    #[arg(short, long, value_parser = parse_events)]
    event: Vec<EventList>,
    /// Collect what each sample cost, such as a load's latency, and where its data came from
    #[arg(short = 'W', long)]
    weights: bool,
    /// Collect branch records; the same as -j any
    #[arg(short, long)]
    branches: bool,
    /// Collect the branch records that pass a filter, such as any_call,u or stack
    #[arg(short = 'j', long, value_name = "FILTER", conflicts_with = "branches")]
    branch_filter: Option<BranchFilter>,
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "997")]
    frequency: Frequency,
    /// Occurrences between samples, instead of a frequency; nanoseconds for cpu and off-cpu
    #[arg(short = 'c', long, conflicts_with = "frequency")]
    period: Option<Period>,
    /// What to store of recursive calls
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    recursion: Recursion,
    /// Where to unwind stacks
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    unwind: UnwindMode,
    /// How much stack to copy for unwinding in user space
    #[arg(long, value_name = "SIZE", default_value_t = Size(UnwindSettings::default().stack_copy))]
    stack_copy: StackCopy,
    /// Memory for unwind tables
    #[arg(long, value_name = "SIZE", default_value_t = Size(UnwindSettings::default().table_budget))]
    unwind_tables: UnwindTables,
    /// A server to fetch debug files from; may be repeated
    #[arg(long, value_name = "URL")]
    debuginfod: Vec<Url>,
    /// Where to keep fetched debug files
    #[arg(long, value_name = "DIR", default_value = Debuginfod::DEFAULT_CACHE)]
    debuginfod_cache: Text,
}

type EventList = Box<[EventName]>;

/// As in perf, commas part events, but not between the slashes of a PMU's terms.
fn parse_events(list: &str) -> Result<EventList, String> {
    let mut in_terms = false;
    let parts = |character| {
        in_terms ^= character == '/';
        character == ',' && !in_terms
    };
    list.split(parts).map(str::parse).collect()
}

impl Record {
    pub fn run(self) -> Result<()> {
        let output = Output::binary(&self.output)?;
        block_on(self.record(output))
    }

    async fn record(self, output: Output) -> Result<()> {
        let mut interruptions = Interruptions::catch()?;
        let settings = self.settings();
        let pids = settings.targets.pids.clone();
        let recursion = self.recursion;
        let sampling = Sampling::start(settings, move |live| collect(live, recursion)).await?;
        let mut subject = match self.command.split_first() {
            Some((program, arguments)) => Subject::spawn(program, arguments, matches!(output, Output::Stdout))?,
            None => {
                tracing::info!("recording; Ctrl-C stops");
                Subject::watch(&pids)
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
        let written = sampling.until(end).await.and_then(|profile| {
            output.write(|out| pprof::write(&profile, out))?;
            self.summarize(&profile);
            Ok(())
        });
        written.and(subject.finish().await)
    }

    fn events(&self) -> Vec<EventSpec> {
        let rate = self.period.map_or(Rate::Frequency(self.frequency.0), |period| Rate::Period(period.0));
        let filter = self.branch_filter.or(self.branches.then(BranchFilter::any));
        let (mut names, mut seen) = (self.event.concat(), BTreeSet::new());
        names.retain(|name| seen.insert(name.label()));
        if names.is_empty() {
            names.push(if filter.is_some() { EventName::cycles() } else { EventName::cpu() });
        }
        // Branch records go with the events that can have them. If none can, asking gets the reason.
        let has_hardware = names.iter().any(EventName::is_hardware);
        let spec = |name: EventName| {
            let branches = filter.filter(|_| name.is_hardware() || !has_hardware);
            EventSpec { name, rate, weights: self.weights, branches }
        };
        names.into_iter().map(spec).collect()
    }

    fn settings(&self) -> Settings {
        let (urls, cache_directory) = (self.debuginfod.clone(), self.debuginfod_cache.clone());
        Settings {
            targets: Targets {
                pids: self.pid.iter().map(|pid| pid.0 as u32).collect(),
                cgroups: self.cgroup.clone(),
                own_children: !self.command.is_empty(),
            },
            events: self.events(),
            recursion: self.recursion,
            unwind: UnwindSettings {
                mode: self.unwind,
                stack_copy: self.stack_copy.0,
                table_budget: self.unwind_tables.0,
            },
            ring_size: None,
            debuginfod: Debuginfod { urls, cache_directory, ..Debuginfod::default() }.settings(),
            tolerates_lacks: false,
        }
    }

    fn summarize(&self, profile: &Profile) {
        let mut summary = format!("Wrote {:.1} s to {}\n", profile.duration.as_secs_f64(), self.output.display());
        for samples in &profile.events {
            let (name, count) = (&samples.event.name, samples.totals().samples);
            let (truncated, lost) = (samples.truncated_samples(), samples.lost_samples());
            summary += &format!("  {name}: {count} samples, {truncated} with truncated stacks, {lost} lost");
            summary.extend(samples.lost.iter().map(|(reason, count)| format!(" ({reason}: {count})")));
            summary += if count == 0 { "; the target was idle, or ended too soon\n" } else { "\n" };
        }
        _ = io::stderr().write_all(summary.as_bytes());
    }
}

fn collect(live: Live, recursion: Recursion) -> Profile {
    let mut profile = Profile::of_events(live.events());
    let (started, mut until) = (live.started(), live.started());
    let (mut budget, mut overflowed) = (BUDGET, 0);
    // Two are enough to know that no single one names the profile.
    let mut services = Vec::new();
    for batch in live {
        for (_, sample) in &batch.samples {
            overflowed += u64::from(!budget.add(&mut profile, sample));
            if services.len() < 2 && !services.contains(&sample.service) {
                services.push(sample.service.clone());
            }
        }
        batch.losses.iter().for_each(|loss| profile.event_mut(&loss.event).add_lost(loss.reason, loss.count));
        batch.late_names.iter().for_each(|names| names.apply(&mut profile, recursion == Recursion::Collapse));
        until = batch.until;
    }
    if overflowed > 0 {
        tracing::warn!("{overflowed} samples are under [overflow]: too many distinct stacks; lower -F or -d");
    }
    if let [only] = &*services {
        profile.labels.insert(SERVICE_LABEL.into(), only.to_string());
    }
    set_period(&mut profile, started, until);
    profile
}
