//! The kernel's account of a process's BPF programs and maps.

use std::collections::HashMap;
use std::fs;

const PERF_EVENT_PROGRAM: u64 = 7;

#[derive(Clone, Copy, Debug)]
pub struct Bpf {
    /// This and `samples` count only while someone holds what `aya::sys::enable_stats` returns.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub seconds: f64,
    /// The runs of its sampling program.
    pub samples: u64,
    pub map_bytes: u64,
}

impl Bpf {
    pub fn of(pid: u32) -> Self {
        let entries = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
        let descriptors: Vec<_> = entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect();
        let field = |text: &str, name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse::<u64>().ok())
        };
        // Several descriptors can be of one program or map.
        let sum = |id, name| {
            let by_id = descriptors.iter().filter_map(|text| field(text, id).zip(field(text, name)));
            let sum = by_id.collect::<HashMap<_, _>>().into_values().reduce(|sum, value| sum + value);
            sum.unwrap_or_else(|| panic!("no descriptor of process {pid} has {id} and {name}"))
        };
        let sampler = descriptors.iter().find(|text| field(text, "prog_type") == Some(PERF_EVENT_PROGRAM));
        let samples = sampler.and_then(|text| field(text, "run_cnt")).expect("a sampling program");
        Self { seconds: sum("prog_id", "run_time_ns") as f64 / 1e9, samples, map_bytes: sum("map_id", "memlock") }
    }
}
