//! How to reach a variable that the interpreter does not export: the loads that one of its own functions makes to read
//! it.

use bytemuck::{Pod, Zeroable};

use super::{TargetMemory, WalkEnd};

/// Where glibc and musl keep a thread's table of each library's thread-local storage, from the thread pointer.
/// Only x86-64 needs it, since arm64's compilers use TLS descriptors.
const MODULE_TABLE: u64 = 8;

/// A base address and a chain of loads. Each adds its offset to the value so far, and reads the word there.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct PointerPath {
    pub start: u64,
    pub offsets: [i32; 4],
    /// How `start` is meant: one of the constants here.
    pub base: u8,
    pub loads: u8,
    /// The size of an entry in the thread's table of thread-local storage, for [`Self::MODULE`].
    pub module_bytes: u8,
    /// For a flag: its bit in the last word.
    pub bit: u8,
    pub padding: u32,
}

impl PointerPath {
    /// No path is known.
    pub const NONE: u8 = 0;
    pub const ADDRESS: u8 = 1;
    /// The thread pointer.
    pub const THREAD: u8 = 2;
    /// The thread pointer, plus the word that the dynamic linker wrote at `start`.
    pub const THREAD_PLUS_WORD: u8 = 3;
    /// The dynamic linker wrote a library's number at `start`, and then an offset in its thread-local storage.
    pub const MODULE: u8 = 4;

    pub fn starting(base: u8, start: u64) -> Self {
        Self { base, start, ..Self::default() }
    }

    /// With one more load. `None` if that does not fit.
    pub fn loading(mut self, offset: i64) -> Option<Self> {
        *self.offsets.get_mut(usize::from(self.loads))? = offset.try_into().ok()?;
        self.loads += 1;
        Some(self)
    }

    #[inline(always)]
    pub fn follow(&self, memory: &impl TargetMemory, thread_pointer: u64) -> Result<u64, WalkEnd> {
        let mut value = match self.base {
            Self::ADDRESS => self.start,
            Self::THREAD => thread_pointer,
            Self::THREAD_PLUS_WORD => thread_pointer.wrapping_add(memory.word(self.start)?),
            Self::MODULE => {
                let entry = memory.word(self.start)?.wrapping_mul(self.module_bytes.into());
                let storage = memory.field(memory.field(thread_pointer, MODULE_TABLE)?, entry)?;
                // The storage is allocated at its first use, and this thread has not used it yet.
                if storage == 0 || storage == u64::MAX {
                    return Ok(0);
                }
                storage.wrapping_add(memory.field(self.start, 8_u64)?)
            }
            _ => return Ok(0),
        };
        for load in 0..self.offsets.len() {
            if load < self.loads.into() {
                value = memory.word(value.wrapping_add_signed(self.offsets[load].into()))?;
            }
        }
        Ok(value)
    }
}
