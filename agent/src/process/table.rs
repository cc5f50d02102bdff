//! Follows processes through perf's records, and asks `/proc` only where those do not reach.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::mapped_file::without_deleted_mark;
use super::{Backing, Mapping, Mappings, Process, Status, proc_files};
use crate::binary::Root;
use crate::host::Host;
use crate::records::{MappedCode, Record, RecordKind};

const MAX_PROCESSES: usize = 65_536;
/// Programs that are not position-independent are linked below this.
const FIXED_ADDRESSES_END: u64 = 1 << 32;
/// A process is still sampled while the kernel takes it apart.
const KEEP_AFTER_EXIT_NANOS: u64 = 1_000_000_000;
/// By then its binaries have been opened. Holding on would use up descriptors.
const HOLD_ROOT_NANOS: u64 = 10_000_000_000;
/// A process that leaves its cgroup ends without a record, so quiet ones are looked up this often.
const CHECK_QUIET_NANOS: u64 = 60_000_000_000;

#[derive(Default)]
pub struct ProcessTable {
    pub host: Host,
    processes: FxHashMap<u32, Process>,
    /// Goes up with every change, which orders changes against what the kernel was told.
    generation: u64,
    /// When each process last execs in the batch under way.
    last_execs: FxHashMap<u32, u64>,
}

impl ProcessTable {
    pub fn next_generation(&mut self) -> u64 {
        self.generation += 1;
        self.generation
    }

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    /// The process that a thread was sampled in, read from `/proc` if the records do not tell all.
    pub fn sampled(&mut self, pid: u32, thread: u32, time: u64) -> &mut Process {
        match self.host.clone() {
            Host::Recorded(host) => self.entry(pid, time).jit.recorded_on(host),
            Host::Live if self.processes.get(&pid).is_some_and(|process| !process.is_doubtful) => {}
            Host::Live => self.read_from_proc(pid, thread, time),
        }
        let process = self.entry(pid, time);
        process.relatives.thread = thread;
        process.last_active = time;
        process
    }

    /// Call it with each batch, before its records are applied.
    pub fn look_ahead(&mut self, records: &[Record]) {
        let exec =
            |record: &Record| if let RecordKind::Exec { pid } = record.kind { Some((pid, record.time)) } else { None };
        self.last_execs = records.iter().filter_map(exec).collect();
    }

    /// Asks `/proc` what the process had mapped at `time`.
    pub fn read_from_proc(&mut self, pid: u32, thread: u32, time: u64) {
        let (since, now) = (self.next_generation(), crate::pipeline::now().as_nanos() as u64);
        let is_same_program = self.last_execs.get(&pid).is_none_or(|exec| *exec <= time);
        let process = self.entry(pid, time);
        process.is_doubtful = false;
        let thread = proc_files::living_thread(pid, thread);
        let mut found = Mappings::default();
        for mapped in thread.filter(|_| is_same_program).into_iter().flat_map(proc_files::mapped_code) {
            if found.is_full() {
                break;
            }
            let mapping = Mapping::new(mapped, now, since);
            found.insert(process.mappings.same_as(&mapping).unwrap_or(mapping));
        }
        // Otherwise the records are all there is. Had they missed an exec, samples would fall outside the
        // randomly placed mappings; but not outside one at a fixed address.
        process.mappings = Rc::new(if found.is_empty() { process.mappings.above(FIXED_ADDRESSES_END) } else { found });

        let Some(thread) = thread else { return };
        if let Ok(path) = std::fs::read_link(format!("/proc/{thread}/exe"))
            && (is_same_program || process.executable.is_none())
        {
            (process.executable, process.awaits_executable) = (file_name(without_deleted_mark(&path)), false);
        }
        if process.relatives.ancestors().next().is_none()
            && let Some(parent) = Status::read(thread).and_then(|status| status.number("PPid"))
        {
            process.relatives = process.relatives.of_child(parent, pid);
        }
    }

    pub fn fork(&mut self, pid: u32, parent: u32, time: u64) {
        let mut child = Process::new(pid, self.next_generation(), time);
        match self.processes.get(&parent) {
            Some(parent) => {
                child.executable = parent.executable.clone();
                child.mappings = parent.mappings.clone();
                child.relatives = parent.relatives.of_child(parent.pid, pid);
                child.is_doubtful = parent.is_doubtful;
            }
            None => (child.relatives, child.is_doubtful) = (child.relatives.of_child(parent, pid), true),
        }
        *self.entry(pid, time) = child;
    }

    /// The old executable's name stands until the new one is mapped, moments later.
    pub fn exec(&mut self, pid: u32, time: u64) {
        let new = Process::new(pid, self.next_generation(), time);
        let process = self.entry(pid, time);
        let (executable, relatives) = (process.executable.take(), std::mem::take(&mut process.relatives));
        let membership = process.membership.after_exec();
        *process = Process { executable, relatives, membership, awaits_executable: true, is_starting: true, ..new };
        process.relatives.thread = pid;
    }

    pub fn hold_root(&mut self, pid: u32, root: Arc<Root>, time: u64) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.relatives.held_root = Some((root, time));
        }
    }

    pub fn map(&mut self, pid: u32, mapped: MappedCode, time: u64) {
        let mapping = Mapping::new(mapped, time, self.next_generation());
        if matches!(self.host, Host::Recorded(_)) {
            // perf lists the mappings of a process that was running already, the executable first.
            let process = self.entry(pid, time);
            process.awaits_executable |= process.executable.is_none();
        }
        // An unknown process is read whole at its first sample.
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if let Backing::File(file) = &mapping.backing
            && std::mem::take(&mut process.awaits_executable)
        {
            process.executable = file_name(&file.path);
        }
        if process.mappings.is_full() {
            process.is_doubtful = true;
        } else {
            Rc::make_mut(&mut process.mappings).insert(mapping);
        }
    }

    pub fn exit(&mut self, pid: u32, time: u64) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.exited_at = Some(time);
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.processes.values_mut()
    }

    pub fn doubt_all(&mut self) {
        self.processes.values_mut().for_each(|process| process.is_doubtful = true);
    }

    /// Forgets the processes that are gone, and returns them.
    pub fn sweep(&mut self, time: u64) -> Vec<Process> {
        let is_gone = |pid: &u32, process: &mut Process| {
            process.relatives.held_root.take_if(|(_, since)| time.saturating_sub(*since) > HOLD_ROOT_NANOS);
            let quiet = time.saturating_sub(process.last_active.max(process.exited_at.unwrap_or(0)));
            if matches!(self.host, Host::Recorded(_)) {
                // Nothing would bring its mappings back, and threads may outlive the first.
                return process.exited_at.is_some() && quiet > CHECK_QUIET_NANOS;
            }
            if process.exited_at.is_some() {
                return quiet > KEEP_AFTER_EXIT_NANOS;
            }
            if quiet < CHECK_QUIET_NANOS {
                return false;
            }
            process.last_active = time;
            !Path::new(&format!("/proc/{pid}")).exists()
        };
        self.processes.extract_if(is_gone).map(|(_, process)| process).collect()
    }

    /// Returns the processes that were not sampled since then. Each is read again if it is.
    pub fn forget_idle(&mut self, since: u64) -> Vec<Process> {
        self.processes.extract_if(|_, process| process.last_active < since).map(|(_, process)| process).collect()
    }

    fn entry(&mut self, pid: u32, time: u64) -> &mut Process {
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&pid) {
            self.forget_quietest();
        }
        self.processes.entry(pid).or_insert_with(|| Process::new(pid, self.generation, time))
    }

    /// A forgotten process is read again if it is sampled.
    fn forget_quietest(&mut self) {
        let mut times: Vec<u64> = self.processes.values().map(|process| process.last_active).collect();
        let cutoff = *times.select_nth_unstable(MAX_PROCESSES / 8).1;
        self.processes.retain(|_, process| process.last_active > cutoff);
    }
}

fn file_name(path: &Path) -> Option<Arc<str>> {
    Some(path.file_name()?.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Inode;

    /// Above any real pid, so that `/proc` has nothing to add.
    const PARENT: u32 = 5_000_000;
    const CHILD: u32 = PARENT + 1;

    fn start(table: &mut ProcessTable, pid: u32, path: &str) {
        table.exec(pid, 0);
        for (addresses, name) in [(0x1000..0x2000, path), (0x8000..0x9000, "/lib/ld.so")] {
            table.map(
                pid,
                MappedCode {
                    addresses,
                    file_offset: 0,
                    name: name.into(),
                    inode: Inode::default(),
                    build_id: Box::default(),
                },
                0,
            );
        }
    }

    fn seen(table: &mut ProcessTable, pid: u32) -> (Option<String>, Option<String>) {
        let process = table.sampled(pid, pid, 0);
        let path = process.mappings.find(0x1800).map(|mapping| match &mapping.backing {
            Backing::File(file) => file.path.display().to_string(),
            _ => panic!("not a file"),
        });
        (process.executable.as_deref().map(String::from), path)
    }

    #[test]
    fn a_fork_inherits_and_an_exec_or_a_reused_pid_starts_afresh() {
        let (shell, compiler) =
            ((Some("sh".into()), Some("/bin/sh".into())), (Some("cc".into()), Some("/bin/cc".into())));
        let mut table = ProcessTable::default();
        start(&mut table, PARENT, "/bin/sh");
        table.fork(CHILD, PARENT, 0);
        assert_eq!(seen(&mut table, CHILD), shell);
        start(&mut table, CHILD, "/bin/cc (deleted)");
        assert_eq!((seen(&mut table, CHILD), seen(&mut table, PARENT)), (compiler, shell.clone()));
        table.exit(CHILD, 0);
        table.fork(CHILD, PARENT, 0);
        assert!(table.sweep(5 * KEEP_AFTER_EXIT_NANOS).is_empty());
        assert_eq!(seen(&mut table, CHILD), shell);
    }

    #[test]
    fn after_a_loss_mappings_come_from_proc_and_fixed_ones_are_not_trusted() {
        let mut table = ProcessTable::default();
        let own = std::process::id();
        start(&mut table, own, "/bin/sh");
        start(&mut table, PARENT, "/bin/sh");
        table.doubt_all();
        assert_eq!(seen(&mut table, PARENT).1, None);
        // The sampled thread has ended, and a second reading changes nothing.
        let since = |table: &mut ProcessTable| {
            table.sampled(own, CHILD, 0).mappings.find(file_name as *const () as u64).unwrap().since
        };
        let first = since(&mut table);
        table.doubt_all();
        assert_eq!(since(&mut table), first);
    }

    #[test]
    fn proc_says_nothing_of_a_program_that_has_since_been_replaced() {
        let (mut table, own) = (ProcessTable::default(), std::process::id());
        table.look_ahead(&[Record { time: 5, kind: RecordKind::Exec { pid: own } }]);
        assert!(table.sampled(own, own, 4).mappings.is_empty());
    }

    #[test]
    fn an_ended_process_outlives_its_last_sample_only_briefly() {
        let mut table = ProcessTable::default();
        start(&mut table, PARENT, "/bin/sh");
        table.exit(PARENT, 10);
        assert_eq!((table.sweep(20).len(), table.sweep(2 * KEEP_AFTER_EXIT_NANOS).len()), (0, 1));
    }
}
