//! A `Machine` that passes each question on to the real one, and notes the answer for the tape.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hotspur_abi::arch::PackedRule;
use hotspur_abi::tables::Row;
use hotspur_binary::{BinaryReader, CallReach, Straightness, hex};
use hotspur_capture::ThisMachine;
use hotspur_pipeline::records::StackCopy;
use hotspur_pipeline::{
    Cgroups, CodeFile, FileVersion, KernelNames, LiveProcesses, Machine, MapOwner, MappedFile, Opened, ProcessFacts,
    ReadMemory, Relatives, Timestamp,
};
use hotspur_profile::{BinaryId, Line};
use hotspur_runtimes::{InterpreterFile, TargetReader};
use rustc_hash::FxHashMap;

use crate::tape::{TapeEntry, TapedFile, TapedMapping, short_path, without_folders};

fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A stack copy's address, which is unique within a batch: its copies all exist at once and do not move.
pub fn identity(copy: &StackCopy) -> usize {
    std::ptr::from_ref(copy).addr()
}

pub struct WatchedMachine {
    real: Arc<ThisMachine>,
    notes: Arc<Mutex<Notes>>,
    kernel: Mutex<WatchedKernel>,
}

#[derive(Default)]
struct Notes {
    /// By a copy's [`identity`].
    words: FxHashMap<usize, BTreeMap<usize, u64>>,
    /// Whatever may have been an instruction's address.
    addresses: BTreeSet<u64>,
    processes: Vec<TapeEntry>,
    files: BTreeMap<String, TapedFile>,
    perf_maps: BTreeMap<u32, String>,
    /// By pid, address and length: what the first read gave, which every later one gets too.
    memory: BTreeMap<(u32, u64, usize), Option<Vec<u8>>>,
    kernel: BTreeMap<u64, Option<String>>,
}

impl WatchedMachine {
    pub fn new(real: ThisMachine) -> Self {
        let (real, notes) = (Arc::new(real), Arc::<Mutex<Notes>>::default());
        Self { kernel: WatchedKernel { real: real.clone(), notes: notes.clone() }.into(), real, notes }
    }

    /// The interpreter as the tape stores it. A JVM's own tables would fill several tapes, so they are read here, and
    /// only the result is stored.
    fn stored(&self, found: &InterpreterFile, file: &MappedFile, pid: u32) -> Option<serde_json::Value> {
        let attached = || {
            let processes = self.real.processes()?;
            let mapped = processes
                .describe(pid, pid, &|_| true)
                .ok()??
                .mapped
                .into_iter()
                .find(|it| it.addresses == file.addresses)?;
            let half = (mapped.addresses.end - mapped.addresses.start) / 2;
            let bias = found.support.as_ref().ok()?.bias(mapped.addresses.start + half, mapped.file_offset + half)?;
            found.attached(bias, &TargetReader(&*processes.memory(pid, pid).ok()?))
        };
        serde_json::to_value(attached().as_ref().unwrap_or(found)).ok()
    }

    pub fn take_words(&self) -> FxHashMap<usize, BTreeMap<usize, u64>> {
        std::mem::take(&mut lock(&self.notes).words)
    }

    pub fn take_answers(&self) -> Vec<TapeEntry> {
        let Notes { addresses, mut processes, files, perf_maps, memory, kernel, .. } =
            std::mem::take(&mut *lock(&self.notes));
        let covers_an_address = |line: &&str| {
            let mut numbers =
                line.split(' ').map_while(|hex| u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok());
            let range = numbers.next().zip(numbers.next());
            range.is_some_and(|(start, len)| addresses.range(start..=start.saturating_add(len)).next().is_some())
        };
        let perf_map = |(pid, text): (u32, String)| TapeEntry::PerfMap {
            pid,
            lines: text.lines().filter(covers_an_address).map(without_folders).collect(),
        };
        processes.extend(files.into_values().map(TapeEntry::File));
        processes.extend(perf_maps.into_iter().map(perf_map));
        processes.extend(
            memory
                .into_iter()
                .filter_map(|((pid, address, _), bytes)| Some(TapeEntry::Memory(pid, address, hex(&bytes?)))),
        );
        processes.extend(kernel.into_iter().map(|(address, function)| TapeEntry::Kernel(address, function)));
        processes
    }
}

impl Machine for WatchedMachine {
    /// As in the replay, no answer is late and no file is tried again.
    fn now(&self) -> Timestamp {
        Timestamp::ZERO
    }

    fn processes(&self) -> Option<&dyn LiveProcesses> {
        Some(self)
    }

    fn open(&self, file: &MappedFile, relatives: &Relatives, is_known: &dyn Fn(&FileVersion) -> bool) -> Opened {
        let mut opened = self.real.open(file, relatives, is_known);
        if let Opened::New(_, new) = &mut opened {
            let watch = |real| WatchedFile { real, name: short_path(&file.path), notes: self.notes.clone() };
            // The live run uses the stored form too, so that it matches the replay. That form leaves out the built-in
            // functions.
            if let Some(stored) = new.interpreter.take().and_then(|found| self.stored(&found, file, relatives.pid)) {
                new.interpreter = serde_json::from_value(stored.clone()).ok().map(Arc::new);
                let name = short_path(&file.path);
                lock(&self.notes).files.entry(name.clone()).or_insert(TapedFile {
                    name,
                    interpreter: Some(stored),
                    ..TapedFile::default()
                });
            }
            new.code = new.code.take().map(|real| Box::new(watch(real)) as Box<dyn CodeFile>);
        }
        opened
    }

    fn perf_map(&self, relatives: &Relatives, owner: &mut Option<MapOwner>) -> Option<File> {
        let (mut file, mut text) = (self.real.perf_map(relatives, owner)?, String::new());
        file.read_to_string(&mut text).ok()?;
        lock(&self.notes).perf_maps.insert(relatives.pid, text);
        Some(file)
    }

    fn stack_word(&self, copy: &StackCopy, address: u64) -> Option<u64> {
        let mut notes = lock(&self.notes);
        notes.addresses.insert(copy.registers.ip());
        notes.addresses.extend(copy.chain.iter().map(|frame| frame.address()));
        let word = self.real.stack_word(copy, address)?;
        notes.words.entry(identity(copy)).or_default().insert((address - copy.registers.sp()) as usize, word);
        notes.addresses.insert(word);
        Some(word)
    }

    fn kernel(&self) -> &Mutex<dyn KernelNames> {
        &self.kernel
    }
}

impl LiveProcesses for WatchedMachine {
    fn describe(&self, pid: u32, thread: u32, has_room: &dyn Fn(usize) -> bool) -> io::Result<Option<ProcessFacts>> {
        let found = self.real.processes().map_or(Ok(None), |real| real.describe(pid, thread, has_room))?;
        let ProcessFacts { mapped, executable, parent, .. } = found.clone().unwrap_or_default();
        let (mapped, executable) =
            (mapped.iter().map(TapedMapping::of).collect(), executable.as_deref().map(short_path));
        lock(&self.notes).processes.push(TapeEntry::Process { pid, mapped, executable, parent });
        Ok(found)
    }

    fn cgroups(&self, _: u32) -> Option<Cgroups> {
        None
    }

    fn memory(&self, pid: u32, thread: u32) -> io::Result<Box<ReadMemory<'_>>> {
        let real = self.real.processes().and_then(|real| real.memory(pid, thread).ok());
        Ok(Box::new(move |address, into| {
            let (key, mut notes) = ((pid, address, into.len()), lock(&self.notes));
            let first =
                notes.memory.entry(key).or_insert_with(|| real.as_ref()?(address, into).map(|()| into.to_vec()));
            first.as_ref().map(|bytes| into.copy_from_slice(bytes))
        }))
    }

    fn exists(&self, _: u32) -> bool {
        true
    }
}

struct WatchedFile {
    real: Box<dyn CodeFile>,
    name: String,
    notes: Arc<Mutex<Notes>>,
}

impl WatchedFile {
    fn note(&self, add: impl FnOnce(&mut TapedFile)) {
        let blank = || TapedFile { name: self.name.clone(), ..TapedFile::default() };
        add(lock(&self.notes).files.entry(self.name.clone()).or_insert_with(blank));
    }
}

impl CodeFile for WatchedFile {
    fn lines(&mut self, offset: u64) -> Vec<Line> {
        let lines = self.real.lines(offset);
        let names = lines.iter().map(|line| line.function.name.clone()).collect();
        self.note(|file| _ = file.functions.insert(offset, names));
        lines
    }

    fn straightness(&mut self, ends: [u64; 2]) -> Straightness {
        self.real.straightness(ends)
    }

    fn unwind_rule(&mut self, offset: u64) -> PackedRule {
        let rule = self.real.unwind_rule(offset);
        self.note(|file| _ = file.rules.insert(offset, rule.0));
        rule
    }

    fn call_reach(&mut self, return_offset: u64) -> CallReach {
        let reach = self.real.call_reach(return_offset);
        if let CallReach::Within(code) = &reach {
            self.note(|file| _ = file.calls.insert(return_offset, code.clone()));
        }
        reach
    }

    /// Rules are asked for one by one instead, since a whole chunk would put code that never ran on the tape.
    fn unwind_rows(&mut self, _: u64) -> Option<Vec<Row>> {
        None
    }

    fn reader(&mut self) -> Option<&mut BinaryReader> {
        self.real.reader()
    }
}

struct WatchedKernel {
    real: Arc<ThisMachine>,
    notes: Arc<Mutex<Notes>>,
}

impl KernelNames for WatchedKernel {
    fn resolve(&mut self, address: u64) -> (Arc<BinaryId>, u64, Vec<Line>) {
        let (binary, offset, lines) = lock(self.real.kernel()).resolve(address);
        lock(&self.notes).kernel.insert(address, lines.first().map(|line| line.function.name.clone()));
        (binary, offset, lines)
    }

    fn generation(&mut self) -> u64 {
        0
    }

    fn register(&mut self, _: u64, _: u32, _: &str) {}

    fn unregister(&mut self, _: u64) {}
}
