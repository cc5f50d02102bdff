//! Who was running: processes, their lifetimes and their mappings. Nothing here opens a file or waits.

mod lookups;
mod mappings;
mod table;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use hotspur_abi::arch::Processor;
use hotspur_profile::{LabelValue, Labels};
pub use lookups::{LookupFinding, ProcessLookup};
pub use mappings::{Backing, Mapping, Mappings};
use rustc_hash::FxHashMap;
pub use table::ProcessTable;

use crate::library::{JitCode, RunningInterpreter};
use crate::records::ThreadName;
use crate::{Cgroups, Launch, Relatives};

const MAX_THREAD_NAMES: usize = 256;

/// One program in one process: an exec starts a new one.
pub struct Process {
    /// The executable's file name, if it is known.
    pub executable: Option<Arc<str>>,
    /// Shared with forks until either side changes it.
    pub mappings: Rc<Mappings>,
    /// The generation at which this program began. A kernel walk of an earlier generation used another program's
    /// mappings.
    pub since: u64,
    pub relatives: Relatives,
    /// That of its last copied stack. Any other stack was walked by this machine's kernel.
    pub processor: Processor,
    /// Set once anonymous code is sampled, or a jitdump file is mapped.
    pub jit: OnceCell<Rc<JitCode>>,
    pub interpreter: OnceCell<RunningInterpreter>,
    /// Ignore an interpreter in a mapping older than this generation: it has been unloaded.
    pub interpreters_since: u64,
    /// When the kernel last got its plan from the agent.
    pub planned_at: Option<u64>,
    /// One address in each mapping that its stacks have passed through, oldest first. Only these mappings are sent to
    /// the kernel.
    pub mappings_in_use: Vec<u64>,
    /// It has exec'd, and has not yet been seen in its new code.
    pub is_starting: bool,
    pub cgroups: Option<Cgroups>,
    /// What its command line and environment say. They are read once, since a program may later write over them.
    pub launch: Option<Arc<Launch>>,
    /// A sample from this time on needs its cgroups looked up.
    cgroups_due: u64,
    /// A sample from this time on needs its mappings looked up, since records about it may be missing.
    doubted_from: Option<u64>,
    /// It had ended or execed when its mappings were looked up. Its children may live on, and are looked up themselves.
    was_looked_up_late: bool,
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
            processor: Processor::NATIVE,
            jit: OnceCell::new(),
            interpreter: OnceCell::new(),
            interpreters_since: 0,
            planned_at: None,
            mappings_in_use: Vec::new(),
            is_starting: false,
            cgroups: None,
            launch: None,
            cgroups_due: 0,
            doubted_from: None,
            was_looked_up_late: false,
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

    /// Its interpreter, if that is supported and keeps a stack of its own, unlike the JVM and V8.
    pub fn supported_interpreter(&self) -> Option<&RunningInterpreter> {
        self.interpreter.get().filter(|running| running.support().is_some_and(|support| !support.is_jit()))
    }

    pub fn jit_runtime(&self) -> Option<&RunningInterpreter> {
        self.interpreter.get().filter(|running| running.support().is_some_and(|support| support.is_jit()))
    }

    /// Its JVM or V8, once the layout in this process is known.
    pub fn attached_jit(&self) -> Option<&RunningInterpreter> {
        self.interpreter.get()?.attachment.done.get().map(Box::as_ref)
    }

    /// Forgets the interpreter if its file is mapped again elsewhere, as when Apache reloads its modules. The kernel
    /// reports no unmapping.
    fn note_mapping(&mut self, new: &Mapping) {
        let has_moved = |old: &Mapping| old.has_same_code(new) && old.addresses.start != new.addresses.start;
        if self.interpreter.get().is_some_and(|running| has_moved(&running.mapping)) {
            (self.interpreter, self.interpreters_since) = (OnceCell::new(), new.since);
        }
    }

    fn note_jitdump(&self, mapping: &Mapping) {
        if let Backing::File(slot) = &mapping.backing
            && hotspur_runtimes::jitdump_pid(&slot.file.path).is_some()
        {
            self.jit().use_dump(&slot.file);
        }
    }

    /// Forgets the interpreter if its mapping is gone. Call it after reading the mappings anew, since the record of an
    /// exec may have been lost.
    fn check_interpreter(&mut self) {
        let is_there =
            |old: &Mapping| self.mappings.find(old.addresses.start).is_some_and(|now| now.since == old.since);
        if self.interpreter.get().is_some_and(|running| !is_there(&running.mapping)) {
            self.interpreter.take();
        }
    }

    /// An exit record covers only the first thread. A later sample of another thread shows that the process goes on.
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
