//! Who was running: processes, their lifetimes and their mappings.

mod cgroups;
mod jit;
mod mapped_file;
mod mappings;
mod proc_files;
mod relatives;
mod table;

use std::rc::Rc;
use std::sync::Arc;

pub use cgroups::Cgroups;
use cgroups::Membership;
pub use jit::Jit;
pub use mapped_file::MappedFile;
pub use mappings::{Backing, Mapping, Mappings};
pub use proc_files::{Status, all_pids};
pub use relatives::Relatives;
use rustc_hash::FxHashMap;
pub use table::ProcessTable;

use crate::records::ThreadName;
use hotspur_profile::{LabelValue, Labels, LateNames};

const MAX_THREAD_NAMES: usize = 256;

/// One program in one process: an exec starts a new one.
pub struct Process {
    pub pid: u32,
    /// The executable's file name, if it is known.
    pub executable: Option<Arc<str>>,
    /// Shared with forks until either side changes it.
    pub mappings: Rc<Mappings>,
    /// Kernel mappings of an earlier generation were another program's.
    pub since: u64,
    pub relatives: Relatives,
    pub jit: Jit,
    /// Addresses in the mappings that its stacks have passed through, oldest first.
    pub mappings_in_use: Vec<u64>,
    /// It has exec'd, and has not yet been seen in its new code.
    pub is_starting: bool,
    membership: Membership,
    exited_at: Option<u64>,
    /// The next file that it maps is its executable.
    awaits_executable: bool,
    /// Records about it may have been lost.
    is_doubtful: bool,
    last_active: u64,
    labels: FxHashMap<ThreadName, Labels>,
}

impl Process {
    fn new(pid: u32, since: u64, time: u64) -> Self {
        Self {
            pid,
            executable: None,
            mappings: Rc::default(),
            since,
            relatives: Relatives::of_process(pid),
            jit: Jit::default(),
            mappings_in_use: Vec::new(),
            is_starting: false,
            membership: Membership::default(),
            exited_at: None,
            awaits_executable: false,
            is_doubtful: false,
            last_active: time,
            labels: FxHashMap::default(),
        }
    }

    /// Its first thread may have ended while others go on.
    pub fn may_be_running(&self) -> bool {
        self.exited_at.is_none_or(|exited_at| self.last_active > exited_at && self.relatives.thread != self.pid)
    }

    /// Reads its perf map once more, for the frames that had no name when they were sampled.
    pub fn late_names(&mut self) -> Option<LateNames> {
        let locations = self.jit.late_names(self.pid, &self.relatives);
        (!locations.is_empty()).then_some(LateNames { pid: self.pid, locations })
    }

    /// The labels of a sample of one of its threads.
    pub fn labels(&mut self, thread: ThreadName) -> Labels {
        if self.labels.len() >= MAX_THREAD_NAMES {
            self.labels.clear();
        }
        let make = || {
            let pid = LabelValue::Number { value: self.pid.into(), unit: String::new() };
            Labels::from([("pid".into(), pid), ("thread".into(), LabelValue::Text(thread.to_text()))])
        };
        self.labels.entry(thread).or_insert_with(make).clone()
    }
}
