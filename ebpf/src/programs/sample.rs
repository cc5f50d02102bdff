//! The program that runs on every perf event overflow.

use aya_log_ebpf::warn;
use hotspur_abi::config::{
    EventState, FEATURE_BRANCHES, FEATURE_CALL_STACK, FEATURE_WEIGHT, FIRST_PID_NAMESPACE, INTERPRETER_SAMPLER,
    JIT_SAMPLER, PID_LIMIT, SamplingKind, TaskSelection,
};
use hotspur_abi::marks::MARK_TARGET;
use hotspur_abi::sample::{
    StackEnd, USER_COPIED, USER_EXCLUDED, USER_IN_BRANCHES, USER_KERNEL_THREAD, USER_NONE, USER_WALKED,
};
use hotspur_abi::sections::SampleSection;

use crate::access::kernel::{self, ContextPointers, EventContext};
use crate::access::maps::{self, Trigger, config, offsets};
use crate::access::rings;
use crate::access::sample_data::SampleData;
use crate::access::task::KernelTask;
use crate::programs::interpreters::Interpreted;
use crate::programs::{copies, interpreters, waits, walk};

/// The kernel's MAX_INTERRUPTS, with which it marks an event that it stops until the next tick.
const THROTTLED: u64 = u64::MAX;

/// aya's `#[perf_event]` always returns 0. These return 1 to have the kernel copy the user stack.
macro_rules! sampler {
    ($name:ident, $walks:literal, $runtime:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "perf_event")]
        pub extern "C" fn $name(context: EventContext) -> u32 {
            u32::from(sample::<$walks, $runtime>(context) == Some(USER_COPIED))
        }
    };
}

// One of the first two is attached. The second leaves the native stack to user space, and needs nothing newer than
// Linux 5.10. The others take the verifier several times as long, so each is loaded when a process first needs it.
sampler!(sample_and_walk, true, NO_RUNTIME);
sampler!(sample_and_copy, false, NO_RUNTIME);
sampler!(interpreter_and_walk, true, INTERPRETER_SAMPLER);
sampler!(interpreter_and_copy, false, INTERPRETER_SAMPLER);
sampler!(jit_and_walk, true, JIT_SAMPLER);

const NO_RUNTIME: u32 = u32::MAX;

/// Returns what became of the user stack, if a sample was sent.
#[inline(always)]
fn sample<const WALK: bool, const RUNTIME: u32>(context: EventContext) -> Option<u8> {
    let task = KernelTask::current();
    let (trigger, event) = if RUNTIME == NO_RUNTIME {
        let pointers = context.pointers()?;
        let event_id = kernel::read(pointers.event + u64::from(offsets().perf_event_id))?;
        let Some(event) = maps::event(event_id) else {
            warn!(&context.for_aya(), "a sample came from perf event {}, which the agent did not open", event_id);
            return None;
        };
        (trigger(context, task, pointers, event_id, event)?, event)
    } else {
        let trigger = maps::scratch(context)?.handed_over;
        (trigger, maps::event(trigger.event_id)?)
    };
    let Trigger { pointers, pid, tid, time, period, one_in, .. } = trigger;
    let is_excluded = RUNTIME == NO_RUNTIME && maps::is_excluded(pid);
    if RUNTIME == NO_RUNTIME && pid != 0 && !is_excluded {
        interpreters::hand_over(context, trigger);
    }

    let scratch = maps::scratch(context)?;
    let (record, registers) = (&mut scratch.record, &mut scratch.walk.cursor.sampled);
    kernel::read_registers(registers, pointers.registers)?;
    registers.address_bits = config().address_bits;
    // An idle CPU always halts at the same ip and sp, and a softirq has another stack. So a repeat is dropped without
    // unwinding.
    let (ip, sp) = (registers.ip(), registers.sp());
    if pid == 0 && event.idle_at[0] == ip && event.idle_at[1] == sp {
        return None;
    }
    let (mut kernel_depth, mut is_idle) = (0, pid == 0);
    record.clear();
    let is_in_kernel = !registers.is_user_mode();
    if is_in_kernel && !is_excluded {
        record.add(SampleSection::KernelFrames, |frames| {
            kernel_depth = context.kernel_stack(frames);
            is_idle = is_idle && !is_in_softirq(frames);
            kernel_depth
        });
    }
    if is_idle {
        (event.idle_at[0], event.idle_at[1]) = (ip, sp);
        return None;
    }
    let header = &mut record.header;
    header.time = time;
    header.period = period;
    header.ip = ip;
    header.pid = pid;
    header.tid = if tid == 0 { task.tid().unwrap_or(pid) } else { tid };
    header.cpu = kernel::cpu() as u16;
    header.event = event.index;
    header.features = event.features;
    kernel::current_thread_name(&mut header.thread_name);

    let is_cut = kernel_depth >= config().max_kernel_frames.max(1) as usize;
    let user_stack = if is_excluded {
        USER_EXCLUDED
    } else if is_cut {
        // The kernel stack was cut. Leave out the user frames, which would seem to have called the last frame that was
        // kept.
        header.stack_end = StackEnd::TooDeep as u8;
        USER_WALKED
    } else if pid == 0 || (is_in_kernel && task.is_kernel_thread()) {
        USER_KERNEL_THREAD
    } else if is_in_kernel && !task.has_memory() {
        USER_NONE
    } else if event.features & FEATURE_CALL_STACK != 0 {
        USER_IN_BRANCHES
    } else {
        let found = match RUNTIME {
            INTERPRETER_SAMPLER => interpreters::add_frames(context, task),
            JIT_SAMPLER => Some(Interpreted::ON_THE_NATIVE_STACK),
            _ => None,
        };
        if WALK {
            walk::user_stack::<RUNTIME>(maps::scratch(context)?, maps::known_rules(context)?, found.unwrap_or_default())
        } else {
            USER_COPIED
        }
    };
    let scratch = maps::scratch(context)?;
    scratch.record.header.user_stack = user_stack;
    if scratch.record.header.user_stack == USER_COPIED {
        copies::add_chain::<WALK>(context, scratch);
    }
    let record = &mut maps::scratch(context)?.record;
    if event.features & FEATURE_WEIGHT != 0 {
        record.add_words(SampleSection::Weight, SampleData(pointers.data).weight(event.features));
    }
    if event.features & FEATURE_BRANCHES != 0 {
        record.add(SampleSection::Branches, |words| context.branch_records(words));
    }
    if one_in > 1 {
        record.add_words(SampleSection::Thinning, [one_in.into()]);
    }
    if config().has_cpu_limit != 0 {
        *maps::nanos_spent(context)? += kernel::monotonic_time().saturating_sub(time);
    }
    rings::send_sample(context, record)?;
    if event.kind == SamplingKind::OffCpu as u8 {
        waits::await_end(context, task, record.header.tid, one_in);
    }
    Some(record.header.user_stack)
}

/// `None` for a sample that is not taken. Most context switches are not, so this does only what deciding needs.
#[inline(always)]
fn trigger(
    context: EventContext,
    task: KernelTask,
    pointers: ContextPointers,
    event_id: u64,
    event: &mut EventState,
) -> Option<Trigger> {
    // In the first pid namespace, one helper gives what otherwise takes nine reads.
    let (pid, tid) = if config().pid_namespace == FIRST_PID_NAMESPACE {
        kernel::current_pid_and_tid()
    } else {
        (task.pid().or_else(|| maps::pid_at_end(task).filter(|_| task.is_reaped())).unwrap_or(PID_LIMIT), 0)
    };
    let (data, is_wait) = (SampleData(pointers.data), event.kind == SamplingKind::OffCpu as u8);
    let is_timer = event.kind == SamplingKind::Timer as u8;
    // A wait's period is its length, which is known only at its end.
    let mut period = 0;
    if !is_wait {
        period = if is_timer { elapsed_periods(context, event, pointers.event, task) } else { data.period() };
        period *= u64::from(event.thinner.keep(maps::slowdown())?);
    }
    if pid == PID_LIMIT || !is_selected(event, pid) {
        return None;
    }
    let time = data.time();
    let one_in = if is_wait { waits::choose(event, task, time)? } else { 1 };
    Some(Trigger { pointers, event_id, time, period, pid, tid, one_in })
}

#[inline(always)]
fn elapsed_periods(context: EventContext, event: &mut EventState, perf_event: u64, task: KernelTask) -> u64 {
    let Some(running) = context.running_time() else { return event.timer.period };
    let interrupts = kernel::read::<u64>(perf_event + u64::from(offsets().perf_event_interrupts));
    event.timer.beat(running, interrupts == Some(THROTTLED), || task.stint())
}

#[inline(always)]
fn is_selected(event: &EventState, pid: u32) -> bool {
    event.selection == TaskSelection::All as u8
        || (maps::mark(pid) == MARK_TARGET) == (event.selection == TaskSelection::Marked as u8)
}

#[inline(always)]
fn is_in_softirq(frames: &[u64]) -> bool {
    let softirq = config().softirq_start..config().softirq_end;
    // The helper zeroes the frames past the stack's end.
    frames.iter().any(|frame| softirq.contains(frame))
}
