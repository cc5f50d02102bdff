//! A generated recording of a large host, whose frames lie in real binaries: rustc's own libraries.

use std::fs;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};
use perf_event_open_sys::bindings as sys;

use crate::harness::perf_data::{PerfData, PerfSample, USER_MARKER};
use crate::harness::rustc_libraries;

const CPUS: u64 = 128;
const HERTZ: u64 = 19;
const PERIOD: u64 = 1_000_000_000 / HERTZ;
const FIRST_PID: u32 = 1000;
const BRANCH_RECORDS: usize = 32;
/// A program has fewer places that make calls than paths through them.
const STACKS_PER_ADDRESS: usize = 4;

#[derive(Clone, Copy)]
pub struct HostStream {
    pub processes: u32,
    /// Each belongs to one process, and has 10 to 59 frames.
    pub stacks: usize,
    pub samples: u64,
    pub has_branches: bool,
}

struct BenchCode {
    path: PathBuf,
    address: u64,
    file_offset: u64,
    len: u64,
}

fn code() -> Vec<BenchCode> {
    let describe = |(path, number): (PathBuf, u64)| {
        let bytes = fs::read(&path).unwrap();
        let (file_offset, len) =
            object::File::parse(&*bytes).unwrap().section_by_name(".text").unwrap().file_range().unwrap();
        let first_page = file_offset & !0xfff;
        BenchCode { path, address: 0x7f00_0000_0000 + (number << 32), file_offset: first_page, len }
    };
    rustc_libraries().into_iter().zip(0..).map(describe).collect()
}

impl HostStream {
    pub const SAMPLES_PER_SECOND: u64 = CPUS * HERTZ;

    pub fn write(&self, file: &Path) {
        let (mut random, code) = (fastrand::Rng::with_seed(1), code());
        let mut recording = PerfData::default();
        recording.branch_filter = if self.has_branches { sys::PERF_SAMPLE_BRANCH_ANY } else { 0 };
        for pid in (FIRST_PID..).take(self.processes as usize) {
            recording.pid = Some(pid);
            code.iter().for_each(|code| recording.map(&code.path, code.address, code.len, code.file_offset));
        }
        let address = |_| random.choice(&code).map(|code| code.address + random.u64(..code.len)).unwrap();
        let mut addresses: Vec<u64> = (0..self.stacks / STACKS_PER_ADDRESS).map(address).collect();
        addresses.sort_unstable();
        let samples = if self.has_branches {
            self.histories(&addresses, &mut random)
        } else {
            self.chains(&addresses, &mut random)
        };

        // As perf does, it writes half a second of one CPU, then of the next.
        let (start, per_round) = (recording.time, HERTZ / 2);
        for round in 0..self.samples.div_ceil(CPUS * per_round) {
            for (cpu, beat) in (0..CPUS).flat_map(|cpu| (0..per_round).map(move |beat| (cpu, beat))) {
                let stack = random.usize(..samples.len());
                recording.pid = Some(FIRST_PID + stack as u32 % self.processes);
                recording.time = start + (round * per_round + beat) * PERIOD + cpu * PERIOD / CPUS;
                recording.sample(&samples[stack]);
            }
            recording.end_round();
        }
        fs::write(file, recording.file()).unwrap();
    }

    /// As in a program, stacks share their outer frames, and a call mostly stays in its binary.
    fn chains(&self, addresses: &[u64], random: &mut fastrand::Rng) -> Vec<PerfSample> {
        let mut from_root: Vec<Vec<usize>> = Vec::new();
        for _ in 0..self.stacks {
            let (depth, mut stack) = (random.usize(10..60), random.choice(&from_root).cloned().unwrap_or_default());
            stack.truncate(depth - random.usize(1..6));
            while stack.len() < depth {
                let near = stack.last().map(|caller| caller + random.usize(..addresses.len() / 10));
                stack.push(near.unwrap_or(0) % addresses.len());
            }
            from_root.push(stack);
        }
        let sample = |stack: &Vec<usize>| {
            let chain: Vec<_> = [USER_MARKER].into_iter().chain(stack.iter().rev().map(|at| addresses[*at])).collect();
            PerfSample { ip: chain[1], period: PERIOD, chain, ..PerfSample::default() }
        };
        from_root.iter().map(sample).collect()
    }

    /// Each address is a block of one instruction, and is reached from one of two others, anywhere.
    fn histories(&self, addresses: &[u64], random: &mut fastrand::Rng) -> Vec<PerfSample> {
        let sample = |_| {
            let mut place = random.usize(..addresses.len());
            let branch = |_| {
                let to = place;
                place = (2 * place + random.usize(1..3)) % addresses.len();
                [addresses[place], addresses[to], random.u64(1..40) << 4]
            };
            let branches: Vec<_> = (0..BRANCH_RECORDS).map(branch).collect();
            PerfSample { ip: branches[0][1], period: PERIOD, branches, ..PerfSample::default() }
        };
        (0..self.stacks).map(sample).collect()
    }
}
