//! Threads that do whatever may wait for a target: opening and reading its files, and its entries in `/proc`.
//!
//! A read of a mount that hangs cannot be interrupted. So jobs run one at a time in each [`Lane`], and a lane whose
//! job hangs is set aside with its thread, until that job returns. The other lanes get a new thread.

mod errands;
mod pool;
mod progress;
mod stalls;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{io, thread};

pub use errands::Errands;
use rustc_hash::FxHashMap;
pub use stalls::Stalls;

use self::pool::LoaderPool;
use crate::Timestamp;

/// A group of jobs that would all hang if one did. The fields are device numbers; `program` is the device of the
/// process's executable, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Opening a file goes through the process's root, so it can hang on either device.
    Open {
        file: u64,
        program: u64,
    },
    DebugSearch {
        file: u64,
        program: u64,
    },
    Read {
        file: u64,
        debug_file: u64,
    },
    PerfMaps {
        program: u64,
    },
    /// By pid. Reading a process's entries in `/proc` blocks while that process is stuck in certain system calls.
    Process(u32),
}

/// What threads need to know of the file systems that they wait for.
pub trait Mounts: Send + Sync {
    /// Whether the device is known to be that of a FUSE or network mount. It must not wait.
    fn has_server(&self, device: u64) -> bool;
    /// The mount for which a job in this lane most likely waits, as the process sees it.
    fn blame(&self, lane: Lane, pid: u32) -> String;
    /// Runs a job so that the program can exit even if the job never returns.
    fn shield(&self, lane: Lane, job: &mut dyn FnMut());
}

struct Job {
    lane: Lane,
    /// The process that it is for.
    pid: u32,
    run: Box<dyn FnOnce() + Send>,
}

pub struct Loaders {
    /// `None` if the caller runs the jobs.
    pools: Option<Pools>,
    inline: RefCell<Vec<Job>>,
    has_new_jobs: Cell<bool>,
    /// The lanes whose job hangs, each with the pid that the job is for.
    set_aside: RefCell<FxHashMap<Lane, u32>>,
}

/// Opening has threads of its own, so that it never waits behind a long read: a process may end at any moment.
struct Pools {
    mounts: Arc<dyn Mounts>,
    openers: LoaderPool,
    readers: LoaderPool,
}

impl Loaders {
    /// The calling thread is unparked when there are answers. Without `mounts`, it runs the jobs itself.
    pub fn new(mounts: Option<Arc<dyn Mounts>>) -> io::Result<Self> {
        let start = |mounts: Arc<dyn Mounts>| -> io::Result<_> {
            let openers = LoaderPool::start("hotspur-open", mounts.clone())?;
            Ok(Pools { openers, readers: LoaderPool::start("hotspur-read", mounts.clone())?, mounts })
        };
        let (inline, has_new_jobs, set_aside) = Default::default();
        Ok(Self { pools: mounts.map(start).transpose()?, inline, has_new_jobs, set_aside })
    }

    fn pool(&self, lane: Lane) -> Option<&LoaderPool> {
        self.pools.as_ref().map(|pools| match lane {
            Lane::Open { .. } | Lane::DebugSearch { .. } | Lane::Process(_) => &pools.openers,
            Lane::Read { .. } | Lane::PerfMaps { .. } => &pools.readers,
        })
    }

    fn all_pools(&self) -> impl Iterator<Item = &LoaderPool> {
        self.pools.iter().flat_map(|pools| [&pools.openers, &pools.readers])
    }

    pub fn has_server(&self, device: u64) -> bool {
        self.pools.as_ref().is_some_and(|pools| pools.mounts.has_server(device))
    }

    pub fn is_set_aside(&self, lane: Lane) -> bool {
        self.set_aside.borrow().contains_key(&lane)
    }

    /// Whether a new job may be submitted.
    pub fn accepts(&self, lane: Lane) -> bool {
        !self.is_set_aside(lane) && self.pool(lane).is_none_or(|pool| pool.has_room(lane))
    }

    /// Queues a job. It might not start until [`Self::dispatch`] is called.
    pub fn submit(&self, lane: Lane, pid: u32, run: impl FnOnce() + Send + 'static) {
        let job = Job { lane, pid, run: Box::new(run) };
        match self.pool(lane) {
            Some(pool) => pool.push(job),
            None => self.inline.borrow_mut().push(job),
        }
        self.has_new_jobs.set(true);
    }

    /// Starts the jobs that were submitted, with one wake-up for all. Tells whether there were any.
    pub fn dispatch(&self) -> bool {
        let has_new_jobs = self.has_new_jobs.take();
        if has_new_jobs {
            self.all_pools().for_each(LoaderPool::wake);
            self.inline.take().into_iter().for_each(|job| (job.run)());
        }
        has_new_jobs
    }

    /// Sleeps until a loader thread runs out of jobs, or for `longest`. `had_jobs` says that some were unfinished at
    /// the last look: if none is left now, their answers are ready, and it returns at once.
    pub fn await_answers(&self, had_jobs: bool, longest: Duration) {
        let has_jobs = self.all_pools().filter(|pool| pool.wake_asker_when_done(true)).count() > 0;
        if self.pools.is_some() && (has_jobs || !had_jobs) {
            thread::park_timeout(longest);
        }
        self.all_pools().for_each(|pool| _ = pool.wake_asker_when_done(false));
    }

    /// Looks for jobs that hang, and for those that no longer do. Tells whether any other job is still to finish.
    pub fn watch(&self) -> bool {
        let mut set_aside = self.set_aside.borrow_mut();
        set_aside.clear();
        self.all_pools().filter(|pool| pool.watch(&mut set_aside)).count() > 0
    }

    /// Whether jobs wait, and no thread has come for them in a long time.
    pub fn are_stuck(&self) -> bool {
        self.all_pools().any(LoaderPool::is_stuck)
    }
}

/// How long one sample goes on waiting for loaders.
pub struct Patience {
    /// The number of the batch of records that it came in, and when that was.
    pub batch: u64,
    pub arrived: Timestamp,
    pub is_overdue: bool,
    /// Whether the sample gave up on some answer.
    pub ran_out: bool,
}

impl Patience {
    pub fn new(batch: u64, arrived: Timestamp) -> Self {
        Self { batch, arrived, is_overdue: false, ran_out: false }
    }

    /// `Pending` while the sample should wait for the lane. `Ready` once it must do without: it is overdue, or the lane
    /// hangs.
    pub fn wait_for(&mut self, loaders: &Loaders, lane: Lane) -> Poll<()> {
        if !self.is_overdue && !loaders.is_set_aside(lane) {
            return Poll::Pending;
        }
        self.ran_out = true;
        Poll::Ready(())
    }
}
