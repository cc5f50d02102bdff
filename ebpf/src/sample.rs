//! The program that runs on every perf event overflow.

use aya_log_ebpf::warn;
use hotspur_abi::config::{
    EventState, FEATURE_BRANCHES, FEATURE_CALL_STACK, FIRST_PID_NAMESPACE, MARK_TARGET, SamplingKind, TaskSelection,
};
use hotspur_abi::sample::{
    BRANCH_WORDS, MAX_BRANCHES, MAX_CHAIN_FRAMES, MAX_KERNEL_FRAMES, SampleHeader, StackEnd, USER_COPIED,
    USER_IN_BRANCHES, USER_KERNEL_THREAD, USER_NONE, USER_WALKED,
};

use crate::kernel::{self, EventContext};
use crate::maps::{self, RECORD_WORDS, Record, config, offsets};
use crate::sample_data::SampleData;
use crate::task::KernelTask;
use crate::{waits, walk};

/// A longer silence of the timer is taken for a paused machine, and charged to nobody.
const MAX_CATCH_UP_NANOS: u64 = 50_000_000;
/// The kernel's MAX_INTERRUPTS, with which it marks an event that it stops until the next tick.
const THROTTLED: u64 = u64::MAX;

// aya's `#[perf_event]` always returns 0. These return 1 to have the kernel copy the user stack.

#[unsafe(no_mangle)]
#[unsafe(link_section = "perf_event")]
pub extern "C" fn sample_and_walk(context: EventContext) -> u32 {
    u32::from(sample::<true>(context) == Some(USER_COPIED))
}

/// Reads no user memory itself, and needs nothing newer than Linux 5.10.
#[unsafe(no_mangle)]
#[unsafe(link_section = "perf_event")]
pub extern "C" fn sample_and_copy(context: EventContext) -> u32 {
    u32::from(sample::<false>(context) == Some(USER_COPIED))
}

/// Returns what became of the user stack, if a sample was sent.
#[inline(always)]
fn sample<const WALK: bool>(context: EventContext) -> Option<u8> {
    let pointers = context.pointers()?;
    let id: u64 = kernel::read(pointers.event + u64::from(offsets().perf_event_id))?;
    let Some(event) = maps::event(id) else {
        warn!(&context.for_logging(), "a sample came from perf event {}, which the agent did not open", id);
        return None;
    };
    let data = SampleData(pointers.data);
    let is_timer = event.kind == SamplingKind::Timer as u32;
    let period = if is_timer { elapsed_periods(context, event, pointers.event) } else { data.period() };
    let task = KernelTask::current();
    // In the first pid namespace, one helper gives what otherwise takes nine reads.
    let numbers = (config().pid_namespace == FIRST_PID_NAMESPACE).then(kernel::current_pid_and_tid);
    let pid = match numbers {
        Some((pid, _)) => pid,
        None => task.pid().or_else(|| maps::pid_at_end(task).filter(|_| task.is_reaped()))?,
    };
    if !is_selected(event, pid) {
        return None;
    }
    let occurrences = if event.kind == SamplingKind::OffCpu as u32 { waits::choose(event, task)? } else { 1 };

    let scratch = maps::scratch()?;
    let (record, registers) = (&mut scratch.record, &mut scratch.walk.cursor.sampled);
    kernel::read_into(registers, pointers.registers)?;
    record.header.kernel_frames =
        if registers.is_user_mode() { 0 } else { context.kernel_stack(&mut record.frames[..MAX_KERNEL_FRAMES]) };
    if pid == 0 && !is_in_softirq(record) {
        return None;
    }
    let header = &mut record.header;
    header.time = data.time();
    header.period = period;
    header.ip = registers.ip;
    header.pid = pid;
    header.tid = numbers.map_or_else(|| task.tid().unwrap_or(pid), |(_, tid)| tid);
    header.cpu = kernel::cpu();
    header.event = event.index as u16;
    header.user_frames = 0;
    header.occurrences = occurrences;
    header.features = event.features;
    data.fill_in_weight(header);
    kernel::current_thread_name(&mut header.thread_name);

    let is_cut = u32::from(header.kernel_frames) >= config().max_kernel_frames.max(1);
    scratch.record.header.user_stack = if is_cut {
        // User frames would seem to have called the last kernel frame that was kept.
        scratch.record.header.stack_end = StackEnd::TooDeep as u8;
        USER_WALKED
    } else if pid == 0 || task.is_kernel_thread() {
        USER_KERNEL_THREAD
    } else if !task.has_memory() {
        USER_NONE
    } else if event.features & FEATURE_CALL_STACK != 0 {
        USER_IN_BRANCHES
    } else if WALK {
        walk::user_stack(scratch)
    } else {
        USER_COPIED
    };
    let record = &mut scratch.record;
    if record.header.user_stack == USER_COPIED {
        // A copy ends with its size or its stack, where frame pointers may lead on.
        let start = usize::from(record.header.kernel_frames).min(MAX_KERNEL_FRAMES);
        record.header.user_frames = context.user_chain(&mut record.frames[start..start + MAX_CHAIN_FRAMES]);
    }
    record.header.branches = if event.features & FEATURE_BRANCHES != 0 { append_branches(context, record) } else { 0 };
    send(record)?;
    if event.kind == SamplingKind::OffCpu as u32 {
        waits::await_end(task, record.header.tid, record.header.time);
    }
    Some(record.header.user_stack)
}

/// A late or throttled timer skips beats without saying so. This sample stands for those too, unless
/// it may be late because a hypervisor stole the time, and the kernel charges that to no task.
#[inline(always)]
fn elapsed_periods(context: EventContext, event: &mut EventState, perf_event: u64) -> u64 {
    let period = event.timer_period;
    let Some(running) = context.running_time() else { return period };
    let elapsed = running.wrapping_sub(event.timer_charged);
    let may_be_stolen = event.steal_is_accounted != 0 && event.was_throttled == 0;
    let interrupts = kernel::read::<u64>(perf_event + u64::from(offsets().perf_event_interrupts));
    event.was_throttled = u32::from(interrupts == Some(THROTTLED));
    if may_be_stolen || elapsed > period + MAX_CATCH_UP_NANOS {
        event.timer_charged = running;
        return period;
    }
    let charged = (elapsed.checked_div(period).unwrap_or(1) * period).max(period);
    event.timer_charged = running.min(event.timer_charged + charged);
    charged
}

#[inline(always)]
fn is_selected(event: &EventState, pid: u32) -> bool {
    event.selection == TaskSelection::All as u32
        || (maps::mark(pid) == MARK_TARGET) == (event.selection == TaskSelection::Marked as u32)
}

#[inline(always)]
fn is_in_softirq(record: &Record) -> bool {
    let softirq = config().softirq_start..config().softirq_end;
    // The helper zeroes the frames past the stack's end.
    record.header.kernel_frames != 0 && record.frames[..MAX_KERNEL_FRAMES].iter().any(|frame| softirq.contains(frame))
}

#[inline(always)]
fn frames_of(record: &Record) -> usize {
    usize::from(record.header.kernel_frames) + usize::from(record.header.user_frames)
}

#[inline(always)]
fn append_branches(context: EventContext, record: &mut Record) -> u32 {
    const ROOM: usize = MAX_BRANCHES * BRANCH_WORDS;
    let start = frames_of(record).min(RECORD_WORDS - ROOM);
    (context.branch_records(&mut record.frames[start..start + ROOM]) / BRANCH_WORDS) as u32
}

#[inline(always)]
fn send(record: &Record) -> Option<()> {
    let words = frames_of(record) + record.header.branches as usize * BRANCH_WORDS;
    let len = size_of::<SampleHeader>() + 8 * words.min(RECORD_WORDS);
    // SAFETY: `Record` is plain bytes without padding, and `len` is at most its size.
    let bytes = unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast::<u8>(), len) };
    maps::send(bytes).inspect_err(|_| maps::count_dropped(record.header.event.into())).ok()
}
