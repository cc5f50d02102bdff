//! Names for a process's anonymous code, from the perf map and the jitdump file that its runtime writes.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::task::Poll;

use hotspur_abi::arch::{PackedRule, Processor, Rule};
use hotspur_abi::sample::Frame;
use hotspur_memory::MemoryBudget;
use hotspur_profile::{BinaryId, Language, LateNames, Location};
use hotspur_runtimes::{JitDump, JitName, PerfMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::JitTable;
use crate::loaders::{Errands, Lane, Loaders, Patience};
use crate::tracker::Mapping;
use crate::{Machine, MapOwner, MappedFile, Relatives, TableStore};

const MAX_LOCATIONS: usize = 16_384;
const MAX_UNNAMED: usize = 65_536;
/// A perf map is read piece by piece. This many pieces cover the most that is ever kept of one.
const MAX_LAST_READINGS: usize = 32;
/// A jitdump file holds the code too, and so is read this many pieces at a time.
const DUMP_READINGS: usize = 8;
/// While some frames lack names, an unsampled process's perf map is read after 1, 2, 4 … sweeps, and then once in this
/// many.
const MOST_SWEEPS_UNREAD: u32 = 32;

/// One process's generated code.
#[derive(Default)]
pub struct JitCode(RefCell<JitState>);

struct JitState {
    /// `None` while a loader has it.
    reader: Option<Box<MapReader>>,
    dump_file: Option<Arc<MappedFile>>,
    /// As of the last reading.
    keeps_frame_pointers: bool,
    table: Option<JitTable>,
    /// The last batch whose samples the map was read for.
    read_for: u64,
    sweeps_unsampled: u32,
    /// Set if the process ended while a loader had the map.
    awaits_last_reading: Option<Relatives>,
    locations: FxHashMap<Frame, Arc<Location>>,
    /// Frames that were handed out without a name.
    unnamed: FxHashSet<Frame>,
}

#[derive(Default)]
struct MapReader {
    map: PerfMap,
    dump: JitDump,
    owner: Option<MapOwner>,
}

impl MapReader {
    /// Prefers the jitdump, which also has lines. But a runtime that writes both files may flush its jitdump late, so
    /// the perf map wins if they disagree.
    fn lookup(&self, address: u64) -> Option<JitName> {
        let (listed, dumped) = (self.map.lookup(address), self.dump.lookup(address));
        let is_same = |a: &JitName, b: &JitName| a.start == b.start && a.line.function.name == b.line.function.name;
        dumped.filter(|dumped| listed.as_ref().is_none_or(|listed| is_same(listed, dumped))).or(listed)
    }
}

impl Default for JitState {
    fn default() -> Self {
        Self {
            reader: Some(Box::default()),
            dump_file: None,
            keeps_frame_pointers: true,
            table: None,
            read_for: 0,
            sweeps_unsampled: 0,
            awaits_last_reading: None,
            locations: FxHashMap::default(),
            unnamed: FxHashSet::default(),
        }
    }
}

impl JitCode {
    pub fn forget_locations(&self) {
        self.0.borrow_mut().locations = FxHashMap::default();
    }

    pub fn use_dump(&self, file: &Arc<MappedFile>) {
        self.0.borrow_mut().dump_file = Some(file.clone());
    }

    /// The unwind table of this code. `None` unless the jitdump gives a rule for each instruction, as for .NET.
    pub fn table(&self) -> Option<JitTable> {
        self.0.borrow().table
    }

    /// Makes sure that the kernel's table, if there is one, has the rule for an address.
    pub fn teach(&self, address: u64, tables: &mut TableStore) {
        if let JitState { table: Some(table), reader: Some(reader), .. } = &*self.0.borrow() {
            table.teach(&reader.dump, address, tables);
        }
    }

    /// The unwind rule for a frame. `None` if that takes the perf map, and a loader is reading it.
    pub fn rule_at(&self, frame: Frame, mapping: &Mapping, processor: Processor) -> Option<PackedRule> {
        let own =
            self.0.borrow().reader.as_ref().and_then(|reader| reader.dump.rule_at(frame, !mapping.is_anonymous()));
        own.or_else(|| self.rule_in(mapping.addresses.clone(), processor).map(Rule::pack))
    }

    /// As [`Self::rule_at`], for all code in a range. It is also `None` if there is a [table](Self::table).
    pub fn rule_in(&self, addresses: Range<u64>, processor: Processor) -> Option<Rule> {
        let state = self.0.borrow();
        match &state.reader {
            Some(reader) if reader.dump.has_rules() => None,
            Some(reader) => Some(reader.map.rule_in(addresses, processor).unwrap_or(Rule::FRAME_POINTER)),
            None => state.keeps_frame_pointers.then_some(Rule::FRAME_POINTER),
        }
    }

    pub fn location(&self, frame: Frame) -> Arc<Location> {
        let JitState { reader, locations, unnamed, .. } = &mut *self.0.borrow_mut();
        if locations.len() >= MAX_LOCATIONS {
            locations.clear();
        }
        let name = || {
            reader.as_ref().and_then(|reader| named(reader, frame)).unwrap_or_else(|| {
                unnamed.extend((unnamed.len() < MAX_UNNAMED).then_some(frame));
                unresolved(frame)
            })
        };
        locations.entry(frame).or_insert_with(name).clone()
    }
}

/// Has loaders read what runtimes add to their maps.
pub struct PerfMaps {
    machine: Arc<dyn Machine>,
    budget: MemoryBudget,
    /// The answer tells whether the map has changed.
    errands: Errands<JitErrand, (Box<MapReader>, bool)>,
    /// The number of the newest batch of records.
    pub batch: u64,
    pub late_names: Vec<LateNames>,
}

struct JitErrand {
    code: Rc<JitCode>,
    pid: u32,
    /// How many frames had no name when the job was sent. Frames added since then have not been looked up in the map.
    unnamed: usize,
}

fn lane_of(relatives: &Relatives) -> Lane {
    Lane::PerfMaps { program: relatives.program_device }
}

impl PerfMaps {
    pub fn new(machine: &Arc<dyn Machine>, loaders: &Rc<Loaders>, budget: &MemoryBudget) -> Self {
        let errands = Errands::new(loaders);
        Self { machine: machine.clone(), budget: budget.clone(), errands, batch: 0, late_names: Vec::new() }
    }

    /// Ready once the map has been read since the sample arrived.
    pub fn refresh(&mut self, code: &Rc<JitCode>, relatives: &Relatives, patience: &mut Patience) -> Poll<()> {
        if code.0.borrow().read_for < patience.batch {
            code.0.borrow_mut().sweeps_unsampled = 0;
            self.read(code, relatives, 1);
        }
        let state = code.0.borrow();
        if state.reader.is_some() && state.read_for >= patience.batch {
            return Poll::Ready(());
        }
        patience.wait_for(&self.errands.loaders, lane_of(relatives))
    }

    /// Looks for names that came after the process's last sample. Call it once a second.
    pub fn sweep(&mut self, code: &Rc<JitCode>, relatives: &Relatives) {
        let mut state = code.0.borrow_mut();
        let sweeps = state.sweeps_unsampled;
        state.sweeps_unsampled = sweeps.wrapping_add(1);
        let is_due = sweeps > 0 && (sweeps.is_power_of_two() || sweeps.is_multiple_of(MOST_SWEEPS_UNREAD));
        if is_due && !state.unnamed.is_empty() {
            drop(state);
            self.read(code, relatives, 1);
        }
    }

    /// For when the process or the sampling ends: a JVM writes its whole map as it exits.
    pub fn read_for_last_time(&mut self, code: &Rc<JitCode>, relatives: &Relatives) {
        let mut state = code.0.borrow_mut();
        if state.reader.is_none() {
            state.awaits_last_reading = Some(relatives.clone());
        } else if !state.unnamed.is_empty() {
            drop(state);
            self.read(code, relatives, MAX_LAST_READINGS);
        }
    }

    fn read(&mut self, code: &Rc<JitCode>, relatives: &Relatives, most_readings: usize) {
        let (lane, state) = (lane_of(relatives), &mut *code.0.borrow_mut());
        let Some(mut reader) = state.reader.take_if(|_| self.errands.loaders.accepts(lane)) else { return };
        state.read_for = self.batch;
        let errand = JitErrand { code: code.clone(), pid: relatives.pid, unnamed: state.unnamed.len() };
        let (machine, budget, relatives) = (self.machine.clone(), self.budget.clone(), relatives.clone());
        let dump_file = state.dump_file.clone();
        self.errands.send(lane, relatives.pid, errand, move || {
            let dump = dump_file.and_then(|file| machine.jitdump(&file.path, &relatives, &mut reader.owner));
            let read_on = |_: &usize| dump.as_ref().is_some_and(|file| reader.dump.refresh(file, &budget));
            let has_dump_changed = (0..most_readings.max(DUMP_READINGS)).take_while(read_on).count() > 0;
            if reader.dump.has_rules() {
                // A jitdump with unwind rules lists all that the perf map does, so the map is not needed.
                reader.map = PerfMap::default();
                return (reader, has_dump_changed);
            }
            let file = machine.perf_map(&relatives, &mut reader.owner);
            let read_on = |_: &usize| file.as_ref().is_some_and(|file| reader.map.refresh(file, &budget));
            let has_changed = (0..most_readings).take_while(read_on).count() > 0;
            (reader, has_changed || has_dump_changed)
        });
    }

    pub fn receive(&mut self, tables: &mut TableStore) {
        while let Some((JitErrand { code, pid, unnamed }, reply)) = self.errands.receive() {
            let (reader, has_changed) = reply.unwrap_or_default();
            let mut state = code.0.borrow_mut();
            if has_changed || state.unnamed.len() > unnamed {
                state.locations.clear();
                let mut locations = FxHashMap::default();
                state.unnamed.retain(|frame| {
                    named(&reader, *frame).map(|name| locations.insert(unresolved(*frame), name)).is_none()
                });
                self.late_names.extend((!locations.is_empty()).then_some(LateNames { pid, locations }));
            }
            let table = JitTable::of(&reader.dump, state.table);
            state.keeps_frame_pointers = reader.map.keeps_frame_pointers() && table.is_none();
            if std::mem::replace(&mut state.table, table) != table {
                tables.republish_if_known(pid);
            }
            state.reader = Some(reader);
            if let Some(relatives) = state.awaits_last_reading.take() {
                drop(state);
                self.read_for_last_time(&code, &relatives);
            }
        }
    }
}

static ANONYMOUS: LazyLock<Arc<BinaryId>> = LazyLock::new(|| Arc::new(BinaryId::anonymous()));
static LANGUAGES: LazyLock<[Arc<BinaryId>; Language::ALL.len()]> =
    LazyLock::new(|| Language::ALL.map(|language| Arc::new(BinaryId::interpreted(language))));

/// The frame's location, with an offset from the start of its function. `None` if it has no name yet.
fn named(reader: &MapReader, frame: Frame) -> Option<Arc<Location>> {
    let binary = |language| Some(LANGUAGES.iter().find(|it| it.language() == language).unwrap_or(&ANONYMOUS).clone());
    match reader.lookup(frame.instruction()) {
        Some(JitName { start, language, line }) => {
            Some(Location::new(binary(language), frame.address() - start, vec![line]))
        }
        // If the jitdump lists all methods and lacks this address, no name will ever come for it.
        None => reader.dump.lists_all_methods().then(|| Location::new(binary(Some(Language::DotNet)), 0, Vec::new())),
    }
}

/// A location without a name, whose offset is the frame's address.
fn unresolved(frame: Frame) -> Arc<Location> {
    Location::new(Some(ANONYMOUS.clone()), frame.address(), Vec::new())
}
