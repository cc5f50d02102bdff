//! The maps that the kernel's unwinder reads.
//!
//! A failed update is only logged: without the entry, the kernel leaves the sample to user space.

use std::sync::Arc;

use aya::maps::{HashMap, MapData};
use hotspur_abi::tables::{Chunk, ChunkKey, ProcessMappings};

use super::SharedMemory;
use super::programs::MapValue;

type ChunkMap = HashMap<MapData, u64, u64>;
type ProcessMap = HashMap<MapData, u32, MapValue<{ size_of::<ProcessMappings>() }>>;

pub struct KernelTables {
    pub rows: Arc<SharedMemory>,
    chunks: ChunkMap,
    processes: ProcessMap,
}

/// How many of each thing fit in a budget.
#[derive(Clone, Copy, Debug)]
pub struct TableSizes {
    pub rows: u32,
    pub chunks: u32,
    pub processes: u32,
}

impl TableSizes {
    pub const UNUSED: Self = Self { rows: 1, chunks: 1, processes: 1 };
    /// What the kernel spends on a hash map entry, besides its value.
    const ENTRY_OVERHEAD: u64 = 96;

    /// A quarter goes to processes, a thirty-second to the list of chunks, and the rest to rows.
    pub fn within(budget: u64) -> Self {
        let (for_processes, for_chunks) = (budget / 4, budget / 32);
        Self {
            rows: ((budget - for_processes - for_chunks) / 8) as u32,
            chunks: (for_chunks / (size_of::<Chunk>() as u64 + Self::ENTRY_OVERHEAD)) as u32,
            processes: (for_processes / (size_of::<ProcessMappings>() as u64 + Self::ENTRY_OVERHEAD)) as u32,
        }
    }
}

impl KernelTables {
    pub(super) fn new(rows: SharedMemory, chunks: ChunkMap, processes: ProcessMap) -> Self {
        Self { rows: Arc::new(rows), chunks, processes }
    }

    pub fn add_chunk(&mut self, key: ChunkKey, chunk: Chunk) {
        if let Err(error) = self.chunks.insert(bytemuck::cast::<_, u64>(key), bytemuck::cast::<_, u64>(chunk), 0) {
            tracing::debug!("the kernel did not take an unwind table: {error}");
        }
    }

    pub fn remove_chunk(&mut self, key: ChunkKey) {
        let _ = self.chunks.remove(&bytemuck::cast(key));
    }

    pub fn set_process(&mut self, pid: u32, mappings: &ProcessMappings) {
        if let Err(error) = self.processes.insert(pid, bytemuck::cast_ref::<_, MapValue<_>>(mappings), 0) {
            tracing::debug!("the kernel did not take the mappings of process {pid}: {error}");
        }
    }

    /// The kernel may have removed it already, at an exec.
    pub fn remove_process(&mut self, pid: u32) {
        let _ = self.processes.remove(&pid);
    }
}
