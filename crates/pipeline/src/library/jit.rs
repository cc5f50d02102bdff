//! Names for a process's anonymous code, from the perf map that its runtime writes.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::task::Poll;

use hotspur_abi::arch::Rule;
use hotspur_abi::sample::Frame;
use hotspur_memory::MemoryBudget;
use hotspur_profile::{BinaryId, LateNames, Location};
use hotspur_runtimes::PerfMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loaders::{Errands, Lane, Loaders, Patience};
use crate::{Machine, MapOwner, Relatives};

const MAX_LOCATIONS: usize = 16_384;
const MAX_UNNAMED: usize = 65_536;
/// A map is read piece by piece. This many readings get through the most that is kept of one.
const MAX_LAST_READINGS: usize = 32;
/// While frames lack names, a process that is not sampled has its map read after 1, 2, 4 … sweeps, and then this often.
const MOST_SWEEPS_UNREAD: u32 = 32;

/// One process's generated code.
#[derive(Default)]
pub struct JitCode(RefCell<JitState>);

struct JitState {
    /// `None` while a loader has it.
    reader: Option<Box<MapReader>>,
    /// As of the last reading.
    keeps_frame_pointers: bool,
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
    owner: Option<MapOwner>,
}

impl Default for JitState {
    fn default() -> Self {
        Self {
            reader: Some(Box::default()),
            keeps_frame_pointers: true,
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

    /// How the code in a range is walked. `None` if only the map can tell, and a loader has it.
    pub fn rule_in(&self, addresses: Range<u64>) -> Option<Rule> {
        let state = self.0.borrow();
        match &state.reader {
            Some(reader) => Some(reader.map.rule_in(addresses).unwrap_or(Rule::FRAME_POINTER)),
            None => state.keeps_frame_pointers.then_some(Rule::FRAME_POINTER),
        }
    }

    pub fn location(&self, frame: Frame) -> Arc<Location> {
        let JitState { reader, locations, unnamed, .. } = &mut *self.0.borrow_mut();
        if locations.len() >= MAX_LOCATIONS {
            locations.clear();
        }
        let name = || {
            reader.as_ref().and_then(|reader| named(&reader.map, frame)).unwrap_or_else(|| {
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
    /// How many frames had no name when the map left. Any others were never looked up in it.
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
        self.errands.send(lane, relatives.pid, errand, move || {
            let file = machine.perf_map(&relatives, &mut reader.owner);
            let read_on = |_: &usize| file.as_ref().is_some_and(|file| reader.map.refresh(file, &budget));
            let has_changed = (0..most_readings).take_while(read_on).count() > 0;
            (reader, has_changed)
        });
    }

    pub fn receive(&mut self) {
        while let Some((JitErrand { code, pid, unnamed }, reply)) = self.errands.receive() {
            let (reader, has_changed) = reply.unwrap_or_default();
            let mut state = code.0.borrow_mut();
            if has_changed || state.unnamed.len() > unnamed {
                state.locations.clear();
                let mut locations = FxHashMap::default();
                state.unnamed.retain(|frame| {
                    named(&reader.map, *frame).map(|name| locations.insert(unresolved(*frame), name)).is_none()
                });
                self.late_names.extend((!locations.is_empty()).then_some(LateNames { pid, locations }));
            }
            state.keeps_frame_pointers = reader.map.keeps_frame_pointers();
            state.reader = Some(reader);
            if let Some(relatives) = state.awaits_last_reading.take() {
                drop(state);
                self.read_for_last_time(&code, &relatives);
            }
        }
    }
}

static ANONYMOUS: LazyLock<Arc<BinaryId>> = LazyLock::new(|| Arc::new(BinaryId::anonymous()));

/// Its offset counts from the start of the function.
fn named(map: &PerfMap, frame: Frame) -> Option<Arc<Location>> {
    let (start, line) = map.lookup(frame.instruction())?;
    Some(Location::new(Some(ANONYMOUS.clone()), frame.address() - start, vec![line]))
}

/// Its offset is the address.
fn unresolved(frame: Frame) -> Arc<Location> {
    Location::new(Some(ANONYMOUS.clone()), frame.address(), Vec::new())
}
