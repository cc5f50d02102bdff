//! Unwind tables as the kernel holds them.
//!
//! A file's code is cut into chunks. Only chunks that samples touch get rows, so tables grow with the
//! code that runs and not with the size of the binary.

use bytemuck::{Pod, Zeroable};

use crate::GOLDEN_RATIO;
use crate::arch::PackedRule;

const CHUNK_BITS: u32 = 16;
pub const CHUNK_BYTES: u64 = 1 << CHUNK_BITS;

/// The row array's first word counts evictions, so that a walk can tell that rows changed under it.
pub const EPOCH_SLOT: u32 = 0;

/// Per process, and only those that its stacks pass through.
pub const MAX_MAPPINGS: usize = 64;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ChunkKey {
    pub table: u32,
    pub index: u32,
}

impl ChunkKey {
    pub const fn containing(table: u32, file_offset: u64) -> Self {
        Self { table, index: (file_offset >> CHUNK_BITS) as u32 }
    }

    pub const fn first_offset(self) -> u64 {
        (self.index as u64) << CHUNK_BITS
    }
}

/// A run of the row array, sorted by offset. Its first row is at the chunk's first byte.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Chunk {
    pub first_row: u32,
    pub rows: u32,
}

impl Chunk {
    /// The rule for a file offset in this chunk; `row` reads the row array.
    #[inline(always)]
    pub fn find(self, file_offset: u64, row: impl Fn(u32) -> Option<Row>) -> Option<PackedRule> {
        let key = |index| Some(row(index)?.offset());
        let index = last_at_or_below(self.first_row, self.rows, CHUNK_BITS, file_offset % CHUNK_BYTES, key)?;
        Some(row(index)?.rule())
    }
}

/// A rule that holds from an offset in its chunk up to the next row.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row(pub u64);

impl Row {
    pub const fn new(file_offset: u64, rule: PackedRule) -> Self {
        Self(rule.0 << CHUNK_BITS | (file_offset % CHUNK_BYTES))
    }

    pub const fn offset(self) -> u64 {
        self.0 % CHUNK_BYTES
    }

    pub const fn rule(self) -> PackedRule {
        PackedRule(self.0 >> CHUNK_BITS)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ProcessMappings {
    /// Unique to this version of this process's mappings. It is the first field, so that a walk notices as soon as the
    /// entry is being overwritten.
    pub generation: u64,
    pub len: u64,
    /// Sorted by address.
    pub mappings: [WalkMapping; MAX_MAPPINGS],
}

impl ProcessMappings {
    #[inline(always)]
    pub fn find(&self, address: u64) -> Option<&WalkMapping> {
        let at = |index: u32| &self.mappings[index as usize % MAX_MAPPINGS];
        let start = |index| Some(at(index).start);
        let mapping = at(last_at_or_below(0, self.len as u32, MAX_MAPPINGS.ilog2(), address, start)?);
        mapping.contains(address).then_some(mapping)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WalkMapping {
    pub start: u64,
    pub end: u64,
    /// The file offset of `start`; with [`Self::NO_TABLE`], the packed rule for the whole mapping.
    pub offset_or_rule: u64,
    pub table: u32,
    pub reserved: u32,
}

impl WalkMapping {
    pub const NO_TABLE: u32 = 0;

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        self.start <= address && address < self.end
    }
}

/// The rules that a CPU last looked up. Stacks share most of their frames, and a search misses the processor's
/// caches several times. A table's number is never reused, so a rule stays true even after its rows are evicted.
#[repr(C)]
pub struct KnownRules {
    callers: [KnownRule; 1 << KnownRules::BITS],
    /// Most leaves do not come again soon, and would push out the callers, which do.
    leaves: [KnownRule; 64],
}

#[repr(C)]
pub struct KnownRule {
    /// The cache key: a table and an offset. No table has the number 0, so an empty slot matches nothing.
    pub place: u64,
    pub rule: u64,
}

impl KnownRules {
    const BITS: u32 = 9;

    /// The cache key for an offset. `None` past the first 4 GiB, where rules are not cached.
    #[inline(always)]
    pub fn place(table: u32, file_offset: u64) -> Option<u64> {
        (file_offset >> 32 == 0).then_some(u64::from(table) << 32 | file_offset)
    }

    #[inline(always)]
    pub fn slot(&mut self, place: u64, is_leaf: bool) -> &mut KnownRule {
        let index = (place.wrapping_mul(GOLDEN_RATIO) >> (64 - Self::BITS)) as usize;
        if is_leaf { &mut self.leaves[index % self.leaves.len()] } else { &mut self.callers[index] }
    }
}

/// A binary search over at most 2^`steps` keys below 2^63. It chooses by arithmetic, because the verifier
/// would follow both sides of every branch.
#[inline(always)]
fn last_at_or_below(first: u32, len: u32, steps: u32, wanted: u64, key: impl Fn(u32) -> Option<u64>) -> Option<u32> {
    let (mut base, mut len) = (first, len);
    for _ in 0..steps {
        let half = len / 2;
        if half == 0 {
            break;
        }
        let above = core::hint::black_box(wanted.wrapping_sub(key(base.wrapping_add(half))?) as i64 >> 63);
        base = base.wrapping_add(half & !(above as u32));
        len -= half;
    }
    Some(base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_finds_the_last_key_at_or_below_for_every_length() {
        for len in 1..=64 {
            for wanted in 0..200 {
                let found = last_at_or_below(5, len, 6, wanted, |index| Some(u64::from(index - 5) * 3));
                assert_eq!(found, Some(5 + (wanted as u32 / 3).min(len - 1)), "{len} keys, wanted {wanted}");
            }
        }
    }

    #[test]
    fn a_chunk_with_a_row_for_every_byte_is_searched_to_its_end() {
        let chunk = Chunk { first_row: 0, rows: CHUNK_BYTES as u32 };
        let row = |index: u32| Some(Row::new(index.into(), PackedRule(index.into())));
        for offset in [0, 1, 0x7fff, 0xffff] {
            assert_eq!(chunk.find(3 * CHUNK_BYTES + offset, row), Some(PackedRule(offset)));
        }
    }
}
