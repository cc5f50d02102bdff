//! A task's identity, as the agent's pid namespace has it.

use hotspur_abi::config::KernelOffsets;
use hotspur_abi::timer::Stint;

use crate::access::kernel::{current_task, read};
use crate::access::maps::{config, offsets};

const MAX_PID_NAMESPACE_LEVEL: u32 = 32;
const PF_KTHREAD: u32 = 0x0020_0000;
const TASK_RUNNING: u32 = 0;
const TASK_DEAD: u32 = 0x80;

/// The address of a `struct task_struct`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KernelTask(pub u64);

impl KernelTask {
    #[inline(always)]
    pub fn current() -> Self {
        Self(current_task())
    }

    #[inline(always)]
    pub fn group_leader(self) -> Option<Self> {
        read(self.0 + u64::from(offsets().task_group_leader)).map(Self)
    }

    /// `None` for a task that the agent cannot see.
    #[inline(always)]
    pub fn pid(self) -> Option<u32> {
        self.group_leader()?.tid()
    }

    #[inline(always)]
    pub fn tid(self) -> Option<u32> {
        u32::try_from(number_in_agents_namespace(self.0)).ok()
    }

    /// Whether it has ended and given up its pid. It still runs for some microseconds.
    #[inline(always)]
    pub fn is_reaped(self) -> bool {
        read::<u64>(self.0 + u64::from(offsets().task_thread_pid)) == Some(0)
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        read::<u32>(self.0 + u64::from(offsets().task_flags)).is_some_and(|flags| flags & PF_KTHREAD != 0)
    }

    /// For a task that is leaving the CPU: whether it is neither being preempted nor ending.
    #[inline(always)]
    pub fn is_blocking(self) -> bool {
        let state = read::<u32>(self.0 + u64::from(offsets().task_state));
        state.is_some_and(|state| state != TASK_RUNNING && state & TASK_DEAD == 0)
    }

    /// Nanoseconds on a CPU, as of the scheduler's last look. That is up to date for a task that is leaving one.
    #[inline(always)]
    pub fn run_time(self) -> u64 {
        read(self.0 + u64::from(offsets().task_run_time)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn stint(self) -> Stint {
        let migrations: u64 = read(self.0 + u64::from(offsets().task_migrations)).unwrap_or(0);
        // The idle task is a kernel thread, and its time is nobody's.
        Stint { id: self.0 ^ migrations << 40, run_time: if self.is_kernel_thread() { 0 } else { self.run_time() } }
    }

    /// The base of its thread-local storage: the `fs` register on x86-64, and `tpidr_el0` on arm64. A program sets the
    /// latter itself, and the kernel notes it whenever the thread leaves a CPU.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        read(self.0 + u64::from(offsets().task_thread_pointer)).unwrap_or(0)
    }

    /// The head of its list of robust mutexes, in its own memory; 0 if it has named none.
    #[inline(always)]
    pub fn robust_list(self) -> u64 {
        match offsets().task_robust_list {
            KernelOffsets::ABSENT => 0,
            offset => read(self.0 + u64::from(offset)).unwrap_or(0),
        }
    }

    /// Where the stack of its process's first thread starts.
    #[inline(always)]
    pub fn first_stack(self) -> u64 {
        let mm: u64 = read(self.0 + u64::from(offsets().task_mm)).unwrap_or(0);
        read(mm + u64::from(offsets().mm_start_stack)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn has_memory(self) -> bool {
        read::<u64>(self.0 + u64::from(offsets().task_mm)).is_some_and(|mm| mm != 0)
    }
}

/// A task has a number in its own pid namespace and in each one above; the kernel's helper knows only the
/// first. Returns -1 if none is the agent's, since a BPF function can return one word only.
#[inline(never)]
fn number_in_agents_namespace(task: u64) -> i64 {
    let find = || {
        let pid: u64 = read(task + u64::from(offsets().task_thread_pid))?;
        let depth: u32 = read(pid + u64::from(offsets().pid_level))?;
        for level in 0..=MAX_PID_NAMESPACE_LEVEL {
            // `struct upid`: an int, then a pointer.
            let [number, namespace]: [u64; 2] = read(pid + u64::from(offsets().pid_numbers + level * 16))?;
            if read::<u32>(namespace + u64::from(offsets().pid_namespace_inode))? == config().pid_namespace {
                return Some(number as u32);
            }
            if level >= depth {
                break;
            }
        }
        None
    };
    find().map_or(-1, i64::from)
}
