//! Gives the kernel the rules of a jitdump file, which grows while they are in use.

use std::sync::atomic::{AtomicU32, Ordering};

use hotspur_abi::tables::ChunkKey;
use hotspur_runtimes::JitDump;

use crate::TableStore;

/// Added to an address, it gives the offset in the table. The kernel caches rules only for offsets below 4 GiB, so
/// these rules can be replaced.
const FIRST_OFFSET: u64 = 1 << 47;
/// Chunks are told apart by the low 48 bits of their offsets.
const ADDRESS_END: u64 = 1 << 48;
/// This much of the allowance for building rows is reserved for binaries, whose chunks are built only once.
const ROWS_FOR_BINARIES: usize = 100_000;

/// One process's table.
#[derive(Clone, Copy, PartialEq)]
pub struct JitTable {
    pub number: u32,
    /// The jitdump's revision when the table was started.
    revision: u64,
}

impl JitTable {
    /// `None` unless the jitdump has rules. Returns `old` while all of its rules still hold, and otherwise a new table.
    pub fn of(dump: &JitDump, old: Option<Self>) -> Option<Self> {
        // These numbers count down and those of binaries count up, so that they do not collide.
        static NEXT: AtomicU32 = AtomicU32::new(u32::MAX);
        let revision = dump.has_rules().then(|| dump.revision())?;
        let new = || Self { number: NEXT.fetch_sub(1, Ordering::Relaxed), revision };
        Some(old.filter(|old| old.revision == revision).unwrap_or_else(new))
    }

    pub fn offset_of(address: u64) -> u64 {
        address.wrapping_add(FIRST_OFFSET)
    }

    /// Builds the chunk around an address, unless the kernel has the rule for it already.
    pub fn teach(self, dump: &JitDump, address: u64, tables: &mut TableStore) {
        let offset = Self::offset_of(address);
        let key = ChunkKey::containing(self.number, offset);
        let is_news = dump.listed_rule(address).is_some_and(|rule| tables.rule(key, offset) != Some(rule));
        if is_news && address < ADDRESS_END && tables.rows_to_build() > ROWS_FOR_BINARIES {
            tables.replace(key, &dump.rows_around(address));
        }
    }
}
