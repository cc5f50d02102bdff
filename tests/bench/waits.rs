//! What `off-cpu` adds to a context switch.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::BenchOptions;
use crate::harness::Process;
use crate::table::ResultTable;

const SWITCH: &str = "µs a switch";

/// The worst case: two threads that do nothing but wake each other, on one CPU.
pub fn between_two_threads(options: &BenchOptions) {
    let pipe = ["-c", "0", "perf", "bench", "sched", "pipe", "--threaded", "--loop", "2000000000"];
    let (threads, file) = (Process::spawn(Command::new("taskset").args(pipe)), NamedTempFile::new().unwrap());
    let (mut table, slice) = (ResultTable::new("Two threads that wake each other"), options.duration / 30);
    thread::sleep(slice);
    for _ in 0..5 * u32::from(options.rounds) {
        table.add("No profiler", &[(SWITCH, micros_per_switch(&threads, slice))]);
        for build in options.builds() {
            let mut record = Command::new(build.path);
            record.args(["record", "-e", "off-cpu", "-p", &threads.pid().to_string(), "-o"]).arg(file.path());
            let mut recorder = Process::spawn(&mut record);
            recorder.wait_for_line("recording;");
            // Until the kernel has its unwind tables.
            thread::sleep(Duration::from_millis(500));
            table.add(&build.row("with off-cpu"), &[(SWITCH, micros_per_switch(&threads, slice))]);
        }
    }
    table.print();
}

fn micros_per_switch(process: &Process, slice: Duration) -> f64 {
    let tasks = || procfs::process::Process::new(process.pid() as i32).unwrap().tasks().unwrap();
    let switches = || tasks().map(|task| task.unwrap().schedstat().unwrap().pcount).sum::<u64>();
    let (before, start) = (switches(), Instant::now());
    thread::sleep(slice);
    1e6 * start.elapsed().as_secs_f64() / (switches() - before) as f64
}
