//! Names for a process's anonymous code, from the perf map that its runtime writes.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use hotspur_abi::sample::Frame;
use hotspur_profile::{BinaryId, Location};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::getuid;

use super::{Relatives, Status};
use crate::binary::PerfMap;
use crate::host::RecordedHost;

const MAX_LOCATIONS: usize = 16_384;
const MAX_UNNAMED: usize = 65_536;
/// A map is read piece by piece. This many readings get through the most that is kept of one.
const MAX_LATE_READINGS: usize = 32;

#[derive(Default)]
pub struct Jit {
    map: PerfMap,
    owner: Option<Owner>,
    /// `None` for a live process.
    recorded_on: Option<Rc<RecordedHost>>,
    /// The batch in which the map was last read.
    read_in: Option<u64>,
    locations: FxHashMap<Frame, Arc<Location>>,
    /// Frames that were handed out without a name.
    unnamed: FxHashSet<Frame>,
}

#[derive(Clone, Copy)]
struct Owner {
    /// As the process knows itself.
    inner_pid: u32,
    uid: u32,
}

impl Owner {
    fn of(pid: u32) -> Option<Self> {
        let status = Status::read(pid)?;
        Some(Self { inner_pid: status.numbers("NStgid").last()?, uid: status.numbers("Uid").last()? })
    }

    fn of_ended(pid: u32, relatives: &Relatives) -> Option<Self> {
        // If its family shares our pid namespace, the pid is the one that we know.
        let family = relatives.ancestors().find_map(Status::read)?;
        (family.numbers("NStgid").count() == 1).then_some(Self { inner_pid: pid, uid: family.numbers("Uid").last()? })
    }
}

impl Jit {
    pub(super) fn recorded_on(&mut self, host: Rc<RecordedHost>) {
        self.recorded_on = Some(host);
    }

    /// Reads what the runtime has added, at most once a batch. Tells whether anything changed.
    pub fn refresh(&mut self, pid: u32, relatives: &Relatives, batch: u64) -> bool {
        self.read_in.replace(batch) != Some(batch) && self.read_map(pid, relatives)
    }

    pub(super) fn late_names(&mut self, pid: u32, relatives: &Relatives) -> FxHashMap<Arc<Location>, Arc<Location>> {
        let unnamed = std::mem::take(&mut self.unnamed);
        if !unnamed.is_empty() {
            (0..MAX_LATE_READINGS).all(|_| self.read_map(pid, relatives));
        }
        unnamed.into_iter().filter_map(|frame| Some((unresolved(frame), named(&self.map, frame)?))).collect()
    }

    fn read_map(&mut self, pid: u32, relatives: &Relatives) -> bool {
        let changed = match &self.recorded_on {
            Some(host) => host.jit_root().is_some_and(|root| self.map.refresh(&root, pid, getuid().as_raw())),
            None => self.refresh_live(pid, relatives),
        };
        if changed {
            self.locations.clear();
        }
        changed
    }

    fn refresh_live(&mut self, pid: u32, relatives: &Relatives) -> bool {
        // A runtime may change its user after it starts.
        self.owner = Owner::of(pid).or(self.owner).or_else(|| Owner::of_ended(pid, relatives));
        let Some(owner) = self.owner else { return false };
        // In another pid namespace, the family's /tmp would hold another process's map under that number.
        let family = relatives.family_roots().filter(|_| owner.inner_pid == pid);
        let Some(root) = relatives.own_roots().chain(family).next() else { return false };
        self.map.refresh(&root, owner.inner_pid, owner.uid)
    }

    pub fn forget_locations(&mut self) {
        self.locations = FxHashMap::default();
    }

    pub fn is_python_trampoline(&self, addresses: Range<u64>) -> bool {
        self.map.is_python_trampoline(addresses)
    }

    pub fn location(&mut self, frame: Frame) -> Arc<Location> {
        if self.locations.len() >= MAX_LOCATIONS {
            self.locations.clear();
        }
        let name = || {
            named(&self.map, frame).unwrap_or_else(|| {
                self.unnamed.extend((self.unnamed.len() < MAX_UNNAMED).then_some(frame));
                unresolved(frame)
            })
        };
        self.locations.entry(frame).or_insert_with(name).clone()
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
