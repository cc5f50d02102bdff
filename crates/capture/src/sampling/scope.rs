//! From targets to the scopes that perf events are opened for.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hotspur_abi::config::{FIRST_PID_NAMESPACE, TaskSelection};
use hotspur_abi::marks::{MARK_PARENT, MARK_TARGET};
use hotspur_text::cause;
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};

use super::CaptureError;
use super::programs::Marks;
use crate::Targets;
use crate::machine::proc_files::{Status, all_pids};

pub struct EventScope {
    pub cgroup: Option<TargetCgroup>,
    pub selection: TaskSelection,
}

pub struct TargetCgroup {
    pub path: PathBuf,
    folder: OwnedFd,
}

impl EventScope {
    pub fn cgroup_fd(&self) -> Option<BorrowedFd<'_>> {
        self.cgroup.as_ref().map(|cgroup| cgroup.folder.as_fd())
    }
}

pub struct Selected {
    /// They do not overlap, so no task is sampled twice.
    pub scopes: Vec<EventScope>,
    pub pid_namespace: u32,
    pids: Vec<u32>,
    children_of_thread: Option<u32>,
}

impl Selected {
    pub fn resolve(targets: &Targets) -> Result<Self, CaptureError> {
        let pid_namespace = own_pid_namespace()?;
        let pids = targets.pids.iter().map(|&pid| process_of(pid)).collect::<Result<Vec<_>, _>>()?;
        let by_mark = !pids.is_empty() || targets.children_of_thread.is_some();

        let mut cgroups = targets.cgroups.iter().map(|path| TargetCgroup::open(path)).collect::<Result<Vec<_>, _>>()?;
        cgroups.sort_by(|one, other| one.path.cmp(&other.path));
        cgroups.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));
        let selection = if by_mark { TaskSelection::Unmarked } else { TaskSelection::All };
        let mut scopes: Vec<_> =
            cgroups.into_iter().map(|cgroup| EventScope { cgroup: Some(cgroup), selection }).collect();
        if by_mark || scopes.is_empty() {
            scopes.push(EventScope {
                cgroup: None,
                selection: if by_mark { TaskSelection::Marked } else { TaskSelection::All },
            });
        }
        Ok(Self { scopes, pid_namespace, pids, children_of_thread: targets.children_of_thread })
    }

    pub fn marks_processes(&self) -> bool {
        self.scopes.iter().any(|scope| scope.selection == TaskSelection::Marked)
    }

    pub fn includes_idle(&self) -> bool {
        self.pid_namespace == FIRST_PID_NAMESPACE && self.includes_everything()
    }

    fn includes_everything(&self) -> bool {
        matches!(self.scopes[..], [EventScope { cgroup: None, selection: TaskSelection::All }])
    }

    /// Marks the target pids and their descendants, and lists every target that is running now.
    pub fn mark_and_list(&self, marks: &Marks) -> Vec<u32> {
        if self.includes_everything() {
            return all_pids().collect();
        }
        if let Some(thread) = self.children_of_thread {
            marks.set(thread, MARK_PARENT);
        }
        let mut listed = self.pids.clone();
        listed.iter().for_each(|&pid| marks.set(pid, MARK_TARGET));
        // An unmarked descendant may fork while we look, so look until nothing is new.
        for _ in 0..8 {
            let before = listed.len();
            mark_descendants(&mut listed, marks);
            if listed.len() == before {
                break;
            }
        }
        for cgroup in self.scopes.iter().filter_map(|scope| scope.cgroup.as_ref()) {
            list_members(&cgroup.path, &mut listed);
        }
        listed
    }
}

fn mark_descendants(marked: &mut Vec<u32>, marks: &Marks) {
    if marked.is_empty() {
        return;
    }
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for (pid, parent) in all_pids().filter_map(|pid| Some((pid, Status::read(pid)?.number("PPid")?))) {
        children.entry(parent).or_default().push(pid);
    }
    let mut parents = marked.clone();
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            if marks.get(child) != MARK_TARGET {
                marks.set(child, MARK_TARGET);
                marked.push(child);
            }
            parents.push(child);
        }
    }
}

fn list_members(cgroup: &Path, pids: &mut Vec<u32>) {
    let members = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    // Those of other pid namespaces show as 0.
    pids.extend(members.lines().filter_map(|pid| pid.parse::<u32>().ok()).filter(|pid| *pid != 0));
    for entry in fs::read_dir(cgroup).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list_members(&entry.path(), pids);
        }
    }
}

/// A thread's id stands for its process.
fn process_of(pid: u32) -> Result<u32, CaptureError> {
    Status::read(pid).and_then(|status| status.number("Tgid")).ok_or(CaptureError::NoSuchProcess(pid))
}

fn own_pid_namespace() -> Result<u32, CaptureError> {
    // NSpid starts at the namespace of /proc, and has one more number for each level from there to ours.
    let status = Status::read_own().ok_or(CaptureError::ForeignProc)?;
    if status.numbers("NSpid").count() > 1 {
        return Err(CaptureError::ForeignProc);
    }
    let path = "/proc/self/ns/pid";
    Ok(fs::metadata(path).map_err(|source| CaptureError::read(path, source))?.ino() as u32)
}

impl TargetCgroup {
    /// Whether the cgroup that was opened is still there. A new one at the same path does not count.
    pub fn exists(&self) -> bool {
        rustix::fs::statat(&self.folder, "cgroup.procs", rustix::fs::AtFlags::empty()).is_ok()
    }

    fn open(given: &Path) -> Result<Self, CaptureError> {
        let refuse = |problem: &str| CaptureError::Cgroup {
            path: given.into(),
            problem: format!("{problem}; give a cgroup's folder, such as /sys/fs/cgroup/system.slice/NAME.service"),
        };
        let path = given.canonicalize().map_err(|error| refuse(&cause(&error)))?;
        let folder = rustix::fs::open(&path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .map_err(|error| refuse(&cause(&error.into())))?;
        let kind = rustix::fs::fstatfs(&folder).map(|filesystem| filesystem.f_type);
        if !matches!(kind, Ok(libc::CGROUP_SUPER_MAGIC | libc::CGROUP2_SUPER_MAGIC)) {
            return Err(refuse("it is not on a cgroup file system"));
        }
        Ok(Self { path, folder })
    }
}
