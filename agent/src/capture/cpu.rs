//! One CPU's perf events and rings.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use hotspur_abi::config::{EventState, Selection};
use perf_event_open_sys::bindings::perf_event_attr;
use procfs::{CurrentSI, KernelStats};

use super::decode::{self, CopyKey};
use super::event::{PerfEventSpec, side_band_attributes};
use super::perf_event::{PerfEvent, record_layout};
use super::perf_ring::PerfRing;
use super::programs::{Marks, Programs};
use super::scope::Scope;
use super::{CaptureError, privileges};
use crate::records::{Record, RecordKind, UserStack};

/// A guest that is told of steal time has seen some by the time it has booted.
static STEAL_IS_ACCOUNTED: LazyLock<bool> =
    LazyLock::new(|| KernelStats::current().is_ok_and(|stats| stats.total.steal.is_some_and(|ticks| ticks > 0)));

const SIDE_BAND_RING_BYTES: usize = 256 << 10;
/// Holds at least one of the largest records.
const SMALLEST_RING_BYTES: usize = 64 << 10;
const LARGEST_COPY_RING_BYTES: usize = 4 << 20;

/// What to open on every CPU.
pub struct Plan<'a> {
    pub specs: Vec<PerfEventSpec>,
    pub scopes: &'a [Scope],
    pub stack_copy: u32,
}

impl Plan<'_> {
    /// A copy takes its full size in the ring, however short the stack. This holds a quarter second's.
    fn copy_ring_bytes(&self) -> usize {
        let per_second: u64 = self.specs.iter().map(PerfEventSpec::samples_per_second).sum();
        let copies = (per_second as usize / 4).max(16);
        (copies * self.stack_copy as usize).next_power_of_two().clamp(SMALLEST_RING_BYTES, LARGEST_COPY_RING_BYTES)
    }
}

/// Side-band records and stack copies have a ring each, so that a flood of copies costs no names.
pub struct Cpu {
    pub number: u32,
    side_band: Group,
    sampling: Group,
    /// The side-band event that sees all processes though only marked ones are targets.
    unfiltered_id: Option<u64>,
    copies: VecDeque<(CopyKey, UserStack)>,
}

/// Events that write to the ring of the first.
struct Group {
    events: Vec<PerfEvent>,
    ring: PerfRing,
}

impl Cpu {
    pub fn open(number: u32, plan: &Plan, programs: &mut Programs) -> Result<Self, CaptureError> {
        let failed = |source| CaptureError::system(format!("set up sampling on CPU {number}"), source);
        let side_band: Vec<_> = plan.scopes.iter().map(|scope| (side_band_attributes(), scope)).collect();
        let side_band = Group::open(&side_band, number, SIDE_BAND_RING_BYTES)?;
        let unfiltered = plan.scopes.iter().position(|scope| scope.selection == Selection::Marked);
        let unfiltered_id = unfiltered.map(|index| side_band.events[index].id()).transpose().map_err(failed)?;

        let pairs =
            || plan.specs.iter().enumerate().flat_map(|spec| plan.scopes.iter().map(move |scope| (spec, scope)));
        let sampling: Vec<_> = pairs().map(|((_, spec), scope)| (spec.attributes(plan.stack_copy), scope)).collect();
        let sampling = Group::open(&sampling, number, plan.copy_ring_bytes())?;
        for (event, ((index, spec), scope)) in sampling.events.iter().zip(pairs()) {
            let state = EventState {
                timer_period: spec.timer_period,
                timer_charged: 0,
                was_throttled: 0,
                steal_is_accounted: (*STEAL_IS_ACCOUNTED).into(),
                index: index as u32,
                selection: scope.selection as u32,
            };
            programs.register_event(event.id().map_err(failed)?, state)?;
            event.attach(programs.sampler()).map_err(failed)?;
        }
        Ok(Self { number, side_band, sampling, unfiltered_id, copies: VecDeque::new() })
    }

    pub fn enable(&self) -> Result<(), CaptureError> {
        let mut events = self.side_band.events.iter().chain(&self.sampling.events);
        let enabled = events.try_for_each(|event| event.set_enabled(true));
        enabled.map_err(|source| CaptureError::system(format!("start sampling on CPU {}", self.number), source))
    }

    pub fn stop_sampling(&self) {
        for event in &self.sampling.events {
            // It fails only for an event that is dead already.
            let _ = event.set_enabled(false);
        }
    }

    /// These become readable when a ring is filling up.
    pub fn ring_fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [&self.side_band, &self.sampling].into_iter().filter_map(|group| Some(group.events.first()?.as_fd()))
    }

    /// Adds the targets' side-band records to `records`, and keeps stack copies for [`Self::take_copy`].
    pub fn drain(&mut self, marks: &Marks, records: &mut Vec<Record>) {
        self.sampling.ring.drain(|raw| self.copies.extend(decode::stack_copy(raw)));
        self.side_band.ring.drain(|raw| {
            if decode::is_of_interest(raw, (raw.id() == self.unfiltered_id).then_some(marks))
                && let Some((time, kind)) = raw.timestamp().zip(RecordKind::from_side_band(raw))
            {
                records.push(Record { time, kind });
            }
        });
    }

    /// Samples must ask in time order.
    pub fn take_copy(&mut self, sample: CopyKey) -> Option<UserStack> {
        while self.copies.front().is_some_and(|(copy, _)| copy.is_long_before(sample)) {
            self.copies.pop_front();
        }
        // An NMI's sample can overtake the one that it interrupted.
        let position = self.copies.iter().take(4).position(|(copy, _)| copy.matches(sample))?;
        self.copies.remove(position).map(|(_, stack)| stack)
    }
}

impl Group {
    /// Makes do with a smaller ring if the locked-memory limit demands it.
    fn open(members: &[(perf_event_attr, &Scope)], cpu: u32, mut ring_bytes: usize) -> Result<Self, CaptureError> {
        let failed = |source: io::Error| CaptureError::system(format!("map a perf ring on CPU {cpu}"), source);
        loop {
            let open = |(attr, scope): &(perf_event_attr, &Scope)| {
                let mut attr = *attr;
                attr.set_watermark(1);
                attr.__bindgen_anon_2.wakeup_watermark = ring_bytes as u32 / 4;
                PerfEvent::open(attr, cpu, scope.cgroup_fd()).map_err(|source| explain_open(source, scope))
            };
            let events = members.iter().map(open).collect::<Result<Vec<_>, _>>()?;
            let layout = record_layout(&members[0].0).map_err(failed)?;
            match PerfRing::map(&events[0], ring_bytes, layout) {
                Ok(ring) => {
                    events[1..].iter().try_for_each(|event| event.share_ring_of(&events[0])).map_err(failed)?;
                    return Ok(Self { events, ring });
                }
                Err(error) if error.raw_os_error() != Some(libc::EPERM) => return Err(failed(error)),
                Err(_) if ring_bytes > SMALLEST_RING_BYTES => ring_bytes /= 2,
                Err(_) => {
                    let advice = "there is no locked memory left for the perf rings; raise the limit \
                                  (`ulimit -l 8192`), or grant CAP_IPC_LOCK";
                    return Err(CaptureError::Denied(advice.into()));
                }
            }
        }
    }
}

fn explain_open(source: io::Error, scope: &Scope) -> CaptureError {
    match (source.raw_os_error(), &scope.cgroup) {
        (Some(libc::EACCES | libc::EPERM | libc::ENOSYS), _) => privileges::perf_event_denied(),
        (Some(libc::ENOENT | libc::EBADF), Some(cgroup)) => CaptureError::Cgroup {
            path: cgroup.path.clone(),
            problem: "its hierarchy has no perf_event controller; give the same cgroup under \
                      /sys/fs/cgroup/perf_event if that exists, otherwise in the cgroup v2 tree"
                .into(),
        },
        _ => CaptureError::system("open a perf event", source),
    }
}
