//! Ways to a process's files that may outlast the process.

use std::sync::Arc;

use super::proc_files::living_thread;
use crate::binary::Root;

#[derive(Clone, Debug, Default)]
pub struct Relatives {
    pid: u32,
    /// The thread that was last sampled. The first thread may have ended before the others.
    pub thread: u32,
    /// Its container's root, held while the program is young, and since when.
    pub(super) held_root: Option<(Arc<Root>, u64)>,
    /// Nearest first; 0 where unknown.
    ancestors: [u32; 6],
}

impl Relatives {
    pub(super) fn of_process(pid: u32) -> Self {
        Self { pid, thread: pid, ..Self::default() }
    }

    pub(super) fn of_child(&self, parent: u32, child: u32) -> Self {
        let mut ancestors = self.ancestors;
        ancestors.rotate_right(1);
        ancestors[0] = parent;
        Self { pid: child, thread: child, held_root: self.held_root.clone(), ancestors }
    }

    pub(super) fn ancestors(&self) -> impl Iterator<Item = u32> {
        self.ancestors.into_iter().filter(|pid| *pid != 0)
    }

    /// One of the process's threads that is still there, so that `/proc` shows its memory and its root.
    pub(super) fn living_thread(&self) -> Option<u32> {
        living_thread(self.pid, self.thread)
    }

    /// A task for the process, then one for each ancestor: a fork's mappings are its parent's too.
    pub(super) fn living_family(&self) -> impl Iterator<Item = u32> {
        self.living_thread().into_iter().chain(self.ancestors().filter_map(|pid| living_thread(pid, pid)))
    }

    /// The roots that the process has or had.
    pub(super) fn own_roots(&self) -> impl Iterator<Item = Arc<Root>> {
        let held = self.held_root.iter().map(|(root, _)| root.clone());
        roots_of(self.living_thread().into_iter()).chain(held)
    }

    /// Roots that it probably shared.
    pub(super) fn family_roots(&self) -> impl Iterator<Item = Arc<Root>> {
        roots_of(self.ancestors())
    }
}

fn roots_of(tasks: impl Iterator<Item = u32>) -> impl Iterator<Item = Arc<Root>> {
    tasks.filter_map(|task| Root::of_task(task).ok().map(Arc::new))
}
