//! What hotspur costs, beside perf. `docs/performance.md` has the method and the figures.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot measure should stop")]

mod agent;
mod clocks;
mod cost;
mod files;
#[path = "../e2e/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is shared with the end-to-end tests")]
mod harness;
mod history;
mod host_stream;
mod interpreters;
mod jvm;
mod sampling;
mod soak;
mod table;
mod throughput;
mod waits;
mod workload;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;

/// Measures hotspur's cost beside perf's, and prints the medians of alternating runs. Keep the machine quiet.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct BenchOptions {
    /// [default: all but soak]
    parts: Vec<Part>,
    /// Runs of each contender
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The length of a recording; the steady state is measured for twice as long, and the soak and the JVM's warm-up last 20 times as long
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Another build of hotspur, which takes turns with this one in `record`, `waits`, `agent`, `mixed` and `busy`
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::fs::canonicalize(path))]
    against: Option<PathBuf>,
}

#[derive(Clone, Copy)]
struct HotspurBuild<'a> {
    name: &'static str,
    path: &'a Path,
}

impl HotspurBuild<'_> {
    fn row(&self, what: &str) -> String {
        format!("{} {what}", self.name)
    }
}

impl BenchOptions {
    fn builds(&self) -> impl Iterator<Item = HotspurBuild<'_>> {
        let other = self.against.as_deref().map(|path| HotspurBuild { name: "other", path });
        [HotspurBuild { name: "hotspur", path: harness::HOTSPUR.as_ref() }].into_iter().chain(other)
    }

    /// Each build, in each round.
    fn turns(&self) -> impl Iterator<Item = HotspurBuild<'_>> {
        (0..self.rounds).flat_map(|_| self.builds())
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// `hotspur record` and `perf record` on sqlite3
    Record,
    /// BPF time for each frame of a deep stack
    Deep,
    /// What `off-cpu` adds to a context switch
    Waits,
    /// BPF time for a Python stack, and the agent's memory on 100 Python processes
    Interpreters,
    /// The agent's CPU and memory on a JVM with 50,000 compiled methods
    Jvm,
    /// `hotspur run` in its steady state
    Agent,
    /// `hotspur run` with the samples a second of 128 CPUs
    Busy,
    /// `hotspur run` on services in five languages
    Mixed,
    /// `hotspur run` under `cpu_limit`, on deep stacks and on new processes
    Limit,
    /// What the targets lose, beside perf, py-spy and async-profiler
    Throughput,
    /// `report` and `blocks` on large recordings, beside `perf report`
    Files,
    /// A large host's samples, and ten times the processes, stacks and samples
    Scale,
    /// A day of stored profiles, with and without roll-ups
    History,
    /// The agent's memory and descriptors while processes and binaries come and go
    Soak,
}

fn main() {
    let options = BenchOptions::parse();
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime).expect("timing BPF programs takes root");
    let usual = [
        Part::Record,
        Part::Deep,
        Part::Waits,
        Part::Interpreters,
        Part::Jvm,
        Part::Agent,
        Part::Busy,
        Part::Mixed,
        Part::Limit,
        Part::Throughput,
        Part::Files,
        Part::Scale,
        Part::History,
    ];
    for part in if options.parts.is_empty() { &usual } else { &options.parts[..] } {
        match part {
            Part::Record => sampling::record(&options),
            Part::Deep => sampling::deep(&options),
            Part::Waits => waits::between_two_threads(&options),
            Part::Interpreters => interpreters::run(&options),
            Part::Jvm => jvm::steady_state(&options),
            Part::Agent => agent::steady_state(&options),
            Part::Busy => agent::at_a_large_hosts_rate(&options),
            Part::Mixed => agent::on_a_mixed_node(&options),
            Part::Limit => agent::under_a_cpu_limit(&options),
            Part::Throughput => throughput::beside_other_profilers(&options),
            Part::Files => files::beside_perf_report(&options),
            Part::Scale => files::scale(&options),
            Part::History => history::a_day(&options),
            Part::Soak => soak::run(&options),
        }
    }
}
