//! What the kernel reports, in one form for every source.

pub mod examples;
pub mod perf;

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use hotspur_abi::arch::Registers;
use hotspur_abi::interpreters::WalkSummary;
use hotspur_abi::jits::JitFrame;
use hotspur_abi::sample::{Frame, StackEnd};

/// perf's call chains mark where the kernel's part and the user's begin with numbers from here up.
pub const FIRST_CONTEXT_MARKER: u64 = -4095_i64 as u64;

#[derive(Debug)]
pub struct Record {
    /// In nanoseconds.
    pub time: u64,
    pub kind: RecordKind,
}

#[derive(Debug)]
pub enum RecordKind {
    Sample(RawSample),
    Map {
        pid: u32,
        mapped: MappedCode,
    },
    Exec {
        pid: u32,
    },
    /// The root of a process that has just exec'd, if that is not the agent's.
    Root {
        pid: u32,
        root: Arc<OwnedFd>,
    },
    Fork {
        pid: u32,
        parent: u32,
    },
    /// A process's first thread ended. Others may go on.
    Exit {
        pid: u32,
    },
    /// Where a recording's kernel, or one of its modules, was.
    KernelMap(MappedCode),
    KernelCodeAdded {
        address: u64,
        len: u32,
        name: String,
    },
    KernelCodeRemoved {
        address: u64,
    },
    /// Some side-band records, those of forks, execs, exits and mappings, were lost.
    SideBandLost,
}

#[derive(Clone, Debug)]
pub struct RawSample {
    /// An index into the source's events.
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: ThreadName,
    pub period: u64,
    /// Leaf first.
    pub kernel_stack: Vec<u64>,
    pub user_stack: UserStack,
    /// Beside a chain of frame pointers on arm64, which lacks the caller of a leaf without a frame record.
    pub link_register: Option<u64>,
    pub interpreted: Option<Box<InterpreterStack>>,
    /// For a stack that the kernel walked: what names the frames of a JIT, each with its index among the user frames.
    pub compiled: Vec<(usize, JitFrame)>,
    /// What the sample cost, such as a load's latency or a wait's length. `None` if nothing was measured.
    pub weight: Option<u64>,
    /// perf's `data_src` word, if the event asked for it.
    pub data_source: Option<u64>,
    /// How many occurrences it stands for: more than 1 where short waits were thinned out. `period` covers
    /// them all, and each has the same `weight`.
    pub occurrences: u64,
    /// Newest first, empty entries included.
    pub branches: Vec<BranchRecord>,
}

impl RawSample {
    /// Roughly the memory that it holds on the heap.
    pub fn footprint(&self) -> usize {
        let user = match &self.user_stack {
            UserStack::Walked { frames, .. } | UserStack::Chain(frames) => size_of_val(&frames[..]),
            UserStack::Copied(copy) => copy.footprint(),
            _ => 0,
        };
        size_of_val(&self.kernel_stack[..])
            + size_of_val(&self.branches[..])
            + size_of_val(&self.compiled[..])
            + user
            + self.interpreted.as_ref().map_or(0, |stack| stack.footprint())
    }

    /// Keeps the leaf of a stack copy, and frees the rest.
    pub fn drop_stack_copy(&mut self) {
        if let UserStack::Copied(copy) = &self.user_stack {
            self.user_stack = UserStack::CopyLost { leaf: Some(copy.registers.ip()) };
        }
    }
}

/// What the kernel found on an interpreter's own stack.
#[derive(Clone, Debug, PartialEq)]
pub struct InterpreterStack {
    /// The frames, leaf first. How many words each takes depends on the language.
    pub words: Vec<u64>,
    pub summary: WalkSummary,
    /// The index of the user frame that holds the summary's anchor, if the kernel walked those too.
    pub anchor_frame: Option<usize>,
}

impl InterpreterStack {
    /// Roughly the memory that it holds.
    pub fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.words[..])
    }
}

/// The kernel's `perf_branch_entry`, with its flags as a little-endian machine lays them out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchRecord {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
}

impl BranchRecord {
    pub fn is_empty(&self) -> bool {
        (self.from, self.to) == (0, 0)
    }

    /// Since the branch before; 0 if unknown.
    pub fn cycles(&self) -> u16 {
        (self.flags >> 4) as u16
    }

    pub fn is_mispredicted(&self) -> bool {
        self.flags & 1 != 0
    }

    /// Whether it was only speculated.
    pub fn is_wrong_path(&self) -> bool {
        (self.flags >> 24) & 3 == 1
    }
}

/// As the kernel keeps it: any bytes, up to the first zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThreadName(pub [u8; 16]);

impl ThreadName {
    pub fn to_text(self) -> String {
        String::from_utf8_lossy(self.0.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
    }
}

#[derive(Clone, Debug)]
pub enum UserStack {
    KernelThread,
    /// The task's memory is gone, or it never runs user code.
    None,
    /// The kernel took no stack, as it was told that the rules leave the process out.
    Excluded,
    Walked {
        frames: Vec<Frame>,
        end: StackEnd,
        generation: u64,
    },
    Copied(Box<StackCopy>),
    /// Leaf first, as frame pointers or branch records gave it. It may end anywhere, and hold addresses of no code.
    Chain(Vec<Frame>),
    /// There was no room for the copy. The leaf is known if the sample struck in user code.
    CopyLost {
        leaf: Option<u64>,
    },
}

impl UserStack {
    /// From branch records in call-stack mode, which are the calls that have not returned, newest first.
    pub fn from_call_records(leaf: Option<u64>, calls: &[BranchRecord]) -> Self {
        let calls = || calls.iter().filter(|call| call.from != 0);
        let leaf = leaf.or_else(|| calls().next().map(|call| call.to));
        // A record has the address of the call itself, not the one that it returns to.
        Self::Chain(leaf.into_iter().chain(calls().map(|call| call.from)).map(Frame::interrupted).collect())
    }
}

/// The top of a user stack. It may hold secrets, so its bytes never leave the unwinder.
#[derive(Clone)]
pub struct StackCopy {
    pub registers: Registers,
    /// From the stack pointer upwards.
    pub bytes: Vec<u8>,
    /// Whether the stack goes on past the copy.
    pub is_partial: bool,
    /// The callers that the kernel found by frame pointers. They are true only as far as the code keeps those.
    pub chain: Vec<Frame>,
    /// What the BPF program sent besides: the bytes below the stack pointer, and those past the copy.
    pub more: Vec<StackPart>,
}

#[derive(Clone)]
pub struct StackPart {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl StackCopy {
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let word = |start: u64, bytes: &[u8]| {
            bytes
                .get(usize::try_from(address.checked_sub(start)?).ok()?..)?
                .first_chunk()
                .copied()
                .map(u64::from_le_bytes)
        };
        word(self.registers.sp(), &self.bytes)
            .or_else(|| self.more.iter().find_map(|part| word(part.address, &part.bytes)))
    }

    /// Roughly the memory that it holds.
    pub fn footprint(&self) -> usize {
        let more: usize = self.more.iter().map(|part| part.bytes.capacity()).sum();
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.chain[..]) + more
    }
}

impl std::fmt::Debug for StackCopy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "StackCopy({} bytes)", self.bytes.len())
    }
}

/// An executable mapping.
#[derive(Clone, Debug)]
pub struct MappedCode {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    /// A path, or one of the kernel's names for memory without a file.
    pub name: PathBuf,
    pub inode: Inode,
    /// Only in some recordings, in place of the inode.
    pub build_id: Box<[u8]>,
    /// Whether it is anonymous memory where this part of the file would be, as after a move to huge pages.
    pub is_moved: bool,
}

impl MappedCode {
    /// Whether it is memory without a file that forks share.
    pub fn is_shared_memory(&self) -> bool {
        // The last is how .NET maps its code, page by page, so that no page is both writable and executable.
        const NAMES: [&[u8]; 4] = [b"/dev/zero", b"/anon_hugepage", b"/SYSV", b"/memfd:doublemapper"];
        NAMES.iter().any(|prefix| self.name.as_os_str().as_encoded_bytes().starts_with(prefix))
    }

    pub fn is_anonymous(&self) -> bool {
        let name = self.name.as_os_str().as_encoded_bytes();
        (!name.starts_with(b"/") && name != b"[vdso]") || name.starts_with(b"//anon") || self.is_shared_memory()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
}

impl RecordKind {
    /// Roughly the memory that it holds.
    pub fn footprint(&self) -> usize {
        size_of::<Record>()
            + match self {
                Self::Sample(sample) => sample.footprint(),
                Self::Map { mapped, .. } | Self::KernelMap(mapped) => mapped.name.as_os_str().len(),
                Self::KernelCodeAdded { name, .. } => name.len(),
                _ => 0,
            }
    }
}
