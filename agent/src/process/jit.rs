//! Names for a process's anonymous code, from the perf map that its runtime writes.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use hotspur_abi::sample::Frame;
use rustc_hash::FxHashMap;
use rustix::process::getuid;

use super::{Relatives, Status};
use crate::binary::{PerfMap, Root};
use crate::host::RecordedHost;
use crate::profile::{BinaryId, Location};

const MAX_LOCATIONS: usize = 16_384;

#[derive(Default)]
pub struct Jit {
    map: PerfMap,
    owner: Option<Owner>,
    /// `None` for a live process.
    recorded_on: Option<Rc<RecordedHost>>,
    /// The batch in which the map was last read.
    read_in: Option<u64>,
    locations: FxHashMap<Frame, Arc<Location>>,
}

#[derive(Clone, Copy)]
struct Owner {
    /// As the process knows itself.
    inner_pid: u32,
    uid: u32,
}

impl Owner {
    fn of(pid: u32, relatives: &Relatives) -> Option<Self> {
        if let Some(status) = Status::read(relatives.thread) {
            return Some(Self { inner_pid: status.numbers("NStgid").last()?, uid: status.numbers("Uid").last()? });
        }
        // It has ended. If its family shares our pid namespace, the pid is the one that we know.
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
        if self.read_in.replace(batch) == Some(batch) {
            return false;
        }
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
        self.owner = Status::read(relatives.thread).map_or(self.owner, |_| None).or_else(|| Owner::of(pid, relatives));
        let mut tasks = [relatives.thread, pid].into_iter().chain(relatives.ancestors());
        let Some((owner, root)) = self.owner.zip(tasks.find_map(|task| Root::of_task(task).ok())) else { return false };
        self.map.refresh(&root, owner.inner_pid, owner.uid)
    }

    pub fn is_python_trampoline(&self, addresses: Range<u64>) -> bool {
        self.map.is_python_trampoline(addresses)
    }

    /// Its offset counts from the start of the function; without a name, it is the address.
    pub fn location(&mut self, frame: Frame) -> Arc<Location> {
        static ANONYMOUS: LazyLock<Arc<BinaryId>> =
            LazyLock::new(|| Arc::new(BinaryId { path: BinaryId::ANONYMOUS.into(), build_id: String::new() }));
        if self.locations.len() >= MAX_LOCATIONS {
            self.locations.clear();
        }
        let name = || match self.map.lookup(frame.instruction()) {
            Some((start, line)) => Location::new(Some(ANONYMOUS.clone()), frame.address() - start, vec![line]),
            None => Location::new(Some(ANONYMOUS.clone()), frame.address(), Vec::new()),
        };
        self.locations.entry(frame).or_insert_with(name).clone()
    }
}
