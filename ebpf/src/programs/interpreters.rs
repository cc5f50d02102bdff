//! Adds an interpreter's frames to a sample.
//!
//! Linux 5.10 has no `bpf_loop`, and its verifier follows a plain loop round by round. But it checks a global function
//! only once, however often it is called. So the step is a global function, and two short loops nest around it.

use hotspur_abi::arch::Processor;
use hotspur_abi::config::{INTERPRETER_SAMPLER, JIT_SAMPLER};
use hotspur_abi::interpreters::{MAX_FRAME_WORDS, MAX_STEPS, WalkPlan, arm64_thread_pointer};
use hotspur_abi::sections::SampleSection;

use crate::access::kernel::{EventContext, UserMemory};
use crate::access::maps::{self, Scratch, Trigger, config};
use crate::access::task::KernelTask;

const STEPS_IN_A_ROUND: usize = 64;

/// What the native walk needs to know.
#[derive(Clone, Copy, Default)]
pub struct Interpreted {
    pub anchor: u64,
    /// The words of the record that the interpreter's frames left unused, which native frames may take.
    pub spare_words: u32,
}

impl Interpreted {
    pub const ON_THE_NATIVE_STACK: Self = Self { anchor: 0, spare_words: MAX_FRAME_WORDS as u32 };
}

/// If the process has a plan, tail-calls the sampler for its runtime and does not return. That sampler finds the
/// trigger and the plan in the scratch space.
#[inline(always)]
pub fn hand_over(context: EventContext, trigger: Trigger) {
    if config().walks_interpreters != 0
        && let Some(plan) = maps::interpreter(trigger.pid)
        && let Some(scratch) = maps::scratch(context)
    {
        scratch.handed_over = trigger;
        maps::copy_words(&mut scratch.interpreter.plan, plan);
        maps::go_to_sampler(context, if WalkPlan::is_jit(plan.walker) { JIT_SAMPLER } else { INTERPRETER_SAMPLER });
    }
}

#[inline(always)]
pub fn add_frames(context: EventContext, task: KernelTask) -> Option<Interpreted> {
    let Scratch { interpreter, record, walk, .. } = maps::scratch(context)?;
    let tid = record.header.tid;
    let thread_pointer = match Processor::NATIVE {
        Processor::X86_64 => task.thread_pointer(),
        Processor::Aarch64 => current_thread_pointer(task),
    };
    let pinned = walk.cursor.sampled.php_frame_and_instruction();
    interpreter.restart(thread_pointer, maps::thread_state(tid), pinned);

    // SAFETY: this is a perf event program, and it fetches its scratch space anew below.
    _ = (0..MAX_STEPS / STEPS_IN_A_ROUND).all(|_| unsafe { interpreter_round() } != 0);

    let Scratch { interpreter, record, .. } = maps::scratch(context)?;
    maps::note_thread_state(tid, interpreter.thread);
    let spare_words = MAX_FRAME_WORDS.saturating_sub(record.pushed()) as u32;
    let summary: &[u64; 4] = bytemuck::cast_ref(&interpreter.summary);
    _ = record.push_all(summary);
    record.close(SampleSection::Interpreter);
    Some(Interpreted { anchor: interpreter.summary.anchor, spare_words })
}

#[inline(never)]
fn current_thread_pointer(task: KernelTask) -> u64 {
    arm64_thread_pointer(task.thread_pointer(), task.robust_list(), &UserMemory)
}

/// Returns 0 once the walk has ended.
///
/// # Safety
/// As for [`maps::callers_scratch`].
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn interpreter_round() -> u32 {
    // SAFETY: the caller's promise.
    u32::from((0..STEPS_IN_A_ROUND).all(|_| unsafe { interpreter_step() } != 0))
}

/// # Safety
/// As for [`maps::callers_scratch`].
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn interpreter_step() -> u32 {
    // SAFETY: the caller's promise.
    let Some(Scratch { interpreter, record, .. }) = (unsafe { maps::callers_scratch() }) else { return 0 };
    let has_room = record.pushed() + WalkPlan::words_per_step(interpreter.plan.walker) <= MAX_FRAME_WORDS;
    u32::from(has_room && interpreter.step(&UserMemory, |words| record.push_all(words)))
}
