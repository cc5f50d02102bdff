//! `hotspur run`, in a pid namespace that it shares with its workload.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::cost::mebibytes;
use crate::harness::{Agent, Bpf, HOTSPUR, PidNamespace, Process, Program, endless_builds};
use crate::host_stream::HostStream;
use crate::table::{CostTarget, ResultTable, judge};
use crate::workload::ServiceKind;
use crate::{BenchOptions, clocks};

const SCRAPE_EVERY: Duration = Duration::from_secs(15);
const ROW: &str = "hotspur run";
pub const CPU: &str = "CPU, % of a core";
pub const MEMORY: &str = "Peak memory, MiB";
const READY: &str = "Ready after, s";

/// With its defaults, on one busy sqlite3.
pub fn steady_state(options: &BenchOptions) {
    let table = with_defaults("The agent at 19 Hz", &[ServiceKind::Sqlite], options);
    for (column, limit) in [(CPU, 0.1), (MEMORY, 48.0), (READY, 1.0)] {
        judge(column, table.median(ROW, column), CostTarget::AtMost(limit));
    }
}

pub fn on_a_mixed_node(options: &BenchOptions) {
    with_defaults("The agent on sqlite3, Go, Python, Java and Node.js, at 19 Hz", &ServiceKind::ALL, options);
}

fn with_defaults(title: &str, kinds: &[ServiceKind], options: &BenchOptions) -> ResultTable {
    let mut table = ResultTable::new(title);
    for build in options.turns() {
        let namespace = PidNamespace::new();
        let _services = Vec::from_iter(kinds.iter().map(|kind| kind.start_with(|it| namespace.command(it))));
        table.add(&build.row("run"), &measure(namespace.command(build.path), "", 2 * options.duration));
    }
    table.print();
    table
}

/// With as many samples a second as 128 busy CPUs give, from a new rustc after another on each CPU.
pub fn at_a_large_hosts_rate(options: &BenchOptions) {
    let cpus = thread::available_parallelism().unwrap().get();
    let events = format!("events: [{{name: cpu, frequency: {}}}]", HostStream::SAMPLES_PER_SECOND / cpus as u64);
    let mut table = ResultTable::new("The agent at the rate of 128 CPUs");
    let limits = |build| ["", "memory_limit: 64MiB"].map(|limit| (build, limit));
    for (build, limit) in options.turns().flat_map(limits) {
        let (namespace, folder) = (PidNamespace::new(), TempDir::new().unwrap());
        let compile = |cpu: usize| {
            let mut builds = endless_builds(namespace.command("sh"), &folder.path().join(cpu.to_string()));
            builds.send_line("go");
            builds
        };
        let _builds: Vec<_> = (0..cpus).map(compile).collect();
        let figures = measure(namespace.command(build.path), &format!("{events}\n{limit}"), options.duration);
        table.add(build.row(&format!("run {limit}")).trim(), &figures);
    }
    table.print();
}

/// On what costs it most, with and without `cpu_limit`.
pub fn under_a_cpu_limit(options: &BenchOptions) {
    let mut table = ResultTable::new("The agent at 997 Hz under a CPU limit");
    let new_processes = "while :; do seq 500000 | sort | tail -n 1; done";
    let deep_stacks = format!("exec {:?}", Program::new("long_chain.c").build());
    for (workload, script) in
        (0..options.rounds).flat_map(|_| [("Deep stacks", &*deep_stacks), ("New processes", new_processes)])
    {
        for limit in ["", "cpu_limit: 1%"] {
            let namespace = PidNamespace::new();
            let _workload = Process::spawn(namespace.command("sh").args(["-c", script]));
            let figures = measure(namespace.command(HOTSPUR), &format!("{}\n{limit}", Agent::FAST), options.duration);
            table.add(format!("{workload} {limit}").trim(), &figures);
        }
    }
    table.print();
}

fn measure(hotspur: Command, configuration: &str, duration: Duration) -> Vec<(&'static str, f64)> {
    let started = Instant::now();
    let agent = Agent::start_with(hotspur, configuration);
    [vec![(READY, started.elapsed().as_secs_f64())], measure_running(&agent, started, duration)].concat()
}

pub fn measure_running(agent: &Agent, started: Instant, duration: Duration) -> Vec<(&'static str, f64)> {
    let pid = agent.process.innermost_pid();

    let scrape = |times| {
        for _ in 0..times {
            agent.metrics();
            thread::sleep(SCRAPE_EVERY);
        }
    };
    scrape(1);
    let (cpu_before, bpf_before, start) = (clocks::process(pid), Bpf::of(pid), Instant::now());
    scrape(duration.div_duration_f64(SCRAPE_EVERY).ceil() as u32);
    let (cpu, bpf, seconds) = (clocks::process(pid) - cpu_before, Bpf::of(pid), start.elapsed().as_secs_f64());
    let metrics = agent.metrics();
    let count = |name: &str, labels: &[_]| metrics.sum(&format!("hotspur_samples_{name}"), labels);
    let (samples, spoiled) = (count("total", &[]), count("lost_total", &[]) + count("overflowed_total", &[]));

    let status = procfs::process::Process::new(pid as i32).unwrap().status().unwrap();
    let with_maps = |kibibytes: Option<u64>| mebibytes(bpf.with_maps(1024 * kibibytes.unwrap()));
    let in_bpf = bpf.seconds - bpf_before.seconds;
    vec![
        (CPU, 100.0 * (cpu + in_bpf) / seconds),
        ("Of that in BPF", 100.0 * in_bpf / seconds),
        (MEMORY, with_maps(status.vmhwm)),
        ("Memory at the end", with_maps(status.vmrss)),
        ("Of that in BPF maps", mebibytes(bpf.map_bytes)),
        ("Samples a second", samples / started.elapsed().as_secs_f64()),
        ("Whole stacks, %", 100.0 * count("total", &[("stack", "whole")]) / samples),
        ("Lost or overflowed", spoiled),
    ]
}
