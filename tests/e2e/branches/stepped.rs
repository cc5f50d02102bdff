//! True branch records on a machine without the hardware, from single-stepping a program.

use std::fs;
use std::path::PathBuf;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use perf_event_open_sys::bindings as sys;
use tempfile::TempDir;

use crate::harness::perf_data::{PerfData, PerfSample};
use crate::harness::{Program, copy_program, hotspur, run};

const DEPTH: usize = 32;
/// Any other instruction costs one cycle.
pub const DIVISION_CYCLES: u64 = 25;

pub struct Stepped {
    /// A copy of the program's own.
    pub binary: PathBuf,
    /// A perf.data file in which each block that ran occurs exactly once.
    pub recording: PathBuf,
    pub folder: TempDir,
}

impl Stepped {
    pub fn new(program: &Program) -> Self {
        Self::with_filter(program, sys::PERF_SAMPLE_BRANCH_ANY)
    }

    /// `filter` is only what the recording claims.
    pub fn with_filter(program: &Program, filter: u32) -> Self {
        let (built, folder) = (program.build(), TempDir::new().unwrap());
        let (binary, recording) = (folder.path().join(built.file_name().unwrap()), folder.path().join("perf.data"));
        copy_program(built, &binary);
        let trace = run(Program::new("stepper.c").command().arg(&binary));
        fs::write(&recording, perf_data(&trace, filter)).unwrap();
        Self { binary, recording, folder }
    }

    /// As after a deploy.
    pub fn store_and_delete_binary(&self) -> PathBuf {
        let stored = self.folder.path().join("stored.pb.gz");
        run(hotspur().arg("convert").arg(&self.recording).arg("-o").arg(&stored));
        fs::remove_file(&self.binary).unwrap();
        stored
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

/// Each taken branch's source, target and flags, oldest first.
fn branches(trace: &str) -> Vec<[u64; 3]> {
    let steps = trace.lines().filter_map(|line| line.strip_prefix("step ")).map(|line| {
        let words: Vec<_> = line.split(' ').map(hex).collect();
        let code = [words[1].to_le_bytes(), words[2].to_le_bytes()].concat();
        Decoder::with_ip(64, &code, words[0], DecoderOptions::NONE).decode()
    });
    let (mut branches, mut cycles) = (Vec::new(), 0);
    for [ran, next] in steps.collect::<Vec<_>>().array_windows() {
        cycles += match ran.mnemonic() {
            Mnemonic::Div => DIVISION_CYCLES,
            Mnemonic::Nop => 0,
            _ => 1,
        };
        if next.ip() != ran.next_ip() {
            branches.push([ran.ip(), next.ip(), std::mem::take(&mut cycles) << 4]);
        }
    }
    branches
}

fn perf_data(trace: &str, filter: u32) -> Vec<u8> {
    let mut recording = PerfData::default();
    recording.branch_filter = filter;
    for line in trace.lines().filter(|line| line.contains(" r-xp ")) {
        let cells: Vec<_> = line.splitn(6, ' ').collect();
        let (start, end) = cells[0].split_once('-').unwrap();
        recording.map(cells[5].trim(), hex(start), hex(end) - hex(start), hex(cells[2]));
    }
    let branches = branches(trace);
    // Samples overlap by one record, since a sample's oldest ends no block.
    for first in (0..branches.len()).step_by(DEPTH - 1) {
        let branches: Vec<_> = branches[first..].iter().take(DEPTH).rev().copied().collect();
        recording.sample(&PerfSample { ip: branches[0][1], period: 1000, branches, ..PerfSample::default() });
    }
    recording.file()
}
