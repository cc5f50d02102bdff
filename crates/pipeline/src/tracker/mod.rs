//! Who was running: processes, their lifetimes and their mappings. Nothing here opens a file or waits.

mod lookups;
mod mappings;
mod table;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use hotspur_profile::{LabelValue, Labels};
pub use lookups::{LookupFinding, ProcessLookup};
pub use mappings::{Backing, Mapping, Mappings};
use rustc_hash::FxHashMap;
pub use table::ProcessTable;

use crate::library::JitCode;
use crate::records::ThreadName;
use crate::{Cgroups, Relatives};

const MAX_THREAD_NAMES: usize = 256;

/// One program in one process: an exec starts a new one.
pub struct Process {
    /// The executable's file name, if it is known.
    pub executable: Option<Arc<str>>,
    /// Shared with forks until either side changes it.
    pub mappings: Rc<Mappings>,
    /// Kernel mappings of an earlier generation were another program's.
    pub since: u64,
    pub relatives: Relatives,
    /// Set once anonymous code is sampled.
    pub jit: OnceCell<Rc<JitCode>>,
    /// Addresses in the mappings that its stacks have passed through, oldest first.
    pub mappings_in_use: Vec<u64>,
    /// It has exec'd, and has not yet been seen in its new code.
    pub is_starting: bool,
    pub cgroups: Option<Cgroups>,
    /// A sample from this time on needs its cgroups looked up.
    cgroups_due: u64,
    /// A sample from this time on needs its mappings looked up, since records about it may be missing.
    doubted_from: Option<u64>,
    exited_at: Option<u64>,
    /// The next file that it maps is its executable.
    awaits_executable: bool,
    last_active: u64,
    labels: FxHashMap<ThreadName, Labels>,
}

impl Process {
    fn new(pid: u32, since: u64, time: u64) -> Self {
        Self {
            executable: None,
            mappings: Rc::default(),
            since,
            relatives: Relatives::of_process(pid),
            jit: OnceCell::new(),
            mappings_in_use: Vec::new(),
            is_starting: false,
            cgroups: None,
            cgroups_due: 0,
            doubted_from: None,
            exited_at: None,
            awaits_executable: false,
            last_active: time,
            labels: FxHashMap::default(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.relatives.pid
    }

    pub fn jit(&self) -> &Rc<JitCode> {
        self.jit.get_or_init(Rc::default)
    }

    /// Its first thread may have ended while others go on.
    pub fn may_be_running(&self) -> bool {
        self.exited_at.is_none_or(|exited_at| self.last_active > exited_at && self.relatives.thread != self.pid())
    }

    /// The labels of a sample of one of its threads.
    pub fn labels(&mut self, thread: ThreadName) -> Labels {
        if self.labels.len() >= MAX_THREAD_NAMES {
            self.labels.clear();
        }
        let make = || {
            let pid = LabelValue::Number { value: self.relatives.pid.into(), unit: String::new() };
            Labels::from([("pid".into(), pid), ("thread".into(), LabelValue::Text(thread.to_text()))])
        };
        self.labels.entry(thread).or_insert_with(make).clone()
    }
}
