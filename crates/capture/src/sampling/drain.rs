//! The thread that empties the rings and puts their records in time order. It does nothing slow.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hotspur_abi::config::DroppedSamples;
use hotspur_abi::deep_stack::PAGE_BYTES;
use hotspur_pipeline::records::{Record, RecordKind, StackPart, UserStack};
use rustix::buffer::spare_capacity;
use rustix::event::{EventfdFlags, epoll};

use super::cpu_limit::{CpuGovernor, own_cpu_time};
use super::cpus::Cpus;
use super::decode::{self, Decoded};
use super::deep_stacks::DeepStacks;
use super::programs::Programs;
use super::roots::Roots;
use super::sizes::DEEP_RING_BYTES;
use super::waits::Waits;
use super::{CaptureError, LOST_RING_BUSY, LOST_RING_FULL, LOST_WAIT_UNFINISHED, queue};
use crate::now;

/// The milliseconds between drains. No sample wakes the thread; only this timer does, a target's exec, or a ring that
/// is filling up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DrainPace {
    Eager = BUSY_PAUSE.as_millis() as isize,
    Usual = 450,
    Calm = 1000,
}

/// Whatever the pace, while processes are starting.
const BUSY_PAUSE: Duration = Duration::from_nanos(hotspur_abi::config::BUSY_PAUSE_NANOS);
/// Records younger than this are held back, since an older one may still be being written on another CPU.
const SETTLE_NANOS: u64 = 2_000_000;
/// How long a sample waits for its stack copy, or a copy for its sample. A hypervisor can pause a CPU between the two.
const COPY_PATIENCE_NANOS: u64 = 200_000_000;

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
    /// A [`DrainPace`], which the thread that takes the records sets.
    pub pause_millis: Arc<AtomicU32>,
    programs: Programs,
    cpus: Cpus,
    roots: Roots,
    deep_stacks: DeepStacks,
    queue: queue::Sender,
    waits: Option<Waits>,
    governor: Option<CpuGovernor>,
    walks_in_kernel: bool,
    poller: OwnedFd,
    stopper: Stopper,
    /// Records that were too young at the last drain.
    held: Vec<Decoded>,
    /// The kernel's count of dropped samples at the last drain, by event.
    dropped: Vec<DroppedSamples>,
    /// Records up to this time have been handed on.
    sent_until: u64,
}

impl Drainer {
    pub fn new(
        programs: Programs,
        cpus: Cpus,
        queue: queue::Sender,
        waits: Option<Waits>,
        governor: Option<CpuGovernor>,
        walks_in_kernel: bool,
    ) -> Result<Self, CaptureError> {
        let watch = || -> rustix::io::Result<_> {
            let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let stop = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?;
            // Edge-triggered, since the BPF ring counts as readable from its first sample on.
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&poller, &stop, epoll::EventData::new_u64(STOP_TOKEN), flags)?;
            for ring in [&programs.samples, &programs.doorbell, &programs.deep_stacks] {
                epoll::add(&poller, ring.as_fd(), epoll::EventData::new_u64(0), flags)?;
            }
            Ok((poller, Stopper(Arc::new(stop))))
        };
        let (poller, stopper) = watch().map_err(|source| CaptureError::system("watch the rings", source))?;
        let dropped = vec![DroppedSamples::default(); cpus.events()];
        Ok(Self {
            pause_millis: Arc::new(AtomicU32::new(DrainPace::Usual as u32)),
            programs,
            cpus,
            roots: Roots::new().map_err(|source| CaptureError::system("start a thread", source))?,
            deep_stacks: DeepStacks::default(),
            queue,
            waits,
            governor,
            walks_in_kernel,
            poller,
            stopper,
            held: Vec::new(),
            dropped,
            sent_until: 0,
        })
    }

    /// Turns sampling on, and moves to a thread of its own.
    pub fn start(mut self) -> Result<Stopper, CaptureError> {
        self.cpus.start(self.poller.as_fd())?;
        let stopper = self.stopper.clone();
        let thread = std::thread::Builder::new().name("hotspur-drain".into()).spawn(|| self.run());
        thread.map_err(|source| CaptureError::system("start a thread", source))?;
        Ok(stopper)
    }

    fn run(mut self) {
        let mut pause = BUSY_PAUSE;
        let mut ready = Vec::with_capacity(256);
        loop {
            ready.clear();
            // An interrupted wait is merely a short one.
            let _ = epoll::wait(&self.poller, spare_capacity(&mut ready), pause.try_into().ok().as_ref());
            if ready.iter().any(|event| { event.data }.u64() == STOP_TOKEN) {
                break;
            }
            pause = self.drain(false);
            self.keep_cpu_limit();
            let time = now().as_nanos() as u64;
            self.cpus.check_multiplexing(time, false);
            if self.cpus.follow_hotplug(time, &mut self.programs, self.poller.as_fd()) {
                self.held.push(Decoded::Complete(Record { time, kind: RecordKind::SideBandLost }));
            }
        }
        self.cpus.iter_mut().for_each(|cpu| cpu.stop_sampling());
        // Warn before sending the last records, since the program may exit once it has them.
        self.cpus.check_multiplexing(now().as_nanos() as u64, true);
        self.drain(true);
    }

    fn keep_cpu_limit(&mut self) {
        let used = || own_cpu_time() + self.programs.time_spent();
        if let Some(one_in) = self.governor.as_mut().and_then(|governor| governor.decide(now(), used)) {
            self.programs.slow_down(one_in);
        }
    }

    /// Returns how long to wait until the next drain.
    fn drain(&mut self, is_last: bool) -> Duration {
        // Ask the kernel who is blocked before reading the ring. Then the end of each wait that is over is in the ring,
        // unless it was lost.
        let asked = now().as_nanos() as u64;
        let is_audit_due = self.waits.as_ref().is_some_and(|waits| is_last || waits.is_audit_due(asked));
        let still_blocked = is_audit_due.then(|| self.programs.awaited_threads());
        let started = now().as_nanos() as u64;
        // Records held at the last drain go out now, unless a copy is late. So the list stays short whatever the clocks
        // do.
        let newest_held = self.held.last().map_or(0, Decoded::time);
        let mut until = if is_last { started } else { started.saturating_sub(SETTLE_NANOS).max(newest_held) };
        let mut is_busy = self.read_rings(if is_last { u64::MAX } else { started + SETTLE_NANOS });
        let given_up = started.saturating_sub(COPY_PATIENCE_NANOS).max(self.sent_until);
        let unfinished = self.cpus.iter_mut().filter_map(|cpu| cpu.copy_under_way(given_up)).min();
        if let Some(time) = unfinished.filter(|time| !is_last && *time <= until) {
            (until, is_busy) = (time - 1, true);
        }
        self.sent_until = until;
        self.held.sort_by_key(Decoded::time);
        self.count_dropped();
        self.programs.flush_log();

        let settled = self.held.partition_point(|held| is_last || held.time() <= until);
        let young = self.held.split_off(settled);
        let settled = std::mem::replace(&mut self.held, young);
        let mut records = Vec::new();
        for decoded in settled {
            self.waits.iter_mut().for_each(|waits| waits.cut(decoded.time().min(until), &mut records));
            records.extend(self.complete(decoded, started));
        }
        if let Some(waits) = &mut self.waits {
            if let Some(mut still_blocked) = still_blocked {
                still_blocked.extend(self.held.iter().filter_map(Decoded::woken_thread));
                waits.audit(asked.saturating_sub(SETTLE_NANOS), &still_blocked);
            }
            waits.cut(until, &mut records);
            records.extend(is_last.then(|| waits.end_all(until)).into_iter().flatten());
            self.queue.count_lost(waits.event, LOST_WAIT_UNFINISHED, std::mem::take(&mut waits.unfinished));
        }
        self.cpus.iter_mut().for_each(|cpu| cpu.drop_copies_until(until.saturating_sub(COPY_PATIENCE_NANOS)));
        self.deep_stacks.drop_until(until);
        self.queue.send(records.into_iter(), until, is_last);
        if is_busy { BUSY_PAUSE } else { Duration::from_millis(self.pause_millis.load(Relaxed).into()) }
    }

    /// Returns whether to drain again soon: a file was mapped, or the kernel lacked an unwind table.
    fn read_rings(&mut self, read_up_to: u64) -> bool {
        while self.programs.doorbell.next().is_some() {}
        // Samples can arrive as fast as they are read; the other rings need their turn.
        while self.held.last().is_none_or(|last| last.time() <= read_up_to)
            && let Some(bytes) = self.programs.samples.next()
        {
            let decoded = decode::ring_record(&bytes);
            if let Some(Decoded::Sample { time, sample, copy: Some(awaited) }) = &decoded
                && let Some(copies) = self.cpus.get_mut(awaited.cpu).and_then(|cpu| cpu.copies(sample.event))
            {
                copies.expect(*time);
            }
            self.held.extend(decoded);
        }
        // After the samples, since a stack's pages were sent before its sample.
        for _ in 0..DEEP_RING_BYTES.end / PAGE_BYTES {
            let Some(page) = self.programs.deep_stacks.next() else { break };
            self.deep_stacks.add(&page);
        }
        let mut side_band = Vec::new();
        for cpu in self.cpus.iter_mut() {
            cpu.drain(&self.programs.marks, &self.queue.budget, &mut side_band);
        }
        let is_busy = side_band
            .iter()
            .any(|record| matches!(&record.kind, RecordKind::Map { mapped, .. } if mapped.inode.number != 0))
            || (self.walks_in_kernel && self.held.iter().any(Decoded::lacked_a_table));
        self.roots.close_unused();
        for record in side_band {
            let root = match record.kind {
                RecordKind::Exec { pid } => self.roots.hold(pid).map(|root| RecordKind::Root { pid, root }),
                _ => None,
            };
            let root = root.map(|kind| Record { time: record.time, kind });
            self.held.extend([record].into_iter().chain(root).map(Decoded::Complete));
        }
        is_busy
    }

    /// Joins a sample with its stack copy, and a wait with its end.
    fn complete(&mut self, decoded: Decoded, read_until: u64) -> Option<Record> {
        match decoded {
            Decoded::Complete(record) => Some(record),
            Decoded::WaitEnd(end) => self.waits.as_mut()?.end(end),
            Decoded::Sample { time, mut sample, copy } => {
                if let Some(awaited) = copy
                    && let Some(copies) = self.cpus.get_mut(awaited.cpu).and_then(|cpu| cpu.copies(sample.event))
                    && let Some(mut stack) = copies.take(time, sample.tid, read_until)
                {
                    if let UserStack::Copied(copy) = &mut stack {
                        (copy.chain, copy.more) = (awaited.chain, self.deep_stacks.take(time, sample.tid));
                        let address = copy.registers.sp().wrapping_sub(awaited.red_zone.len() as u64);
                        copy.more.push(StackPart { address, bytes: awaited.red_zone });
                    }
                    sample.user_stack = stack;
                }
                match self.waits.as_mut().filter(|waits| waits.event == sample.event) {
                    Some(waits) => {
                        waits.begin(time, sample);
                        None
                    }
                    None => Some(Record { time, kind: RecordKind::Sample(sample) }),
                }
            }
        }
    }

    fn count_dropped(&mut self) {
        for (event, counted) in self.dropped.iter_mut().enumerate() {
            let total = self.programs.dropped(event).unwrap_or(*counted);
            self.queue.count_lost(event, LOST_RING_FULL, total.ring_full.saturating_sub(counted.ring_full));
            self.queue.count_lost(event, LOST_RING_BUSY, total.ring_busy.saturating_sub(counted.ring_busy));
            *counted = total;
        }
    }
}
