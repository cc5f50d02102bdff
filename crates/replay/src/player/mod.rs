//! Replays a tape: a `Machine` that gives the recorded answers.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::tables::Row;
use hotspur_binary::{BinaryReader, CallReach, Straightness};
use hotspur_pipeline::records::{RawSample, Record, RecordKind};
use hotspur_pipeline::{
    Cgroups, CodeFile, FileVersion, KernelNames, LiveProcesses, Machine, MapOwner, MappedFile, NewFile, Opened,
    ProcessFacts, ReadMemory, Relatives, Timestamp,
};
use hotspur_profile::{BinaryId, Line};

use crate::tape::interpreter::SentPlans;
use crate::tape::run::TapeRun;
use crate::tape::{Tape, TapeEntry, TapedFile, TapedMapping};

/// The tape's stacks, folded. It needs no privileges, and takes nothing from this machine.
pub fn replay(tape: &Tape) -> io::Result<String> {
    let (machine, plans) = (Arc::new(TapedMachine::new(tape)?), SentPlans::default());
    let (mut run, mut records) = (TapeRun::new(machine.clone(), &plans)?, Vec::new());
    for entry in &tape.0 {
        let (time, kind) = match *entry {
            TapeEntry::Sample(time, ref sample) => {
                let interpreted = sample.interpreter.and_then(|start| plans.walk(&*machine, sample.pid, start));
                (time, RecordKind::Sample(RawSample { interpreted, ..sample.to_raw() }))
            }
            TapeEntry::Map(time, pid, ref mapping) => (time, RecordKind::Map { pid, mapped: mapping.to_code() }),
            TapeEntry::Exec(time, pid) => (time, RecordKind::Exec { pid }),
            TapeEntry::Fork(time, pid, parent) => (time, RecordKind::Fork { pid, parent }),
            TapeEntry::Exit(time, pid) => (time, RecordKind::Exit { pid }),
            TapeEntry::BatchEnd(until) => {
                run.add_batch(std::mem::take(&mut records), until);
                continue;
            }
            TapeEntry::Process { .. }
            | TapeEntry::File(_)
            | TapeEntry::PerfMap { .. }
            | TapeEntry::Memory(..)
            | TapeEntry::Kernel(..) => {
                continue;
            }
        };
        records.push(Record { time, kind });
    }
    Ok(run.snapshot())
}

#[derive(Default)]
struct TapedMachine {
    processes: Mutex<BTreeMap<u32, VecDeque<ProcessFacts>>>,
    files: Vec<TapedFile>,
    perf_maps: BTreeMap<u32, File>,
    /// By pid, address and length.
    memory: BTreeMap<(u32, u64, usize), Vec<u8>>,
    kernel: Mutex<TapedKernel>,
}

impl TapedMachine {
    fn new(tape: &Tape) -> io::Result<Self> {
        let (mut machine, mut processes, mut kernel) = <(Self, BTreeMap<_, VecDeque<_>>, TapedKernel)>::default();
        for entry in &tape.0 {
            match entry {
                TapeEntry::Process { pid, mapped, executable, parent } => {
                    let (mapped, executable) = (mapped.iter().map(TapedMapping::to_code).collect(), executable.clone());
                    let facts =
                        ProcessFacts { mapped, time: 0, executable: executable.map(Into::into), parent: *parent };
                    processes.entry(*pid).or_default().push_back(facts);
                }
                TapeEntry::File(file) => machine.files.push(file.clone()),
                TapeEntry::PerfMap { pid, lines } => {
                    let mut file = tempfile::tempfile()?;
                    writeln!(file, "{}", lines.join("\n"))?;
                    machine.perf_maps.insert(*pid, file);
                }
                TapeEntry::Memory(pid, address, hex) => {
                    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
                    let bytes = Vec::from_iter((0..).step_by(2).map_while(byte));
                    machine.memory.insert((*pid, *address, bytes.len()), bytes);
                }
                TapeEntry::Kernel(address, function) => _ = kernel.0.insert(*address, function.clone()),
                _ => {}
            }
        }
        Ok(Self { processes: processes.into(), kernel: kernel.into(), ..machine })
    }

    /// A read need not be cut as the recorded ones were, so that a walk can be tuned without new tapes. Its first byte
    /// must be known, and others that are not are zeros.
    fn read(&self, pid: u32, address: u64, into: &mut [u8]) -> Option<()> {
        if let Some(bytes) = self.memory.get(&(pid, address, into.len())) {
            into.copy_from_slice(bytes);
            return Some(());
        }
        let byte_at = |address: u64| {
            let mut earlier = self.memory.range((pid, 0, 0)..=(pid, address, usize::MAX)).rev();
            earlier.find_map(|((_, start, _), bytes)| bytes.get((address - start) as usize).copied())
        };
        byte_at(address)?;
        into.iter_mut().zip(address..=u64::MAX).for_each(|(byte, address)| *byte = byte_at(address).unwrap_or(0));
        Some(())
    }
}

impl Machine for TapedMachine {
    fn now(&self) -> Timestamp {
        Timestamp::ZERO
    }

    fn processes(&self) -> Option<&dyn LiveProcesses> {
        Some(self)
    }

    fn open(&self, file: &MappedFile, _: &Relatives, _: &dyn Fn(&FileVersion) -> bool) -> Opened {
        // Memory counts as a moved copy of a file only if its bytes match, and a tape holds no code to compare.
        if file.moved_from.is_some() {
            return Opened::Anonymous;
        }
        let Some(taped) = self.files.iter().find(|taped| file.path == *taped.name) else { return Opened::Unavailable };
        let interpreter =
            taped.interpreter.clone().and_then(|stored| serde_json::from_value(stored).ok()).map(Arc::new);
        Opened::New(
            FileVersion::default(),
            NewFile { code: Some(Box::new(taped.clone())), interpreter, ..NewFile::default() },
        )
    }

    fn perf_map(&self, relatives: &Relatives, _: &mut Option<MapOwner>) -> Option<File> {
        self.perf_maps.get(&relatives.pid)?.try_clone().ok()
    }

    fn kernel(&self) -> &Mutex<dyn KernelNames> {
        &self.kernel
    }
}

impl LiveProcesses for TapedMachine {
    fn describe(&self, pid: u32, _: u32, _: &dyn Fn(usize) -> bool) -> io::Result<Option<ProcessFacts>> {
        Ok(self.processes.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&pid).and_then(VecDeque::pop_front))
    }

    fn cgroups(&self, _: u32) -> Option<Cgroups> {
        None
    }

    fn memory(&self, pid: u32, _: u32) -> io::Result<Box<ReadMemory<'_>>> {
        Ok(Box::new(move |address, into| self.read(pid, address, into)))
    }

    fn exists(&self, _: u32) -> bool {
        true
    }
}

/// An offset that the recording never asked about has no name and no rule, which shows in the snapshot.
impl CodeFile for TapedFile {
    fn lines(&mut self, offset: u64) -> Vec<Line> {
        self.functions.get(&offset).into_iter().flatten().map(Line::named).collect()
    }

    fn straightness(&mut self, _: [u64; 2]) -> Straightness {
        Straightness::Unreadable
    }

    fn unwind_rule(&mut self, offset: u64) -> PackedRule {
        self.rules.get(&offset).map_or(Rule::Missing.pack(), |rule| PackedRule(*rule))
    }

    fn call_reach(&mut self, return_offset: u64) -> CallReach {
        self.calls.get(&return_offset).cloned().map_or(CallReach::Anywhere, CallReach::Within)
    }

    fn unwind_rows(&mut self, _: u64) -> Option<Vec<Row>> {
        None
    }

    fn reader(&mut self) -> Option<&mut BinaryReader> {
        None
    }
}

#[derive(Default)]
struct TapedKernel(BTreeMap<u64, Option<String>>);

impl KernelNames for TapedKernel {
    fn resolve(&mut self, address: u64) -> (Arc<BinaryId>, u64, Vec<Line>) {
        let lines = self.0.get(&address).into_iter().flatten().map(Line::named).collect();
        (Arc::new(BinaryId::kernel(BinaryId::KERNEL, "")), 0, lines)
    }

    fn generation(&mut self) -> u64 {
        0
    }

    fn register(&mut self, _: u64, _: u32, _: &str) {}

    fn unregister(&mut self, _: u64) {}
}
