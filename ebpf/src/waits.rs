//! Off-CPU time. A stack can be had only as a task leaves the CPU, and the wait's length only as it returns.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use hotspur_abi::config::EventState;
use hotspur_abi::sample::WaitEnd;

use crate::kernel;
use crate::maps::{self, Blocked};
use crate::task::KernelTask;

const WINDOW_NANOS: u64 = 100_000_000;
/// On each CPU. Past this, stacks are taken at random, so the cost stops growing with the switch rate.
const STACKS_PER_WINDOW: u32 = 200;

/// How many waits this one stands for, if its stack is to be taken. The choice cannot depend on the wait's
/// length, which is what keeps totals unbiased.
#[inline(always)]
pub fn choose(event: &mut EventState, task: KernelTask) -> Option<u32> {
    if !task.is_blocking() {
        return None;
    }
    let now = kernel::monotonic_time();
    let elapsed = now.wrapping_sub(event.window_start);
    if elapsed >= WINDOW_NANOS {
        event.waits_before = if elapsed < 2 * WINDOW_NANOS { event.waits_now } else { 0 };
        (event.window_start, event.waits_now) = (now, 0);
    }
    event.waits_now += 1;
    // A task that seldom blocks costs little, and each of its waits matters.
    let blocks_often = maps::blocked(task)
        .is_some_and(|last| now.wrapping_sub(core::mem::replace(&mut last.since, now)) < WINDOW_NANOS);
    let one_in = if blocks_often { event.waits_now.max(event.waits_before) / STACKS_PER_WINDOW + 1 } else { 1 };
    (kernel::random().checked_rem(one_in) == Some(0)).then_some(one_in)
}

/// Call once the stack has been sent.
#[inline(always)]
pub fn await_end(task: KernelTask, tid: u32, since: u64) {
    let awaited = Blocked { since, awaited_tid: tid.into() };
    match maps::blocked(task) {
        Some(entry) => *entry = awaited,
        None => maps::add_blocked(task, &awaited),
    }
}

/// The tracepoint's own `preempt` argument misses most preemptions, so only the incoming task is read.
#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn on_switch(context: RawTracePointContext) {
    let Some(entry) = maps::blocked(KernelTask(context.arg(2))) else { return };
    let tid = core::mem::take(&mut entry.awaited_tid);
    if tid != 0 {
        // If it finds no room, the agent counts the wait as unfinished.
        let _ = maps::send(bytemuck::bytes_of(&WaitEnd { time: kernel::monotonic_time(), tid }));
    }
}
