//! Names, lines and unwind rules for JIT-compiled code, from the `jit-PID.dump` that its runtime writes.

mod code;
pub mod examples;
mod lines;
mod records;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::sample::Frame;
use hotspur_abi::tables::{CHUNK_BYTES, Row};
use hotspur_binary::frameless_rule;
use hotspur_memory::{Detail, MemoryBudget};

use self::code::DumpedCode;
use self::records::{DumpHeader, DumpRecord, FILE_HEADER_LEN, RECORD_HEADER_LEN};
use crate::perf_map::{JitName, MAX_READ};

const ENTRY_BYTES_PER_BYTE: usize = 3;

/// The pid in a jitdump file's name. A runtime maps that file as code, only so that profilers learn where it is.
pub fn jitdump_pid(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jit-")?.strip_suffix(".dump")?.parse().ok()
}

#[derive(Default)]
pub struct JitDump {
    code: DumpedCode,
    /// The inode and the header, which has the time of its writing.
    identity: Option<(u64, [u8; FILE_HEADER_LEN])>,
    /// The `e_machine` of its code.
    machine: u16,
    /// The file offset of the next record.
    offset: u64,
    /// The file's length when no whole record was left to read.
    read_to_end_at: Option<u64>,
    /// A record's length made no sense, so the next cannot be found.
    is_damaged: bool,
}

impl JitDump {
    /// Reads the next piece of what was appended, and tells whether there was any.
    pub fn refresh(&mut self, file: &File, budget: &MemoryBudget) -> bool {
        let mut header = [0; FILE_HEADER_LEN];
        let Ok(metadata) = file.metadata() else { return false };
        let parsed = file.read_exact_at(&mut header, 0).ok().and_then(|()| DumpHeader::parse(&header));
        let (identity, len) = (Some((metadata.ino(), header)), metadata.len());
        let Some(parsed) = parsed.filter(|parsed| parsed.len <= len) else { return self.forget() };
        let mut has_changed = false;
        if identity != self.identity || len < self.offset {
            has_changed = self.forget();
            (self.identity, self.machine, self.offset) = (identity, parsed.machine, parsed.len);
        }
        if self.is_damaged || self.read_to_end_at == Some(len) {
            return has_changed;
        }
        let unread = (len - self.offset) as usize;
        let piece = unread.min(MAX_READ as usize);
        // Unread records could replace code that is known, and make its names false. So without room for all, forget
        // everything.
        if !budget.allows(Detail::Names, unread.saturating_mul(ENTRY_BYTES_PER_BYTE).min(self.code.room_left()) + piece)
        {
            return self.forget() || has_changed;
        }
        let mut bytes = vec![0; piece];
        if file.read_exact_at(&mut bytes, self.offset).is_err() {
            return has_changed;
        }
        let used = self.read_records(&bytes, unread);
        self.offset += used as u64;
        self.read_to_end_at = (used == 0 || piece == unread).then_some(len);
        has_changed || used > 0 || self.is_damaged
    }

    /// Tells whether there was anything to forget.
    fn forget(&mut self) -> bool {
        let had_code = self.code.clear();
        *self = Self { code: std::mem::take(&mut self.code), ..Self::default() };
        had_code
    }

    /// Returns how many of the `unread` bytes it got through. Those begin with `piece`.
    fn read_records(&mut self, piece: &[u8], unread: usize) -> usize {
        let mut used = 0;
        while let Some(rest) = piece.get(used..)
            && let Some(len) = DumpRecord::stated_len(rest)
        {
            if len < RECORD_HEADER_LEN {
                self.code.clear();
                self.is_damaged = true;
                break;
            }
            // A record that is larger than a whole piece is parsed from its first part.
            let Some(bytes) = rest.get(..len).or((used == 0 && len <= unread).then_some(rest)) else { break };
            DumpRecord::parse(bytes).into_iter().for_each(|record| self.code.apply(record, self.machine));
            used += len;
        }
        used
    }

    pub fn lookup(&self, address: u64) -> Option<JitName> {
        self.code.lookup(address)
    }

    /// Whether its code has a rule for each instruction, in place of frame pointers.
    pub fn has_rules(&self) -> bool {
        self.code.has_rules
    }

    /// It changes whenever a rule that was listed may have become false.
    pub fn revision(&self) -> u64 {
        self.code.revision
    }

    pub fn listed_rule(&self, address: u64) -> Option<PackedRule> {
        self.code.rule_at(address)
    }

    /// The listed rules of the chunk around an address. Other code may yet come to lie between them.
    pub fn rows_around(&self, address: u64) -> Vec<Row> {
        let start = address - address % CHUNK_BYTES;
        let mut changes = self.code.rule_changes(start..start.saturating_add(CHUNK_BYTES));
        changes.push(start);
        changes.sort_unstable();
        let row = |address| Row::new(address, self.listed_rule(address).unwrap_or(PackedRule::NOT_LOADED));
        let mut rows = Vec::from_iter(changes.into_iter().map(row));
        rows.dedup_by_key(|row| row.rule());
        rows
    }

    /// Whether it has rules, and lists every method that had run when it was last read.
    pub fn lists_all_methods(&self) -> bool {
        self.has_rules() && self.read_to_end_at == Some(self.offset) && !self.code.has_dropped_any()
    }

    /// `None` unless it [has rules](Self::has_rules). `is_precompiled` tells whether the frame lies in an assembly.
    pub fn rule_at(&self, frame: Frame, is_precompiled: bool) -> Option<PackedRule> {
        let is_leaf = frame.instruction() == frame.address();
        let unlisted = match (self.lists_all_methods(), is_precompiled, is_leaf) {
            // One of the runtime's thunks, which have no frame.
            (true, false, true) => frameless_rule(self.machine),
            // A precompiled call of native code, which must keep a frame pointer for the garbage collector.
            (true, true, false) => Some(Rule::FRAME_POINTER.pack()),
            _ => None,
        };
        self.has_rules().then(|| self.listed_rule(frame.instruction()).or(unlisted).unwrap_or(Rule::Missing.pack()))
    }
}
