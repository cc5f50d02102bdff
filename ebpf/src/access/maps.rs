//! The maps, and safe ways into them. Those sized 1 here get their size from the agent.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray, ProgramArray};
use hotspur_abi::GOLDEN_RATIO;
use hotspur_abi::arch::Cursor;
use hotspur_abi::config::{EventState, KERNEL_NAME_BYTES, KernelOffsets, ProgramConfig};
use hotspur_abi::exclusions::{EXCLUSION_SLOTS, exclusion_slot};
use hotspur_abi::interpreters::{InterpreterWalk, Numbered, WalkPlan};
use hotspur_abi::marks::MarkPlace;
use hotspur_abi::sections::SampleWriter;
use hotspur_abi::tables::{Chunk, ChunkKey, KnownRules, ProcessMappings, Row, WalkMapping};
use hotspur_abi::waits::WaitingThread;

use crate::access::kernel::{ContextPointers, EventContext};
use crate::access::task::KernelTask;

#[unsafe(no_mangle)]
static CONFIG: Global<ProgramConfig> = Global::new(zeroed());

#[map]
static EVENTS: HashMap<u64, EventState> = HashMap::with_max_entries(1, 0);

#[map]
static MARKS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static EXCLUSIONS: Array<u64> = Array::with_max_entries(EXCLUSION_SLOTS, BPF_F_MMAPABLE);

/// By pid. A fork inherits its parent's.
#[map]
pub static PROCESSES: HashMap<u32, ProcessMappings> = HashMap::with_max_entries(1, 0);

/// By pid, and inherited like `PROCESSES`.
#[map]
pub static INTERPRETERS: HashMap<u32, WalkPlan> = HashMap::with_max_entries(1, 0);

#[map]
static SAMPLERS: ProgramArray = ProgramArray::with_max_entries(2, 0);

/// A cache of the address of each thread's interpreter state. The low bits of the thread's id choose the slot, and the
/// rest are stored with the address as a tag.
#[map]
static THREAD_STATES: Array<u64> = Array::with_max_entries(1 << THREAD_BITS, 0);
const THREAD_BITS: u32 = 11;

#[map]
static CHUNKS: HashMap<ChunkKey, Chunk> = HashMap::with_max_entries(1, 0);

#[map]
static ROWS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// By the address of the task. Only code in the scheduler uses it, since an LRU map is not safe to use from an NMI.
#[map]
static BLOCKED: LruHashMap<u64, WaitingThread> = LruHashMap::with_max_entries(1, 0);

/// The pids of recently ended tasks, for samples taken after they are reaped. A hash of the task's address gives the
/// slot, and a tag that is stored above the pid.
#[map]
static ENDED: Array<u64> = Array::with_max_entries(1 << ENDED_BITS, 0);
const ENDED_BITS: u32 = 9;

/// Whether the task that is leaving this CPU has just had its stack sent.
#[map]
static WAIT_IS_STARTING: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// While the agent is over its CPU limit, it wants one in this many samples.
#[map]
static SLOWDOWN: Array<u32> = Array::with_max_entries(1, 0);

/// The time that this CPU has spent on samples, if the agent has a CPU limit.
#[map]
static NANOS_SPENT: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[map]
static KERNEL_NAME: Array<[u8; KERNEL_NAME_BYTES]> = Array::with_max_entries(1, 0);

#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

#[map]
static KNOWN_RULES: PerCpuArray<KnownRules> = PerCpuArray::with_max_entries(1, 0);

/// Working memory. It is too large for the BPF stack, and the verifier does not trace values through a
/// map, so a walk's steps all look alike to it.
#[repr(C)]
pub struct Scratch {
    pub handed_over: Trigger,
    pub walk: WalkState,
    pub interpreter: InterpreterWalk,
    pub record: SampleWriter,
}

const _: () = assert!(size_of::<Scratch>() <= 32 << 10, "the kernel allows no more for each CPU");

/// What the first sampling program found out, for the one that it hands the sample to by a tail call.
#[derive(Clone, Copy)]
pub struct Trigger {
    pub pointers: ContextPointers,
    pub event_id: u64,
    pub time: u64,
    pub period: u64,
    pub pid: u32,
    /// 0 while it is not known.
    pub tid: u32,
    /// How many waits it stands for.
    pub one_in: u32,
}

#[repr(C)]
pub struct WalkState {
    pub cursor: Cursor,
    /// The mapping and the chunk that were last used, since neighbouring frames mostly share them.
    pub mapping: WalkMapping,
    pub chunk_key: ChunkKey,
    pub chunk: Chunk,
    /// The count of evictions when the walk began.
    pub epoch: Row,
    /// The interpreter's anchor, as in its `WalkSummary`, and how many frames the walk passed before the one that holds
    /// it.
    pub anchor: u64,
    pub frames_below_anchor: u64,
}

const fn zeroed<T: bytemuck::Zeroable>() -> T {
    // SAFETY: that is what `Zeroable` promises.
    unsafe { core::mem::zeroed() }
}

/// A plain assignment of more than a few words would become a loop over bytes.
#[inline(always)]
pub fn copy_words<T: bytemuck::Pod>(target: &mut T, source: &T) {
    const { assert!(align_of::<T>() == 8) };
    for index in 0..size_of::<T>() / 8 {
        // SAFETY: both are that many aligned words, and any bytes are a valid `T`.
        unsafe {
            (&raw mut *target)
                .cast::<u64>()
                .add(index)
                .write_volatile((&raw const *source).cast::<u64>().add(index).read())
        };
    }
}

#[inline(always)]
pub fn config() -> &'static ProgramConfig {
    // SAFETY: `Global` is transparent, and the loader writes it only before the programs run. Hiding the
    // pointer keeps the compiler from folding in the zeros above.
    unsafe { &*core::hint::black_box(&raw const CONFIG).cast() }
}

#[inline(always)]
pub fn offsets() -> &'static KernelOffsets {
    &config().offsets
}

/// The context is unused. Asking for it keeps out the tracepoint programs, which a sample could interrupt while they
/// use this memory.
#[inline(always)]
pub fn scratch(_: EventContext) -> Option<&'static mut Scratch> {
    // SAFETY: it is this CPU's, and the kernel never runs two perf event programs on a CPU at once.
    unsafe { SCRATCH.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn known_rules(_: EventContext) -> Option<&'static mut KnownRules> {
    // SAFETY: as for `scratch`.
    unsafe { KNOWN_RULES.get_ptr_mut(0)?.as_mut() }
}

/// As [`scratch`], for a function that the verifier checks by itself, and that can therefore be given no pointer.
///
/// # Safety
/// Only a perf event program may call it, and it must hold no reference from [`scratch`] meanwhile.
#[inline(always)]
pub unsafe fn callers_scratch() -> Option<&'static mut Scratch> {
    // SAFETY: as for `scratch`.
    unsafe { SCRATCH.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn wait_is_starting(_: EventContext) -> Option<&'static mut u64> {
    // SAFETY: as for `scratch`.
    unsafe { WAIT_IS_STARTING.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn slowdown() -> u32 {
    if config().has_cpu_limit == 0 { 1 } else { SLOWDOWN.get(0).copied().unwrap_or(1) }
}

#[inline(always)]
pub fn nanos_spent(_: EventContext) -> Option<&'static mut u64> {
    // SAFETY: as for `scratch`.
    unsafe { NANOS_SPENT.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn kernel_name() -> Option<&'static mut [u8; KERNEL_NAME_BYTES]> {
    // SAFETY: only the program that names an address uses it, and the agent runs that from one thread.
    unsafe { KERNEL_NAME.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn event(id: u64) -> Option<&'static mut EventState> {
    // SAFETY: an event fires on one CPU only, and the agent leaves an enabled event's entry alone.
    unsafe { EVENTS.get_ptr_mut(id)?.as_mut() }
}

#[inline(always)]
pub fn mark(pid: u32) -> u8 {
    let place = MarkPlace::of(pid);
    MARKS.get(place.word).map_or(0, |word| place.read(*word))
}

#[inline(always)]
pub fn set_mark(pid: u32, mark: u8) {
    let place = MarkPlace::of(pid);
    if let Some(word) = MARKS.get_ptr_mut(place.word) {
        // SAFETY: it is the whole value. The addition is atomic, and leaves the marks of other pids alone.
        unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(word, place.change(word.read_volatile(), mark)) };
    }
}

#[inline(always)]
pub fn is_excluded(pid: u32) -> bool {
    pid != 0 && EXCLUSIONS.get(exclusion_slot(pid)) == Some(&pid.into())
}

#[inline(always)]
pub fn end_exclusion(pid: u32, now: u64) {
    if let Some(slot) = EXCLUSIONS.get_ptr_mut(exclusion_slot(pid)) {
        // SAFETY: a store of one word, the whole value.
        unsafe { *slot = now };
    }
}

#[inline(always)]
pub fn process(pid: u32) -> Option<&'static ProcessMappings> {
    // SAFETY: the memory stays valid. The agent may reuse it meanwhile, which `generation` shows.
    unsafe { PROCESSES.get_ptr(pid)?.as_ref() }
}

#[inline(always)]
pub fn interpreter(pid: u32) -> Option<&'static WalkPlan> {
    // SAFETY: the memory stays valid. Should it be reused meanwhile, the walk finds nothing that passes its stamp.
    unsafe { INTERPRETERS.get_ptr(pid)?.as_ref() }
}

/// Tail-calls a sampler. Returns only if the agent has not loaded that program.
#[inline(always)]
pub fn go_to_sampler(context: EventContext, sampler: u32) {
    // SAFETY: nothing that the caller holds needs dropping.
    unsafe { SAMPLERS.tail_call(&context.for_aya(), sampler) };
}

/// The cached address of the thread's interpreter state, or 0. It may be stale, so the walk checks it.
#[inline(always)]
pub fn thread_state(tid: u32) -> u64 {
    let known = Numbered(THREAD_STATES.get(tid % (1 << THREAD_BITS)).copied().unwrap_or(0));
    if known.number() == Some(tid >> THREAD_BITS) { known.address() } else { 0 }
}

#[inline(always)]
pub fn note_thread_state(tid: u32, state: u64) {
    if let Some(slot) = THREAD_STATES.get_ptr_mut(tid % (1 << THREAD_BITS)) {
        // SAFETY: a store of one word, the whole value.
        unsafe { *slot = Numbered::new(state, (tid >> THREAD_BITS).into()).0 };
    }
}

#[inline(always)]
pub fn generation(process: &ProcessMappings) -> u64 {
    // SAFETY: a reference is valid to read. Volatile, because the agent changes it.
    unsafe { (&raw const process.generation).read_volatile() }
}

#[inline(always)]
pub fn chunk(key: ChunkKey) -> Option<Chunk> {
    // SAFETY: the memory stays valid. The agent may reuse it meanwhile, which the epoch shows.
    unsafe { CHUNKS.get_ptr(key)?.as_ref().copied() }
}

#[inline(always)]
pub fn row(index: u32) -> Option<Row> {
    ROWS.get(index).copied().map(Row)
}

#[inline(always)]
pub fn blocked(task: KernelTask) -> Option<&'static mut WaitingThread> {
    // SAFETY: the memory stays valid, and a task leaves or enters only one CPU at a time.
    unsafe { BLOCKED.get_ptr_mut(task.0)?.as_mut() }
}

#[inline(always)]
pub fn add_blocked(task: KernelTask, entry: &WaitingThread) {
    // Without an entry, the agent counts the wait as unfinished.
    let _ = BLOCKED.insert(task.0, entry, 0);
}

#[inline(always)]
fn ended_slot_and_tag(task: KernelTask) -> (u32, u32) {
    let hash = task.0.wrapping_mul(GOLDEN_RATIO);
    ((hash >> (64 - ENDED_BITS)) as u32, (hash >> 16) as u32)
}

/// `pid` is 0 for a task that the agent cannot see.
#[inline(always)]
pub fn note_end(task: KernelTask, pid: u32) {
    let (slot, tag) = ended_slot_and_tag(task);
    if let Some(entry) = ENDED.get_ptr_mut(slot) {
        // SAFETY: a store of one word, the whole value.
        unsafe { *entry = u64::from(tag) << 32 | u64::from(pid) };
    }
}

#[inline(always)]
pub fn pid_at_end(task: KernelTask) -> Option<u32> {
    let (slot, tag) = ended_slot_and_tag(task);
    let entry = *ENDED.get(slot)?;
    ((entry >> 32) as u32 == tag && entry as u32 != 0).then_some(entry as u32)
}
