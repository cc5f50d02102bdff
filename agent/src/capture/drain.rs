//! The thread that empties the rings and puts their records in time order. It does nothing slow.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::{EventfdFlags, epoll};

use super::cpu::Cpu;
use super::decode::{self, Decoded};
use super::programs::Programs;
use super::{CaptureError, queue};
use crate::pipeline::now;
use crate::records::RecordKind;

/// No sample wakes the thread; only these timers do, or a ring that is filling up.
const QUIET_PAUSE: Duration = Duration::from_millis(450);
/// While processes start or tables are missing, files should be opened and tables loaded soon.
const BUSY_PAUSE: Duration = Duration::from_millis(50);
/// A record this young may still have an older one being written on another CPU.
const SETTLE_NANOS: u64 = 2_000_000;

const STOP_TOKEN: u64 = 1;

/// Ends sampling; what was taken until then is still delivered.
#[derive(Clone)]
pub struct Stopper(Arc<OwnedFd>);

impl Stopper {
    pub fn stop(&self) {
        // Writing 1 to an eventfd cannot fail.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

pub struct Drainer {
    programs: Programs,
    cpus: Vec<Cpu>,
    queue: queue::Sender,
    walks_in_kernel: bool,
    poller: OwnedFd,
    stopper: Stopper,
    /// Records that were too young at the last drain.
    held: Vec<Decoded>,
    /// The kernel's count of dropped samples at the last drain, by event.
    dropped: Vec<u64>,
}

impl Drainer {
    pub fn new(
        programs: Programs,
        cpus: Vec<Cpu>,
        queue: queue::Sender,
        walks_in_kernel: bool,
    ) -> Result<Self, CaptureError> {
        let watch = || -> rustix::io::Result<_> {
            let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let stop = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?;
            // Edge-triggered, since the BPF ring counts as readable from its first sample on.
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&poller, &stop, epoll::EventData::new_u64(STOP_TOKEN), flags)?;
            for ring in cpus.iter().flat_map(Cpu::ring_fds).chain([programs.samples.as_fd()]) {
                epoll::add(&poller, ring, epoll::EventData::new_u64(0), flags)?;
            }
            Ok((poller, Stopper(Arc::new(stop))))
        };
        let (poller, stopper) = watch().map_err(|source| CaptureError::system("watch the rings", source))?;
        let dropped = vec![0; queue.events()];
        Ok(Self { programs, cpus, queue, walks_in_kernel, poller, stopper, held: Vec::new(), dropped })
    }

    pub fn spawn(self) -> Result<Stopper, CaptureError> {
        let stopper = self.stopper.clone();
        let thread = std::thread::Builder::new().name("hotspur-drain".into()).spawn(|| self.run());
        thread.map_err(|source| CaptureError::system("start a thread", source))?;
        Ok(stopper)
    }

    fn run(mut self) {
        let mut pause = BUSY_PAUSE;
        let mut ready = Vec::with_capacity(2 * self.cpus.len() + 2);
        loop {
            ready.clear();
            // An interrupted wait is merely a short one.
            let _ = epoll::wait(&self.poller, spare_capacity(&mut ready), pause.try_into().ok().as_ref());
            if ready.iter().any(|event| { event.data }.u64() == STOP_TOKEN) {
                break;
            }
            pause = self.drain(false);
        }
        self.cpus.iter().for_each(Cpu::stop_sampling);
        self.drain(true);
    }

    /// Returns how long to wait until the next drain.
    fn drain(&mut self, is_last: bool) -> Duration {
        let started = now().as_nanos() as u64;
        // No record is held twice, so the list stays short whatever the clocks do.
        let newest_held = self.held.last().map_or(0, |held| held.record.time);
        let until = if is_last { started } else { started.saturating_sub(SETTLE_NANOS).max(newest_held) };

        let mut side_band = Vec::new();
        while let Some(bytes) = self.programs.samples.next() {
            let decoded = decode::sample(&bytes);
            // Samples can arrive as fast as they are read; the other rings need their turn.
            let is_recent = decoded.as_ref().is_some_and(|decoded| decoded.record.time > started + SETTLE_NANOS);
            self.held.extend(decoded);
            if is_recent && !is_last {
                break;
            }
        }
        for cpu in &mut self.cpus {
            cpu.drain(&self.programs.marks, &mut side_band);
        }
        let is_busy = side_band.iter().any(|record| matches!(record.kind, RecordKind::Exec { .. }))
            || (self.walks_in_kernel && self.held.iter().any(|held| held.awaited_copy.is_some()));
        self.held.extend(side_band.into_iter().map(|record| Decoded { record, awaited_copy: None }));
        self.held.sort_by_key(|held| held.record.time);
        self.count_dropped();
        self.programs.flush_log();

        let settled = self.held.partition_point(|held| is_last || held.record.time <= until);
        let records = self.held.drain(..settled).map(|Decoded { mut record, awaited_copy }| {
            if let (RecordKind::Sample(sample), Some((cpu, key))) = (&mut record.kind, awaited_copy)
                && let Ok(index) = self.cpus.binary_search_by_key(&cpu, |cpu| cpu.number)
                && let Some(copy) = self.cpus[index].take_copy(key)
            {
                sample.user_stack = copy;
            }
            record
        });
        self.queue.send(records, until, is_last);
        if is_busy { BUSY_PAUSE } else { QUIET_PAUSE }
    }

    fn count_dropped(&mut self) {
        for (event, counted) in self.dropped.iter_mut().enumerate() {
            let total = self.programs.dropped(event).unwrap_or(*counted);
            self.queue.count_ring_full(event, total.saturating_sub(*counted));
            *counted = total;
        }
    }
}
