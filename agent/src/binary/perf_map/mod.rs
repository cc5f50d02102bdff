//! Names for JIT-compiled code, from the `/tmp/perf-PID.map` that its runtime writes.

mod entries;
mod names;

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use hotspur_profile::Line;

use self::entries::Entries;
use super::root::Root;
use super::source_frame::Functions;
use crate::memory::{self, Detail};

/// For one call. The rest waits for the next.
const MAX_READ: u64 = 4 << 20;
/// Lines further than this from the end would be displaced by the later ones, and are skipped.
const MAX_BACKLOG: u64 = 32 << 20;
const ENTRY_BYTES_PER_BYTE: usize = 3;
const MAX_LABEL: usize = 1024;
const TAIL_LEN: usize = 256;

#[derive(Default)]
pub struct PerfMap {
    entries: Entries,
    functions: RefCell<Functions>,
    progress: Progress,
    /// There was no room for it, but unwinding must still know.
    is_unread_python: bool,
}

/// How far the file has been read, and how to tell that it is still the same.
#[derive(Default)]
struct Progress {
    inode: u64,
    modified: (i64, i64),
    len: u64,
    offset: u64,
    /// The bytes just before `offset`.
    tail: Vec<u8>,
    /// `offset` is inside a line that is being skipped.
    in_line: bool,
}

impl Progress {
    /// A JVM writes its whole map again, into the same file.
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
    /// Reads what was appended, and tells whether anything changed. `owner_uid` is the process's, as the agent sees it.
    pub fn refresh(&mut self, root: &Root, inner_pid: u32, owner_uid: u32) -> bool {
        let Ok(file) = root.open(format!("/tmp/perf-{inner_pid}.map")) else { return false };
        // Anyone can write to /tmp.
        let Some(metadata) = file.metadata().ok().filter(|file| [owner_uid, 0].contains(&file.uid())) else {
            return false;
        };
        let mut changed = false;
        if !self.progress.continues(&file, &metadata) {
            changed = self.entries.memory_use() > 0;
            (self.entries, self.progress) = Default::default();
        }
        if !self.has_room_for(metadata.len().saturating_sub(self.progress.offset)) {
            // Lines that go unread could make the known ones false, so it is all or nothing.
            let mut start = [0; TAIL_LEN];
            _ = file.read_at(&mut start, 0);
            let is_unread_python = String::from_utf8_lossy(&start).contains(names::PYTHON_PREFIX);
            return std::mem::replace(self, Self { is_unread_python, ..Self::default() }).entries.memory_use() > 0
                || changed;
        }
        self.is_unread_python = false;
        let progress = &mut self.progress;
        (progress.inode, progress.modified, progress.len) = (metadata.ino(), modified(&metadata), metadata.len());
        self.read_on(&file).unwrap_or(false) || changed
    }

    /// For all of the rest, and not just its next piece, or reading would start over and over.
    fn has_room_for(&self, unread: u64) -> bool {
        let entries = (ENTRY_BYTES_PER_BYTE * unread.min(MAX_BACKLOG) as usize).min(self.entries.room_left());
        unread == 0 || memory::allows(Detail::Names, entries + unread.min(MAX_READ) as usize)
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
                self.entries.add(range, label);
                changed = true;
            }
        }
        if used > 0 {
            progress.offset += used as u64;
            progress.tail = bytes[used.saturating_sub(TAIL_LEN)..used].to_vec();
        }
        Ok(changed)
    }

    /// The function at an address, and where its code starts.
    pub fn lookup(&self, address: u64) -> Option<(u64, Line)> {
        let entry = self.entries.overlapping(address..address.checked_add(1)?).next()?;
        // The map does not say which line an address belongs to.
        Some((
            entry.start,
            Line { function: self.functions.borrow_mut().share(names::function(&entry.label)), line: 0 },
        ))
    }

    /// Whether a range holds CPython's trampolines, which keep no frame pointer.
    pub fn is_python_trampoline(&self, range: Range<u64>) -> bool {
        self.is_unread_python
            || self.entries.overlapping(range).any(|entry| entry.label.starts_with(names::PYTHON_PREFIX))
    }
}

/// `START SIZE label`, in hex.
fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok();
    let (start, rest) = line.trim().split_once(' ')?;
    let (len, label) = rest.trim_start().split_once(' ')?;
    let (start, len, label) = (number(start)?, number(len).filter(|len| *len > 0)?, label.trim_start());
    Some((start..start.checked_add(len)?, &label[..label.floor_char_boundary(MAX_LABEL)]))
}
