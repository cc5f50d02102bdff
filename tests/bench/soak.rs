//! The agent's memory and descriptors, while processes and binaries come and go.

use std::thread;

use tempfile::TempDir;

use crate::BenchOptions;
use crate::cost::mebibytes;
use crate::harness::{Agent, HOTSPUR, PidNamespace, Process, Program};
use crate::table::{CostTarget, ResultTable, judge};

const READINGS: u32 = 10;
const MEMORY: &str = "Resident memory, MiB";
const HEAP: &str = "Heap, MiB";
const DESCRIPTORS: &str = "Descriptors";

pub fn run(options: &BenchOptions) {
    let (namespace, folder) = (PidNamespace::new(), TempDir::new().unwrap());
    // Names, stored profiles and series all reach their caps early on, so any later growth is a leak.
    let configuration = "events: [{name: cpu, frequency: 99}]\nmetrics: {expire_after: 1m}\n\
                         storage: {directory: '${STORAGE}', max_size: 4MiB}";
    let agent = Agent::start_with(namespace.command(HOTSPUR), configuration);
    let process = procfs::process::Process::new(agent.process.innermost_pid() as i32).unwrap();
    let mut churn = namespace.command(Program::new("churn.c").build());
    let churn = Process::spawn(churn.arg(folder.path()).arg(u32::MAX.to_string()));

    let (mut table, step) = (ResultTable::new("Churn"), 20 * options.duration / READINGS);
    let row = |reading: u32| format!("After {}", humantime::format_duration(reading * step));
    for reading in 1..=READINGS {
        thread::sleep(step);
        let figures = [
            ("Binaries run", churn.stdout().lines().count() as f64),
            ("Samples", agent.metrics().sum("hotspur_samples_total", &[])),
            (MEMORY, mebibytes(1024 * process.status().unwrap().vmrss.unwrap())),
            (HEAP, mebibytes(agent.metrics().sum("hotspur_memory_bytes", &[("part", "heap")]) as u64)),
            (DESCRIPTORS, process.fd_count().unwrap() as f64),
        ];
        table.add(&row(reading), &figures);
    }
    table.print();
    for column in [MEMORY, HEAP, DESCRIPTORS] {
        let highest =
            |readings: [u32; 3]| readings.map(|at| table.median(&row(at), column)).into_iter().fold(0.0, f64::max);
        judge(&format!("{column}: late over early"), highest([8, 9, 10]) / highest([2, 3, 4]), CostTarget::AtMost(1.1));
    }
}
