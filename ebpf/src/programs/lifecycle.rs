//! What must happen at once when a process starts, execs or ends, and cannot wait for the agent.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use hotspur_abi::marks::{MARK_PARENT, MARK_TARGET};

use crate::access::maps::{self, INTERPRETERS, PROCESSES};
use crate::access::task::KernelTask;
use crate::access::{kernel, rings};

/// Children of targets are targets. Every new process is marked anew, so a reused pid inherits nothing.
#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn on_fork(context: RawTracePointContext) {
    let (parent, child) = (KernelTask(context.arg(0)), KernelTask(context.arg(1)));
    if child.group_leader() != Some(child) {
        return;
    }
    let Some(pid) = child.tid() else { return };
    // No process that the agent can see has pid 0.
    let (parent, forking_thread) = (parent.pid().unwrap_or(0), parent.tid().unwrap_or(0));
    let is_target = maps::mark(parent) == MARK_TARGET || maps::mark(forking_thread) == MARK_PARENT;
    maps::set_mark(pid, if is_target { MARK_TARGET } else { 0 });
    forget_program(pid);
    if let Some(mappings) = maps::process(parent) {
        // If there is no room, the child's first stacks are copied.
        let _ = PROCESSES.insert(pid, mappings, 0);
    }
    if let Some(plan) = maps::interpreter(parent) {
        // If there is no room, the agent counts the child's samples as having no interpreted frames.
        let _ = INTERPRETERS.insert(pid, plan, 0);
    }
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn on_exec(_context: RawTracePointContext) {
    let Some(pid) = KernelTask::current().pid() else { return };
    forget_program(pid);
    // Wake the agent to hold the container's root, or the program's files may be gone before they are opened.
    if maps::config().targets_are_marked == 0 || maps::mark(pid) == MARK_TARGET {
        rings::wake_agent();
    }
}

/// Notes the pid for samples taken after the task is reaped, when it has none. In a storm of forks, those are over 1%
/// of the time.
#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn on_exit(_context: RawTracePointContext) {
    let task = KernelTask::current();
    let pid = task.pid().unwrap_or(0);
    maps::note_end(task, pid);
    // If other threads outlive the first, the agent sends the mappings and the plan again.
    if task.group_leader() == Some(task) {
        forget_program(pid);
    }
}

#[inline(always)]
fn forget_program(pid: u32) {
    maps::end_exclusion(pid, kernel::monotonic_time());
    // Looking takes no lock, and most processes have no entry. If removal fails, the agent still
    // notices the stale generation.
    if maps::process(pid).is_some() {
        let _ = PROCESSES.remove(pid);
    }
    if maps::interpreter(pid).is_some() {
        let _ = INTERPRETERS.remove(pid);
    }
}
