//! The kernel's account of a process's BPF programs and maps.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::{MapData, MapInfo};
use procfs::process::{MMapPath, Process};

const PERF_EVENT_PROGRAM: u64 = 7;

#[derive(Clone, Copy, Debug)]
pub struct Bpf {
    /// This and `samples` count only while someone holds what `aya::sys::enable_stats` returns.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub seconds: f64,
    /// The runs of its sampling program.
    pub samples: u64,
    /// Of all maps that its programs use.
    pub map_bytes: u64,
    perf_ring_bytes: u64,
    /// The pages of those two that are part of its resident memory. A BPF ring's are there twice.
    mapped_bytes: u64,
}

fn descriptors(pid: u32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect()
}

fn field(descriptor: &str, name: &str) -> Option<u64> {
    descriptor.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
}

impl Bpf {
    pub fn of(pid: u32) -> Self {
        let descriptors = descriptors(pid);
        // Several descriptors can be of one program.
        let run_times: HashMap<_, _> =
            descriptors.iter().filter_map(|text| field(text, "prog_id").zip(field(text, "run_time_ns"))).collect();
        let sampler = descriptors.iter().find(|text| field(text, "prog_type") == Some(PERF_EVENT_PROGRAM));
        let samples = sampler.and_then(|text| field(text, "run_cnt")).expect("a sampling program");

        // A program keeps a map alive after its descriptor is closed.
        let programs = aya::programs::loaded_programs().flatten().filter(|it| run_times.contains_key(&it.id().into()));
        let used = programs.flat_map(|program| program.map_ids().unwrap().unwrap());
        let held = descriptors.iter().filter_map(|text| Some(field(text, "map_id")? as u32));
        let map_bytes = HashSet::<_>::from_iter(used.chain(held)).into_iter().map(bytes_of_map).sum();

        let mappings = Process::new(pid as i32).unwrap().smaps().unwrap();
        let sum = |file: &str, name: &str| -> u64 {
            let of_file = mappings.iter().filter(|it| matches!(&it.pathname, MMapPath::Path(path) if path == file));
            of_file.map(|mapping| mapping.extension.map[name]).sum()
        };
        let (maps, perf_rings) = ("anon_inode:bpf-map", "anon_inode:[perf_event]");
        let (perf_ring_bytes, mapped_bytes) = (sum(perf_rings, "Size"), sum(maps, "Rss") + sum(perf_rings, "Rss"));
        assert!(perf_ring_bytes > 0, "process {pid} has no perf ring");
        let seconds = run_times.values().sum::<u64>() as f64 / 1e9;
        Self { seconds, samples, map_bytes, perf_ring_bytes, mapped_bytes }
    }

    /// A map that the process holds.
    pub fn map(pid: u32, name: &str) -> MapData {
        let held = descriptors(pid).into_iter().filter_map(|text| Some(field(&text, "map_id")? as u32));
        let mut named = held.filter(|id| MapInfo::from_id(*id).unwrap().name_as_str() == Some(name));
        MapData::from_id(named.next().expect("the map")).unwrap()
    }

    /// The process's resident bytes, with each map and each perf ring counted once.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub fn with_maps(&self, resident: u64) -> u64 {
        resident - self.mapped_bytes + self.map_bytes + self.perf_ring_bytes
    }
}

fn bytes_of_map(id: u32) -> u64 {
    let map = MapInfo::from_id(id).unwrap().fd().unwrap();
    field(&fs::read_to_string(format!("/proc/self/fdinfo/{}", map.as_fd().as_raw_fd())).unwrap(), "memlock").unwrap()
}
