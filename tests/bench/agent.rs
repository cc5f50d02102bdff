//! `hotspur run` with its defaults, in a pid namespace that it shares with one busy sqlite3.

use std::thread;
use std::time::{Duration, Instant};

use crate::cost::mebibytes;
use crate::harness::{Agent, Bpf, HOTSPUR, PidNamespace};
use crate::table::{Table, Target, judge};
use crate::workload::Sqlite;
use crate::{Options, clocks};

const SCRAPE_EVERY: Duration = Duration::from_secs(15);
const ROW: &str = "hotspur run";
const CPU: &str = "CPU, % of a core";
const MEMORY: &str = "Peak memory, MiB";
const READY: &str = "Ready after, s";

pub fn steady_state(options: &Options) {
    let mut table = Table::new("The agent at 19 Hz");
    for _ in 0..options.rounds {
        let namespace = PidNamespace::new();
        let _sqlite = Sqlite::start(namespace.command(Sqlite::PATH));
        let started = Instant::now();
        let agent = Agent::start_with(namespace.command(HOTSPUR), "");
        let (ready, pid) = (started.elapsed(), agent.process.innermost_pid());

        let scrape = |times| {
            for _ in 0..times {
                agent.metrics();
                thread::sleep(SCRAPE_EVERY);
            }
        };
        scrape(1);
        let (cpu_before, bpf_before, start) = (clocks::process(pid), Bpf::of(pid), Instant::now());
        scrape((2 * options.duration).div_duration_f64(SCRAPE_EVERY).ceil() as u32);
        let (cpu, bpf, seconds) = (clocks::process(pid) - cpu_before, Bpf::of(pid), start.elapsed().as_secs_f64());
        assert!(agent.metrics().sum("hotspur_cpu_seconds_total", &[("service", "sqlite3")]) > seconds / 2.0);

        let status = procfs::process::Process::new(pid as i32).unwrap().status().unwrap();
        let with_maps = |kibibytes: Option<u64>| mebibytes(1024 * kibibytes.unwrap() + bpf.map_bytes);
        let in_bpf = bpf.seconds - bpf_before.seconds;
        let figures = [
            (CPU, 100.0 * (cpu + in_bpf) / seconds),
            ("Of that in BPF", 100.0 * in_bpf / seconds),
            (MEMORY, with_maps(status.vmhwm)),
            ("Memory at the end", with_maps(status.vmrss)),
            ("Of that in BPF maps", mebibytes(bpf.map_bytes)),
            (READY, ready.as_secs_f64()),
        ];
        table.add(ROW, &figures);
    }
    table.print();
    for (column, limit) in [(CPU, 0.1), (MEMORY, 48.0), (READY, 1.0)] {
        judge(column, table.median(ROW, column), Target::AtMost(limit));
    }
}
