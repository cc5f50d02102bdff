//! What the agent tells the kernel programs.

use bytemuck::{Pod, Zeroable};

use crate::thinning::Thinner;
use crate::timer::TimerAccount;

/// Fixed when the programs are loaded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ProgramConfig {
    /// The kernel code that runs softirqs. An idle CPU's sample is kept only if it has a frame there.
    pub softirq_start: u64,
    pub softirq_end: u64,
    /// The agent is woken once this many bytes wait in the ring; otherwise it comes on its own timer.
    pub wakeup_bytes: u64,
    /// How many bytes of a stack the kernel copies for user space.
    pub stack_copy_bytes: u64,
    /// The inode of the agent's pid namespace.
    pub pid_namespace: u32,
    /// Whether every target has a mark, so that other processes are of no interest.
    pub targets_are_marked: u32,
    /// The kernel cuts its own stacks at this many frames.
    pub max_kernel_frames: u32,
    /// Whether it is safe to read user memory, and so to walk interpreters' stacks.
    pub walks_interpreters: u32,
    pub has_cpu_limit: u32,
    /// As in [`Registers`](crate::arch::Registers).
    pub address_bits: u32,
    pub offsets: KernelOffsets,
}

/// Byte offsets of fields in the running kernel's structures, from its BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelOffsets {
    pub task_state: u32,
    pub task_flags: u32,
    pub task_mm: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_run_time: u32,
    pub task_migrations: u32,
    pub task_thread_pointer: u32,
    /// [`Self::ABSENT`] in a kernel without futexes.
    pub task_robust_list: u32,
    pub mm_start_stack: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub pid_namespace_inode: u32,
    pub perf_event_id: u32,
    pub perf_event_interrupts: u32,
    pub sample_time: u32,
    pub sample_period: u32,
    pub sample_weight: u32,
    pub sample_data_source: u32,
    /// [`Self::ABSENT`] before Linux 6.1, where every field of a sample is initialised.
    pub sample_flags: u32,
}

impl KernelOffsets {
    pub const ABSENT: u32 = u32::MAX;
}

/// One open perf event, keyed by its id. Each belongs to one CPU, so its state needs no lock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EventState {
    pub timer: TimerAccount,
    pub thinner: Thinner,
    /// The instruction and stack pointers of the last sample that found this CPU idle.
    pub idle_at: [u64; 2],
    /// Waits are counted in windows of time: the start of the current window, its count, and the previous window's
    /// count.
    pub window_start: u64,
    pub waits_now: u32,
    pub waits_before: u32,
    /// Which of the configured events it is.
    pub index: u8,
    /// A [`SamplingKind`].
    pub kind: u8,
    /// A [`TaskSelection`].
    pub selection: u8,
    /// `FEATURE_*` bits.
    pub features: u8,
    pub padding: u32,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplingKind {
    Timer,
    Counter,
    /// Fires whenever a task leaves a CPU.
    OffCpu,
}

/// The weight and the data source.
pub const FEATURE_WEIGHT: u8 = 1;
/// Of the weight's word, only the low half is the latency.
pub const FEATURE_WEIGHT_STRUCT: u8 = 2;
pub const FEATURE_BRANCHES: u8 = 4;
/// The event's instruction lies a little before the interrupt's.
pub const FEATURE_PRECISE: u8 = 8;
/// The branch records are the user stack.
pub const FEATURE_CALL_STACK: u8 = 16;

/// Which of the tasks that an event fires on are sampled.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskSelection {
    All,
    Marked,
    /// For a cgroup's event when another event has the marked processes, so that none counts twice.
    Unmarked,
}

/// The inode of the pid namespace that the machine starts with.
pub const FIRST_PID_NAMESPACE: u32 = 0xefff_fffc;

/// The kernel's PID_MAX_LIMIT.
pub const PID_LIMIT: u32 = 1 << 22;

pub const MAX_EVENTS: u32 = 16;

/// One event's samples on one CPU that did not reach the ring, by cause.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct DroppedSamples {
    pub ring_full: u64,
    /// The sample's interrupt struck while this CPU was writing to the ring.
    pub ring_busy: u64,
}

/// Threads whose waits are followed at once. Past this, those that blocked longest ago are forgotten.
pub const MAX_BLOCKED_TASKS: u32 = 32_768;

/// While processes start or tables are missing, the agent empties the rings this often.
pub const BUSY_PAUSE_NANOS: u64 = 50_000_000;

/// The kernel's KSYM_NAME_LEN.
pub const KERNEL_NAME_BYTES: usize = 512;

/// Indexes in the `SAMPLERS` map, of the programs that sample a process with a runtime.
pub const INTERPRETER_SAMPLER: u32 = 0;
pub const JIT_SAMPLER: u32 = 1;
