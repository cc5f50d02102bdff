//! Stores profiles on a thread of its own, so that a slow disk never holds up sampling.

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use prometheus::IntCounter;

use super::Storage;
use crate::profile::Profile;

/// The queue holds this many intervals, or this much time if that is more: short intervals end in bursts.
const QUEUE_INTERVALS: usize = 4;
const QUEUE_TIME: Duration = Duration::from_secs(30);

pub struct Writer {
    intervals: SyncSender<Vec<Profile>>,
    thread: JoinHandle<()>,
    dropped: IntCounter,
}

impl Writer {
    pub fn start(mut storage: Storage, interval: Duration) -> Self {
        let capacity = QUEUE_INTERVALS.max(QUEUE_TIME.div_duration_f64(interval) as usize);
        let dropped = storage.counters().queue_full.clone();
        let (intervals, waiting) = mpsc::sync_channel::<Vec<Profile>>(capacity);
        let thread = thread::spawn(move || waiting.iter().for_each(|profiles| storage.store(&profiles)));
        Self { intervals, thread, dropped }
    }

    /// Drops the interval if too many wait already.
    pub fn offer(&self, profiles: Vec<Profile>) {
        let count = profiles.len();
        if self.intervals.try_send(profiles).is_err() {
            self.dropped.inc_by(count as u64);
            tracing::warn!("dropped {count} profiles, as the disk is too slow; raise `interval` or move `storage`");
        }
    }

    /// Returns once `last` and all before it are stored.
    pub fn finish(self, last: Vec<Profile>) {
        // Sending fails only after a panic, which joining passes on.
        _ = self.intervals.send(last);
        drop(self.intervals);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}
