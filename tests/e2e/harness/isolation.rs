//! Cgroups and pid namespaces, which keep a test's profile to the test's own processes.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::Process;

/// A command that runs `program` as pid 1 of a new pid namespace, with a /proc of its own.
fn in_pid_namespace(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "--kill-child"]).arg(program);
    command
}

/// A pid namespace that several commands can share. Dropping it kills them all.
pub struct PidNamespace {
    first: Process,
}

impl PidNamespace {
    pub fn new() -> Self {
        let mut first = Process::spawn(in_pid_namespace("sh").args(["-c", "echo ready; read line"]));
        first.wait_for_line("ready");
        Self { first }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["-p", "-m", "-t", &self.first.launched_pid().to_string(), "--"]).arg(program);
        command
    }

    /// The number that this namespace gives to one of our pids.
    pub fn translate(&self, pid: u32) -> u32 {
        let numbers = |pid: u32| procfs::process::Process::new(pid as i32).unwrap().status().unwrap().nspid.unwrap();
        numbers(pid)[numbers(self.first.launched_pid()).len() - 1] as u32
    }
}

/// A new cgroup on the v2 tree. Dropping it kills its processes and removes it.
pub struct Cgroup {
    pub path: PathBuf,
}

impl Cgroup {
    pub fn new() -> Self {
        let myself = procfs::process::Process::myself().unwrap();
        let mount = myself.mountinfo().unwrap().into_iter().find(|mount| mount.fs_type == "cgroup2");
        let own = myself.cgroups().unwrap().into_iter().find(|cgroup| cgroup.hierarchy == 0).unwrap();
        Self::below(&mount.expect("cgroup2 is mounted").mount_point.join(own.pathname.trim_start_matches('/')))
    }

    /// One in which the kernel kills whatever needs more memory. It is on the tree that has that controller.
    pub fn with_memory_limit(bytes: u64) -> Self {
        let myself = procfs::process::Process::myself().unwrap();
        let has_memory = |cgroup: &procfs::ProcessCGroup| cgroup.controllers.iter().any(|name| name == "memory");
        let (parent, limits) = match myself.cgroups().unwrap().into_iter().find(has_memory) {
            Some(own) => {
                (format!("/sys/fs/cgroup/memory{}", own.pathname), ["memory.limit_in_bytes", "memory.swappiness"])
            }
            // On the v2 tree, a cgroup with processes cannot hand the controller on.
            None => ("/sys/fs/cgroup".into(), ["memory.max", "memory.swap.max"]),
        };
        let cgroup = Self::below(parent.as_ref());
        fs::write(cgroup.path.join(limits[0]), bytes.to_string()).unwrap();
        // It is absent where there is no swap.
        _ = fs::write(cgroup.path.join(limits[1]), "0");
        cgroup
    }

    pub fn below(parent: &Path) -> Self {
        Self { path: tempfile::Builder::new().prefix("hotspur-test-").tempdir_in(parent).unwrap().keep() }
    }

    /// A command that runs `program` in this cgroup from its first instruction.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]).arg(&self.path).arg(program);
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for _ in 0..500 {
            let Ok(members) = fs::read_to_string(self.path.join("cgroup.procs")) else { return };
            for pid in members.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
                _ = kill_process(pid, Signal::KILL);
            }
            if fs::remove_dir(&self.path).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
