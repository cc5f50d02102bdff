//! What Python's frames cost, on Debian's build.

use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::BenchOptions;
use crate::cost::mebibytes;
use crate::harness::{Agent, Bpf, DecodedProfile, DecodedStack, HOTSPUR, PidNamespace, Process, Program};
use crate::table::{CostTarget, ResultTable, judge};

const PYTHON: &str = "/usr/bin/python3";
const NAMED: &str = "With Python's names, %";

pub fn run(options: &BenchOptions) {
    beside_native_frames(options);
    many_processes(options);
}

/// A figure means nothing unless Python's frames were walked.
fn named(profile: &DecodedProfile, function: &str) -> (&'static str, f64) {
    (NAMED, 100.0 * profile.share(|stack: &DecodedStack| stack.has(&["<module>", function])))
}

/// The machine's speed drifts by more than the ratio's margin, so the two stacks take turns in short slices.
fn beside_native_frames(options: &BenchOptions) {
    const SLICES: u32 = 25;
    const ROW: &str = "BPF, µs a sample";
    const RATIO: &str = "Python over native";
    let mut table = ResultTable::new("Stacks of 30 different functions, at 997 Hz");
    for _ in 0..options.rounds {
        // `_start`, two in libc, `main` and `bottom` are the other five.
        let native = Process::spawn(&mut Program::new("long_chain.c").flags(&[r#"-DLINKS="25""#]).command());
        let native = PausedRecording::of(native);
        let mut python =
            Process::spawn(Command::new(PYTHON).arg(Program::source("interpreted/python/chain.py")).arg("30"));
        python.wait_for_line("ready");
        let python = PausedRecording::of(python);

        let slices = (0..SLICES).map(|_| [&native, &python].map(|it| it.cost_over(options.duration / 8 / SLICES)));
        let [of_native, of_python] = slices.fold([0.0; 2], |sums, costs| [sums[0] + costs[0], sums[1] + costs[1]]);
        let means = [("Native", of_native), ("Python", of_python)].map(|(name, sum)| (name, sum / f64::from(SLICES)));
        table.add(ROW, &[means[0], means[1], (RATIO, of_python / of_native), named(&python.finish(), "link_1")]);
    }
    table.print();
    judge("BPF time a sample, Python over native", table.median(ROW, RATIO), CostTarget::AtMost(2.0));
    judge(NAMED, table.median(ROW, NAMED), CostTarget::AtLeast(98.0));
}

/// A recording of a workload that runs only while it is measured.
struct PausedRecording {
    workload: Process,
    recorder: Process,
    file: NamedTempFile,
}

impl PausedRecording {
    fn of(workload: Process) -> Self {
        let (file, pid) = (NamedTempFile::with_suffix(".pb.gz").unwrap(), workload.pid().to_string());
        let mut recorder =
            Process::spawn(Command::new(HOTSPUR).args(["record", "-F", "997", "-p", &pid, "-o"]).arg(file.path()));
        recorder.wait_for_line("recording;");
        // Until the kernel has its unwind tables.
        thread::sleep(Duration::from_secs(1));
        workload.signal(Signal::STOP);
        Self { workload, recorder, file }
    }

    /// In microseconds for a sample. The program also runs on the other CPUs, and that is charged to the samples.
    fn cost_over(&self, slice: Duration) -> f64 {
        self.workload.signal(Signal::CONT);
        let before = Bpf::of(self.recorder.pid());
        thread::sleep(slice);
        let after = Bpf::of(self.recorder.pid());
        self.workload.signal(Signal::STOP);
        let cpus = thread::available_parallelism().unwrap().get() as f64;
        1e6 * (after.seconds - before.seconds) * cpus / (after.samples - before.samples) as f64
    }

    fn finish(mut self) -> DecodedProfile {
        self.recorder.signal(Signal::INT);
        self.recorder.wait();
        DecodedProfile::read(self.file.path())
    }
}

fn many_processes(options: &BenchOptions) {
    const ROW: &str = "hotspur run";
    const MEMORY: &str = "Peak memory, MiB";
    const LIMIT: &str = "Default limit, MiB";
    let mut table = ResultTable::new("The agent on 100 Python processes, at 99 Hz");
    for _ in 0..options.rounds {
        let namespace = PidNamespace::new();
        let start = |_| {
            // They are all busy, and must leave the agent its share of the CPUs.
            let mut python = namespace.command("nice");
            Process::spawn(python.args(["-n", "19", PYTHON]).arg(Program::source("interpreted/python/shop.py")))
        };
        let mut shops = Vec::from_iter((0..100).map(start));
        shops.iter_mut().for_each(|shop| _ = shop.wait_for_line("ready"));
        // At the default rate, a small machine would not sample them all.
        let mut agent = Agent::start_with(namespace.command(HOTSPUR), "events: [{name: cpu, frequency: 99}]");
        thread::sleep(options.duration);

        let (pid, metrics) = (agent.process.innermost_pid(), agent.metrics());
        let resident = procfs::process::Process::new(pid as i32).unwrap().status().unwrap().vmhwm.unwrap();
        let peak = Bpf::of(pid).with_maps(1024 * resident);
        let profile = agent.stop().filter(|stack| stack.label("thread") == "python3");
        let figures = [
            (MEMORY, mebibytes(peak)),
            (LIMIT, mebibytes(metrics.sum("hotspur_memory_limit_bytes", &[]) as u64)),
            ("Times that detail was shed", metrics.sum("hotspur_memory_shed_total", &[])),
            ("Processes sampled", profile.pids().len() as f64),
            named(&profile, "serve"),
        ];
        table.add(ROW, &figures);
    }
    table.print();
    judge(MEMORY, table.median(ROW, MEMORY), CostTarget::AtMost(table.median(ROW, LIMIT)));
    judge(NAMED, table.median(ROW, NAMED), CostTarget::AtLeast(90.0));
}
