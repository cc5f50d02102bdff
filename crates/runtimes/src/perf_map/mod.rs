//! Names for JIT-compiled code, from the `/tmp/perf-PID.map` that its runtime writes.

mod entries;

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use hotspur_abi::arch::{Processor, Rule};
use hotspur_binary::Functions;
use hotspur_memory::{Detail, MemoryBudget};
use hotspur_profile::{Language, Line};

pub(crate) use self::entries::{Attached, Entries, LabelledCode};

/// The most bytes that one refresh reads. The rest waits for the next.
pub(crate) const MAX_READ: u64 = 4 << 20;
/// Lines further than this from the end would be displaced by the later ones, and are skipped.
const MAX_BACKLOG: u64 = 32 << 20;
const ENTRY_BYTES_PER_BYTE: usize = 3;
pub(crate) const MAX_LABEL: usize = 1024;
const TAIL_LEN: usize = 256;

/// What a runtime says of an address.
#[derive(Debug, PartialEq)]
pub struct JitName {
    /// Where the function's code starts.
    pub start: u64,
    /// `None` unless its label, or another of the same process, proves one.
    pub language: Option<Language>,
    pub line: Line,
}

#[derive(Default)]
pub struct PerfMap {
    entries: Entries,
    functions: RefCell<Functions>,
    progress: ReadProgress,
    /// The language of the first label that showed one.
    language: Option<Language>,
    /// Whether any of its code has a rule of its own.
    has_rules: bool,
    /// If there was no memory for the map: the rule that its first lines call for, which unwinding still needs.
    unread_rule: Option<Rule>,
}

/// How far the file has been read, and how to tell that it is still the same.
#[derive(Default)]
struct ReadProgress {
    inode: u64,
    modified: (i64, i64),
    len: u64,
    offset: u64,
    /// The bytes just before `offset`.
    tail: Vec<u8>,
    /// `offset` is inside a line that is being skipped.
    in_line: bool,
}

impl ReadProgress {
    /// Whether the file has only been appended to since the last reading. A JVM writes its whole map again, into the
    /// same file.
    fn continues(&self, file: &File, metadata: &Metadata) -> bool {
        let mut tail = vec![0; self.tail.len()];
        metadata.ino() == self.inode
            && (metadata.len() > self.len || (metadata.len(), modified(metadata)) == (self.len, self.modified))
            && file.read_exact_at(&mut tail, self.offset - self.tail.len() as u64).is_ok()
            && tail == self.tail
    }
}

fn modified(metadata: &Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}

impl PerfMap {
    /// Reads what was appended, and tells whether anything changed.
    pub fn refresh(&mut self, file: &File, budget: &MemoryBudget) -> bool {
        let Ok(metadata) = file.metadata() else { return false };
        let mut changed = false;
        if !self.progress.continues(file, &metadata) {
            changed = self.entries.memory_use() > 0;
            (self.entries, self.progress, self.language) = Default::default();
        }
        if !self.has_room_for(metadata.len().saturating_sub(self.progress.offset), budget) {
            // Unread lines could replace code that is known, and make its names false. So without room for all, forget
            // everything.
            let mut start = [0; TAIL_LEN];
            _ = file.read_at(&mut start, 0);
            let unread_rule = String::from_utf8_lossy(&start).lines().find_map(|line| crate::rule(parse(line)?.1));
            return std::mem::replace(self, Self { unread_rule, ..Self::default() }).entries.memory_use() > 0
                || changed;
        }
        self.unread_rule = None;
        let progress = &mut self.progress;
        (progress.inode, progress.modified, progress.len) = (metadata.ino(), modified(&metadata), metadata.len());
        self.read_on(file).unwrap_or(false) || changed
    }

    /// Asks for room for all that is unread, not just the next piece. Otherwise reading would fail halfway, and start
    /// over again and again.
    fn has_room_for(&self, unread: u64, budget: &MemoryBudget) -> bool {
        let entries = (ENTRY_BYTES_PER_BYTE * unread.min(MAX_BACKLOG) as usize).min(self.entries.room_left());
        unread == 0 || budget.allows(Detail::Names, entries + unread.min(MAX_READ) as usize)
    }

    fn read_on(&mut self, file: &File) -> io::Result<bool> {
        let progress = &mut self.progress;
        if progress.len - progress.offset > MAX_BACKLOG {
            (progress.offset, progress.in_line) = (progress.len - MAX_BACKLOG, true);
            progress.tail.clear();
        }
        let mut bytes = vec![0; (progress.len - progress.offset).min(MAX_READ) as usize];
        file.read_exact_at(&mut bytes, progress.offset)?;
        let (mut used, mut changed) = (0, false);
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let is_finished = line.ends_with(b"\n");
            if !is_finished && line.len() < 64 << 10 {
                break;
            }
            used += line.len();
            if !std::mem::replace(&mut progress.in_line, !is_finished)
                && let Some((range, label)) = parse(&String::from_utf8_lossy(line))
            {
                self.entries.add(range, label, ());
                self.language = self.language.or_else(|| crate::function(label).0);
                self.has_rules |= crate::rule(label).is_some();
                changed = true;
            }
        }
        if used > 0 {
            progress.offset += used as u64;
            progress.tail = bytes[used.saturating_sub(TAIL_LEN)..used].to_vec();
        }
        Ok(changed)
    }

    pub fn lookup(&self, address: u64) -> Option<JitName> {
        let entry = self.entries.overlapping(address..address.checked_add(1)?).next()?;
        let (language, function) = crate::function(&entry.label);
        // The map does not say which line an address belongs to.
        let line = Line { function: self.functions.borrow_mut().share(function), line: 0 };
        Some(JitName { start: entry.start, language: language.or(self.language), line })
    }

    /// Whether all of its code keeps frame pointers, as most JIT compilers' does.
    pub fn keeps_frame_pointers(&self) -> bool {
        !self.has_rules && self.unread_rule.is_none()
    }

    /// The rule of the code in a range, if any of it keeps no frame pointer.
    pub fn rule_in(&self, range: Range<u64>, processor: Processor) -> Option<Rule> {
        (processor == Processor::X86_64).then_some(())?;
        let listed = || self.entries.overlapping(range).find_map(|entry| crate::rule(&entry.label));
        self.unread_rule.or_else(|| self.has_rules.then(listed)?)
    }
}

/// `START SIZE label`, in hex.
fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok();
    let (start, rest) = line.trim().split_once(' ')?;
    let (len, label) = rest.trim_start().split_once(' ')?;
    let (start, len, label) = (number(start)?, number(len).filter(|len| *len > 0)?, label.trim_start());
    Some((start..start.checked_add(len)?, cut_label(label)))
}

pub(crate) fn cut_label(label: &str) -> &str {
    &label[..label.floor_char_boundary(MAX_LABEL)]
}
