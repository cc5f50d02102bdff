//! The cost of a recording, from its start to finished, symbolized output.

use std::path::Path;
use std::process::Command;
use std::thread;

use tempfile::TempDir;

use crate::BenchOptions;
use crate::cost::{self, Measured, mebibytes};
use crate::harness::{Bpf, DecodedProfile, HOTSPUR, Process, Program};
use crate::table::{CostTarget, ResultTable, judge};
use crate::workload::{ServiceKind, speeds_over};

const CPU: &str = "CPU, s";
const PER_SAMPLE: &str = "BPF, µs a sample";
const SPEED: &str = "Queries a second";
const MEMORY: &str = "Memory, MiB";
const FILE: &str = "File, MiB";

pub fn record(options: &BenchOptions) {
    let (sqlite, folder) = (ServiceKind::Sqlite.start(), TempDir::new().unwrap());
    let mut table = ResultTable::new(format!("Recording sqlite3 for {:?}", options.duration));
    let wait = || speeds_over(std::slice::from_ref(&sqlite), options.duration)[0];
    for _ in 0..options.rounds {
        table.add("No profiler", &[(SPEED, wait())]);
        for hertz in [997, 19] {
            let file = folder.path().join("profile.pb.gz");
            for build in options.builds() {
                let mut speed = 0.0;
                let figures = with_hotspur(build.path, &sqlite.process, hertz, &file, || speed = wait());
                table.add(&build.row(&format!("at {hertz} Hz")), &[&figures[..], &[(SPEED, speed)]].concat());
            }

            let file = folder.path().join("perf.data");
            let recorder = perf_record(&sqlite.process, hertz, &file);
            let (speed, recording) = (wait(), recorder.interrupt());
            let naming = cost::of(Command::new("perf").args(["script", "-i"]).arg(&file));
            let size = mebibytes(file.metadata().unwrap().len());
            table.add(
                &format!("perf with DWARF, {hertz} Hz"),
                &[(CPU, recording.cpu + naming.cpu), (MEMORY, recording.peak_memory), (FILE, size), (SPEED, speed)],
            );
            std::fs::remove_file(file).unwrap();
        }
    }
    table.print();
    let ours = |column| table.median("hotspur at 997 Hz", column);
    judge(
        "CPU as a share of perf's",
        ours(CPU) / table.median("perf with DWARF, 997 Hz", CPU),
        CostTarget::AtMost(0.25),
    );
    judge(PER_SAMPLE, ours(PER_SAMPLE), CostTarget::AtMost(5.0));
}

pub fn deep(options: &BenchOptions) {
    const FRAMES: u32 = 1000;
    let programs = [("One function, 1,000 deep", "deep.c"), ("1,000 different functions", "long_chain.c")];
    let (mut table, folder) = (ResultTable::new("Deep stacks, at 997 Hz"), TempDir::new().unwrap());
    for (row, source) in (0..options.rounds).flat_map(|_| programs) {
        let deep = Process::spawn(Program::new(source).command().arg(FRAMES.to_string()));
        let wait = || thread::sleep(options.duration / 4);
        table.add(row, &with_hotspur(HOTSPUR.as_ref(), &deep, 997, &folder.path().join("profile.pb.gz"), wait));
    }
    table.print();
    for (row, _) in programs {
        judge(
            &format!("{row}: µs a frame"),
            table.median(row, PER_SAMPLE) / f64::from(FRAMES),
            CostTarget::AtMost(0.15),
        );
    }
}

fn with_hotspur(
    hotspur: &Path,
    target: &Process,
    hertz: u32,
    file: &Path,
    wait: impl FnOnce(),
) -> Vec<(&'static str, f64)> {
    let mut record = Command::new(hotspur);
    record.args(["record", "-F", &hertz.to_string(), "-p", &target.pid().to_string(), "-o"]).arg(file);
    let mut recorder = Measured::start(&record);
    recorder.process.wait_for_line("recording;");
    wait();
    let bpf = Bpf::of(recorder.process.innermost_pid());
    let cost = recorder.interrupt();
    let profile = DecodedProfile::read(file);
    let samples = |whole_only: bool| -> f64 {
        profile.stacks.iter().filter(|stack| !whole_only || stack.is_whole()).map(|stack| stack.samples as f64).sum()
    };
    vec![
        (CPU, cost.cpu + bpf.seconds),
        // The program also runs for other processes' time, and that is charged to these samples.
        (PER_SAMPLE, 1e6 * bpf.seconds / samples(false)),
        (MEMORY, mebibytes(bpf.with_maps((cost.peak_memory * f64::from(1 << 20)) as u64))),
        (FILE, mebibytes(file.metadata().unwrap().len())),
        ("Whole stacks, %", 100.0 * samples(true) / samples(false)),
    ]
}

pub fn perf_record(target: &Process, hertz: u32, file: &Path) -> Measured {
    let mut perf = Command::new("perf");
    perf.args(["record", "-e", "cpu-clock", "--call-graph", "dwarf", "-F", &hertz.to_string()]);
    Measured::start(perf.args(["-p", &target.pid().to_string(), "-o"]).arg(file))
}
