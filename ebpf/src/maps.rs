//! The maps, and safe ways into them. Those sized 1 here get their size from the agent.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, RingBuf};
use hotspur_abi::arch::Cursor;
use hotspur_abi::config::{Config, EventState, KernelOffsets, MAX_EVENTS};
use hotspur_abi::sample::{MAX_KERNEL_FRAMES, MAX_USER_FRAMES, SampleHeader};
use hotspur_abi::tables::{Chunk, ChunkKey, Mapping, ProcessMappings, Row};

#[unsafe(no_mangle)]
static CONFIG: Global<Config> = Global::new(zeroed());

#[map]
pub static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Samples that the ring had no room for, by event.
#[map]
static DROPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(MAX_EVENTS, 0);

#[map]
static EVENTS: HashMap<u64, EventState> = HashMap::with_max_entries(1, 0);

/// A byte for each pid.
#[map]
static MARKS: Array<[u8; 8]> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
pub static PROCESSES: HashMap<u32, ProcessMappings> = HashMap::with_max_entries(1, 0);

#[map]
static CHUNKS: HashMap<ChunkKey, Chunk> = HashMap::with_max_entries(1, 0);

#[map]
static ROWS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

/// Working memory. It is too large for the BPF stack, and the verifier does not trace values through a
/// map, so a walk's steps all look alike to it.
#[repr(C)]
pub struct Scratch {
    pub walk: WalkState,
    pub record: Record,
}

#[repr(C)]
pub struct WalkState {
    pub cursor: Cursor,
    /// The last ones used: neighbouring frames mostly share them.
    pub mapping: Mapping,
    pub chunk_key: ChunkKey,
    pub chunk: Chunk,
}

#[repr(C)]
pub struct Record {
    pub header: SampleHeader,
    pub frames: [u64; MAX_KERNEL_FRAMES + MAX_USER_FRAMES],
}

const fn zeroed<T: bytemuck::Zeroable>() -> T {
    // SAFETY: that is what `Zeroable` promises.
    unsafe { core::mem::zeroed() }
}

#[inline(always)]
pub fn config() -> &'static Config {
    // SAFETY: `Global` is transparent, and the loader writes it only before the programs run. Hiding the
    // pointer keeps the compiler from folding in the zeros above.
    unsafe { &*core::hint::black_box(&raw const CONFIG).cast() }
}

#[inline(always)]
pub fn offsets() -> &'static KernelOffsets {
    &config().offsets
}

#[inline(always)]
pub fn scratch() -> Option<&'static mut Scratch> {
    // SAFETY: it is this CPU's, and the kernel never runs two perf event programs on a CPU at once.
    unsafe { SCRATCH.get_ptr_mut(0)?.as_mut() }
}

#[inline(always)]
pub fn event(id: u64) -> Option<&'static mut EventState> {
    // SAFETY: an event fires on one CPU only, and the agent leaves an enabled event's entry alone.
    unsafe { EVENTS.get_ptr_mut(id)?.as_mut() }
}

#[inline(always)]
pub fn count_dropped(event: u32) {
    if let Some(count) = DROPPED.get_ptr_mut(event) {
        // SAFETY: as for `scratch`.
        unsafe { *count += 1 };
    }
}

#[inline(always)]
pub fn mark(pid: u32) -> u8 {
    MARKS.get(pid / 8).map_or(0, |marks| marks[pid as usize % 8])
}

#[inline(always)]
pub fn set_mark(pid: u32, mark: u8) {
    if let Some(marks) = MARKS.get_ptr_mut(pid / 8) {
        // SAFETY: a store of one byte inside the value, which leaves its neighbours alone.
        unsafe { (*marks)[pid as usize % 8] = mark };
    }
}

#[inline(always)]
pub fn process(pid: u32) -> Option<&'static ProcessMappings> {
    // SAFETY: the memory stays valid. The agent may reuse it meanwhile, which `generation` shows.
    unsafe { PROCESSES.get_ptr(pid)?.as_ref() }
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
