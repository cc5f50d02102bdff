//! The stored form of a replay: one line of JSON for each entry.

pub mod interpreter;
pub mod run;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use hotspur_abi::arch::Registers;
use hotspur_pipeline::records::{Inode, MappedCode, RawSample, StackCopy, ThreadName, UserStack};
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Tape(pub(crate) Vec<TapeEntry>);

impl Tape {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        text.lines().map(serde_json::from_str).collect::<Result<_, _>>().map(Self)
    }

    pub fn to_text(&self) -> serde_json::Result<String> {
        self.0.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n")).collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TapeEntry {
    Sample(u64, TapedSample),
    Map(u64, u32, TapedMapping),
    Exec(u64, u32),
    /// The time, the child and the parent.
    Fork(u64, u32, u32),
    Exit(u64, u32),
    /// Ends a batch: the records since the previous `BatchEnd` arrived together, and are complete up to this time.
    BatchEnd(u64),
    /// One answer of `/proc`, in the order in which they were given.
    Process {
        pid: u32,
        mapped: Vec<TapedMapping>,
        executable: Option<String>,
        parent: Option<u32>,
    },
    File(TapedFile),
    /// The lines that cover an address that was seen.
    PerfMap {
        pid: u32,
        lines: Vec<String>,
    },
    /// What a read of a process's memory gave, in hex.
    Memory(u32, u64, String),
    /// An address, and its function if it has one.
    Kernel(u64, Option<String>),
}

#[derive(Serialize, Deserialize)]
pub struct TapedSample {
    pub pid: u32,
    pub tid: u32,
    pub kernel_stack: Vec<u64>,
    /// `None` for a task without a user stack.
    pub stack: Option<TapedStack>,
    /// For one with interpreted frames: its plan's `code`, and its thread pointer. A replay walks those frames itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<[u64; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct TapedStack {
    pub registers: Vec<u64>,
    pub len: usize,
    pub is_partial: bool,
    /// By their distance from the stack pointer. The others were not read, and are replayed as zeros.
    pub words: BTreeMap<usize, u64>,
    pub chain: Vec<u64>,
}

impl TapedSample {
    pub fn to_raw(&self) -> RawSample {
        let user_stack = self.stack.as_ref().map_or(UserStack::None, |stack| UserStack::Copied(stack.to_copy().into()));
        let (pid, tid, kernel_stack) = (self.pid, self.tid, self.kernel_stack.clone());
        RawSample { pid, tid, thread_name: ThreadName::default(), kernel_stack, user_stack, ..RawSample::example() }
    }
}

impl TapedStack {
    /// Without any words yet.
    pub fn of(copy: &StackCopy) -> Self {
        Self {
            registers: copy.registers.words().into(),
            len: copy.bytes.len(),
            is_partial: copy.is_partial,
            words: BTreeMap::new(),
            chain: bytemuck::cast_slice(&copy.chain).into(),
        }
    }

    fn to_copy(&self) -> StackCopy {
        let registers = Registers::from_words(&self.registers).expect("a tape has a processor's registers");
        let mut bytes = vec![0; self.len];
        self.words.iter().for_each(|(at, word)| bytes[*at..][..8].copy_from_slice(&word.to_le_bytes()));
        let chain = bytemuck::cast_slice(&self.chain).into();
        StackCopy { registers, bytes, is_partial: self.is_partial, chain, more: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TapedMapping {
    addresses: Range<u64>,
    file_offset: u64,
    name: String,
}

impl TapedMapping {
    pub fn of(mapped: &MappedCode) -> Self {
        Self { addresses: mapped.addresses.clone(), file_offset: mapped.file_offset, name: short_path(&mapped.name) }
    }

    pub fn to_code(&self) -> MappedCode {
        let (addresses, file_offset, name) = (self.addresses.clone(), self.file_offset, self.name.clone().into());
        MappedCode { addresses, file_offset, name, inode: Inode::default(), build_id: Box::default(), is_moved: false }
    }
}

/// What a file answered, by file offset.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TapedFile {
    pub name: String,
    pub rules: BTreeMap<u64, u64>,
    /// Where each call can lead, by its return address. Calls that can lead anywhere are left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<u64, Box<[Range<u64>]>>,
    /// The innermost inlined function first.
    pub functions: BTreeMap<u64, Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<serde_json::Value>,
}

/// `/usr/lib/libc.so.6` becomes `/libc.so.6`. The kernel's names for memory without a file stay as they are.
pub fn short_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with("//") { text.into() } else { without_folders(&text) }
}

/// Removes the folders from the path in `text`, which must hold at most one.
pub fn without_folders(text: &str) -> String {
    text.find('/').zip(text.rfind('/')).map_or(text.into(), |(first, last)| [&text[..first], &text[last..]].concat())
}
