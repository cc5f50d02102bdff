//! The cgroups of a process, which tell its container, pod and systemd unit.

use std::fs;
use std::sync::Arc;

use super::ProcessTable;

/// No record tells that a process was moved.
const READ_EVERY_NANOS: u64 = 5_000_000_000;
const PF_EXITING: u64 = 0x4;

/// Its distinct paths, without the root: the v2 tree's first, then systemd's, then those of v1 controllers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cgroups(pub Arc<[String]>);

/// What the table remembers of a process's cgroups.
#[derive(Default)]
pub struct Membership {
    cgroups: Option<Cgroups>,
    next_read: u64,
}

impl Membership {
    /// Launchers move a process just before it execs.
    pub fn after_exec(&mut self) -> Self {
        Self { cgroups: self.cgroups.take(), next_read: 0 }
    }
}

impl Cgroups {
    pub fn own() -> Self {
        Self::of("self").unwrap_or_default()
    }

    /// `None` if the task has ended.
    fn of(task: impl std::fmt::Display) -> Option<Self> {
        let cgroups = Self::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{task}/cgroup")).ok()?));
        // On v1, a task that is ending shows in the root of every tree.
        (!cgroups.0.is_empty() || !is_ending(&task)?).then_some(cgroups)
    }

    /// From the text of `/proc/PID/cgroup`.
    pub fn parse(text: &str) -> Self {
        let mut lines = Vec::from_iter(text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')));
        lines.sort_by_key(|(controllers, _)| (!controllers.is_empty(), *controllers != "name=systemd"));
        let mut paths = Vec::<String>::new();
        for (_, path) in lines {
            let path = path.strip_suffix(" (deleted)").unwrap_or(path);
            // In a cgroup namespace, the host's root is some steps up.
            if path.split('/').any(|name| !matches!(name, "" | "..")) && paths.iter().all(|known| known != path) {
                paths.push(path.into());
            }
        }
        Self(paths.into())
    }
}

fn is_ending(task: &impl std::fmt::Display) -> Option<bool> {
    let stat = fs::read(format!("/proc/{task}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Some(after_name.split_whitespace().nth(6)?.parse::<u64>().ok()? & PF_EXITING != 0)
}

impl ProcessTable {
    /// Of a process that was just sampled. One that ended before it was looked at has those of its nearest ancestor.
    pub fn cgroups(&mut self, pid: u32, time: u64) -> Cgroups {
        let Some(process) = self.get_mut(pid) else { return Cgroups::default() };
        let known = process.membership.cgroups.clone();
        if time < process.membership.next_read {
            return known.unwrap_or_default();
        }
        let relatives = process.relatives.clone();
        let own = Cgroups::of(relatives.thread).or_else(|| Cgroups::of(pid)).or(known);
        let of_ancestor = |pid| Cgroups::of(pid).or_else(|| self.get_mut(pid)?.membership.cgroups.clone());
        let cgroups = own.or_else(|| relatives.ancestors().find_map(of_ancestor));
        if let Some(process) = self.get_mut(pid) {
            process.membership = Membership { cgroups: cgroups.clone(), next_read: time + READ_EVERY_NANOS };
        }
        cgroups.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_ranked_and_listed_once() {
        let hybrid = "4:cpu,cpuacct:/a\n3:pids:/\n2:memory:/a\n1:name=systemd:/a/b:c\n0::/d (deleted)\n";
        assert_eq!(*Cgroups::parse(hybrid).0, ["/d", "/a/b:c", "/a"]);
        assert!(Cgroups::parse("1:cpu:/\n0::/../..\nnonsense").0.is_empty());
    }

    #[test]
    fn an_ended_process_has_the_cgroups_of_its_ended_parent() {
        // Above any real pid.
        let (parent, child) = (5_000_000, 5_000_001);
        let (mut table, cgroups) = (ProcessTable::default(), Cgroups::parse("0::/job"));
        table.sampled(parent, parent, 0).membership.cgroups = Some(cgroups.clone());
        table.exec(parent, 0);
        table.fork(child, parent, 0);
        table.exec(child, 0);
        assert_eq!(table.cgroups(child, 1), cgroups);
    }
}
