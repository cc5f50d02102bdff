//! One CPU's perf events and rings.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use hotspur_abi::config::{self as abi, EventState, SamplingKind, TaskSelection};
use hotspur_abi::thinning::Thinner;
use hotspur_abi::timer::TimerAccount;
use hotspur_memory::{Detail, MemoryBudget};
use hotspur_pipeline::records::Record;
use perf_event_open_sys::bindings as sys;
use procfs::{CurrentSI, KernelStats};

use super::copies::Copies;
use super::event::{self, PlannedEvent, Variant};
use super::perf_event::{PerfEvent, Times, record_layout};
use super::perf_ring::PerfRing;
use super::programs::{Marks, Programs};
use super::scope::EventScope;
use super::{CaptureError, decode, privileges};

/// Whether the kernel accounts for time that a hypervisor steals. A guest that does has counted some by the end of its
/// boot.
static STEAL_IS_ACCOUNTED: LazyLock<bool> =
    LazyLock::new(|| KernelStats::current().is_ok_and(|stats| stats.total.steal.is_some_and(|ticks| ticks > 0)));

const SIDE_BAND_RING_BYTES: usize = 256 << 10;
/// Holds at least one of the largest records.
pub const SMALLEST_RING_BYTES: usize = 64 << 10;
pub const LARGEST_RING_BYTES: usize = 4 << 20;

/// What to open on every CPU.
pub struct Plan {
    pub events: Vec<PlannedEvent>,
    pub scopes: Vec<EventScope>,
    /// No ring is larger.
    pub ring_limit: usize,
    /// Whether every stack is copied, and not only those that the kernel has no rules for yet.
    pub copies_all: bool,
}

/// Side-band records (forks, execs, mappings) have a ring of their own, so that a flood of stack copies cannot crowd
/// them out.
pub struct Cpu {
    pub number: u32,
    side_band: Group,
    /// By event; `None` where this kind of core lacks it.
    sampling: Vec<Option<Sampler>>,
    /// The id of the side-band event that reports all processes though only marked ones are targets. Its records must
    /// be filtered.
    unfiltered_id: Option<u64>,
    /// The ids of the events that are in the BPF programs' map.
    registered: Vec<u64>,
}

struct Sampler {
    group: Group,
    copies: Copies,
    /// As last read.
    times: Times,
}

/// One event for each scope, all writing to the ring of the first.
struct Group {
    events: Vec<PerfEvent>,
    leaders: Vec<PerfEvent>,
    ring: PerfRing,
}

impl Cpu {
    pub fn open(number: u32, plan: &Plan, programs: &mut Programs) -> Result<Self, CaptureError> {
        let failed = |source| CaptureError::system(format!("set up sampling on CPU {number}"), source);
        let side_band = Variant { cpus: None, attr: event::side_band(), leader: None, is_ibs: false };
        let side_band = Group::open(&side_band, plan, number, SIDE_BAND_RING_BYTES)?;
        let unfiltered = plan.scopes.iter().position(|scope| scope.selection == TaskSelection::Marked);
        let unfiltered_id = unfiltered.map(|index| side_band.events[index].id()).transpose().map_err(failed)?;

        let (mut sampling, mut states) = (Vec::new(), Vec::new());
        for (index, planned) in (0..).zip(&plan.events) {
            let Some(variant) = &planned.variant_for(number) else {
                sampling.push(None);
                continue;
            };
            let group = Group::open(variant, plan, number, copy_ring_bytes(planned, variant, plan.copies_all))?;
            if let Some(starter) = programs.wait_starter().filter(|_| planned.kind == SamplingKind::OffCpu) {
                group.leaders.iter().try_for_each(|leader| leader.attach(starter)).map_err(failed)?;
            }
            for (event, scope) in group.events.iter().zip(&plan.scopes) {
                event.attach(programs.sampler()).map_err(failed)?;
                let state = EventState {
                    timer: TimerAccount::new(planned.nanos, *STEAL_IS_ACCOUNTED),
                    thinner: Thinner::new(planned.samples_per_second),
                    index,
                    kind: planned.kind as u8,
                    selection: scope.selection as u8,
                    features: features(planned, variant),
                    ..bytemuck::Zeroable::zeroed()
                };
                states.push((event.id().map_err(failed)?, state));
            }
            sampling.push(Some(Sampler { group, copies: Copies::default(), times: Times::default() }));
        }
        // Last, so that a failure above leaves nothing behind in the programs' map.
        states.iter().try_for_each(|(id, state)| programs.register_event(*id, *state))?;
        Ok(Self { number, side_band, sampling, unfiltered_id, registered: states.iter().map(|(id, _)| *id).collect() })
    }

    pub fn close(self, programs: &mut Programs) {
        self.stop_sampling();
        self.registered.iter().for_each(|id| programs.unregister_event(*id));
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        [&self.side_band].into_iter().chain(self.sampling.iter().flatten().map(|sampler| &sampler.group))
    }

    pub fn enable(&self) -> Result<(), CaptureError> {
        let mut events = self.groups().flat_map(|group| group.events.iter().chain(&group.leaders));
        let enabled = events.try_for_each(|event| event.set_enabled(true));
        enabled.map_err(|source| CaptureError::system(format!("start sampling on CPU {}", self.number), source))
    }

    pub fn stop_sampling(&self) {
        let groups = self.sampling.iter().flatten().map(|sampler| &sampler.group);
        for event in groups.flat_map(|group| group.events.iter().chain(&group.leaders)) {
            // It fails only for an event that is dead already.
            let _ = event.set_enabled(false);
        }
    }

    /// These become readable when a ring is filling up.
    pub fn ring_fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.groups().filter_map(|group| Some(group.events.first()?.as_fd()))
    }

    /// Adds the targets' side-band records to `records`, and keeps stack copies for [`Self::copies`].
    pub fn drain(&mut self, marks: &Marks, budget: &MemoryBudget, records: &mut Vec<Record>) {
        for Sampler { group, copies, .. } in self.sampling.iter_mut().flatten() {
            // Always keep one copy, however short memory is: unwinding copies is what loads the kernel's tables.
            let mut is_first = true;
            group.ring.drain(|raw, event| {
                if (std::mem::take(&mut is_first) || budget.allows(Detail::StackCopies, raw.body.rest.len()))
                    && let Some(copy) = decode::stack_copy(raw, event)
                {
                    copies.add(copy);
                }
            });
        }
        self.side_band.ring.drain(|raw, event| {
            // A marked process in a target cgroup is reported by two events, and a second record of its fork would
            // pass for the reuse of its pid. So the cgroups' events stand only for the unmarked ones.
            let is_wanted =
                |unfiltered| decode::is_of_marked(raw, marks) == (event.id_in_trailer(raw.body) == Some(unfiltered));
            records.extend(decode::side_band(raw, event, || self.unfiltered_id.is_none_or(is_wanted)));
        });
    }

    pub fn copies(&mut self, event: usize) -> Option<&mut Copies> {
        Some(&mut self.sampling.get_mut(event)?.as_mut()?.copies)
    }

    /// An event's times since the last call. Reading them interrupts this CPU.
    pub fn take_times(&mut self, event: usize) -> Option<Times> {
        let Sampler { group, times, .. } = self.sampling.get_mut(event)?.as_mut()?;
        let total = group.events.iter().try_fold(Times::default(), |sum, event| Some(sum.plus(event.times()?)))?;
        Some(total.since(std::mem::replace(times, total)))
    }

    /// The time of the oldest sample whose stack the kernel may be copying just now.
    pub fn copy_under_way(&self, since: u64) -> Option<u64> {
        self.sampling
            .iter()
            .flatten()
            .filter_map(|sampler| sampler.copies.under_way())
            .filter(|time| *time > since)
            .min()
    }

    pub fn drop_copies_until(&mut self, time: u64) {
        self.sampling.iter_mut().flatten().for_each(|sampler| sampler.copies.drop_until(time));
    }
}

/// The largest size that each of one CPU's perf rings may need.
pub fn ring_sizes(events: &[PlannedEvent]) -> Vec<usize> {
    let of_copies =
        |planned: &PlannedEvent| planned.variants.iter().map(|variant| copy_ring_bytes(planned, variant, true)).max();
    events.iter().filter_map(of_copies).chain([SIDE_BAND_RING_BYTES]).collect()
}

/// Room for a quarter second of copies if every stack is copied, and otherwise an eighth. A copy takes its full size in
/// the ring, however short the stack.
fn copy_ring_bytes(planned: &PlannedEvent, variant: &Variant, copies_all: bool) -> usize {
    let bytes = (planned.samples_per_second as usize / if copies_all { 4 } else { 8 }).max(16)
        * variant.attr.sample_stack_user as usize;
    bytes.next_power_of_two().clamp(SMALLEST_RING_BYTES, LARGEST_RING_BYTES)
}

fn features(planned: &PlannedEvent, variant: &Variant) -> u8 {
    let features = [
        (abi::FEATURE_WEIGHT, variant.asks_for(sys::PERF_SAMPLE_DATA_SRC)),
        (abi::FEATURE_WEIGHT_STRUCT, variant.asks_for(sys::PERF_SAMPLE_WEIGHT_STRUCT)),
        (abi::FEATURE_BRANCHES, planned.branches.is_some()),
        (abi::FEATURE_CALL_STACK, planned.branches.is_some_and(|filter| filter.is_call_stack())),
        (abi::FEATURE_PRECISE, variant.is_ibs || variant.attr.precise_ip() > 0),
    ];
    features.into_iter().filter(|(_, is_on)| *is_on).map(|(bit, _)| bit).sum()
}

/// The event, and its group's leader if it needs one.
pub fn open_variant(
    variant: &Variant,
    cpu: u32,
    cgroup: Option<BorrowedFd>,
) -> io::Result<(PerfEvent, Option<PerfEvent>)> {
    let leader = variant.leader.map(|attr| PerfEvent::open(attr, cpu, cgroup, None)).transpose()?;
    Ok((PerfEvent::open(variant.attr, cpu, cgroup, leader.as_ref())?, leader))
}

impl Group {
    fn open(variant: &Variant, plan: &Plan, cpu: u32, ring_bytes: usize) -> Result<Self, CaptureError> {
        let failed = |source: io::Error| match source.raw_os_error() {
            Some(libc::EPERM) => CaptureError::LockedMemory,
            _ => CaptureError::system(format!("map a perf ring on CPU {cpu}"), source),
        };
        let (mut variant, ring_bytes) = (variant.clone(), ring_bytes.min(plan.ring_limit));
        variant.attr.set_watermark(1);
        variant.attr.__bindgen_anon_2.wakeup_watermark = ring_bytes as u32 / 4;
        let open = |scope: &EventScope| {
            open_variant(&variant, cpu, scope.cgroup_fd()).map_err(|source| explain_open(source, scope))
        };
        let (events, leaders): (Vec<_>, Vec<_>) = plan.scopes.iter().map(open).collect::<Result<_, _>>()?;
        let ring = PerfRing::map(&events[0], ring_bytes, record_layout(&variant.attr)).map_err(failed)?;
        events[1..].iter().try_for_each(|event| event.share_ring_of(&events[0])).map_err(failed)?;
        Ok(Self { events, leaders: leaders.into_iter().flatten().collect(), ring })
    }
}

fn explain_open(source: io::Error, scope: &EventScope) -> CaptureError {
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
