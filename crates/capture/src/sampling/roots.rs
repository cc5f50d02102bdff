//! Takes hold of a container's root as a program starts in it. A brief container is gone, files and all,
//! before its samples are named.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use hotspur_files::Root;
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, StatxFlags};

/// Each takes a descriptor.
const MAX_HELD: usize = 64;

/// A mount, and an inode in it.
type RootIdentity = (u64, u64);

pub struct Roots {
    own: Option<RootIdentity>,
    held: FxHashMap<RootIdentity, Weak<OwnedFd>>,
}

fn identify(folder: &str) -> Option<RootIdentity> {
    // A network file system must not make the draining thread wait.
    let found = rustix::fs::statx(CWD, folder, AtFlags::STATX_DONT_SYNC, StatxFlags::INO | StatxFlags::MNT_ID).ok()?;
    Some((found.stx_mnt_id, found.stx_ino))
}

impl Roots {
    pub fn new() -> Self {
        Self { own: identify("/"), held: FxHashMap::default() }
    }

    /// `None` for a process that shares our root, or has ended already.
    pub fn hold(&mut self, pid: u32) -> Option<Arc<OwnedFd>> {
        let identity = identify(&format!("/proc/{pid}/root")).filter(|identity| Some(*identity) != self.own)?;
        if let Some(root) = self.held.get(&identity).and_then(Weak::upgrade) {
            return Some(root);
        }
        self.held.retain(|_, root| root.strong_count() > 0);
        let Root(root) = (self.held.len() < MAX_HELD).then(|| Root::of_task(pid).ok())??;
        self.held.insert(identity, Arc::downgrade(&root));
        Some(root)
    }
}
