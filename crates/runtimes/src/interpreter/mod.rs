//! What hotspur learns of an interpreter, a JVM or V8 from its file: how to walk its frames, and how to name them.

pub mod source;
pub mod splice;
pub mod target;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hotspur_abi::arch::PackedRule;
use hotspur_abi::interpreters::{InterpretedFrame, WalkPlan};
use hotspur_binary::Inspector;
use hotspur_profile::{BinaryId, Language, Line, Location};
use serde::{Deserialize, Serialize};

use self::source::SourceCode;
use self::target::TargetReader;
use crate::RuntimeBuild;

/// A file that holds an interpreter.
#[derive(Serialize, Deserialize)]
pub struct InterpreterFile {
    pub language: Language,
    /// For people, as in `Python 3.13.2`.
    pub title: String,
    /// How to read its frames, or why they cannot be read.
    pub support: Result<Support, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Support {
    build: RuntimeBuild,
    /// The file's loaded parts: their offsets, and the link-time address of each.
    segments: Vec<(Range<u64>, u64)>,
    /// The file offsets of the function that native code calls to run interpreted code.
    entry: Vec<Range<u64>>,
    /// The link-time address of the entry function.
    entry_address: u64,
    /// Sorted by offset. They are not serialised, since they are too many to store in a replay.
    #[serde(skip)]
    pub builtins: Vec<Builtin>,
}

/// A function of the language that is written in C.
pub struct Builtin {
    offsets: Range<u64>,
    name: Box<str>,
    location: OnceLock<Arc<Location>>,
}

/// What differs between the languages. `bias` is what a process adds to the file's link-time addresses.
pub(crate) trait Interpreter {
    fn walker(&self) -> u64;
    /// The plan with only this language's part filled in. `None` if there is no layout for this build.
    fn plan(&self, bias: u64) -> Option<WalkPlan>;
    /// `None` unless the frame's objects are still those that the kernel saw.
    fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode>;
    /// See [`Support::read_sharing`].
    fn read_sharing(
        &self,
        bias: u64,
        frame: &InterpretedFrame,
        target: &TargetReader,
        _kept: &TargetReader,
    ) -> Option<SourceCode> {
        self.read(bias, frame, target)
    }
    fn vocabulary(&self) -> &'static Vocabulary {
        const {
            &Vocabulary {
                plumbing: &[],
                allocator: &[],
                collector: &[],
                jumps_to_generated_code: false,
                has_one_stack: false,
            }
        }
    }
    /// The rule for a mapping without a file, if the interpreter generated its code.
    fn generated_rule(&self, _code: GeneratedCode) -> Option<PackedRule> {
        None
    }
    /// The functions that may start a fiber, and then have their own address where a return address belongs.
    fn fiber_starts(&self) -> &[Range<u64>] {
        &[]
    }
    /// For a JIT: a count that rises before the runtime reuses the addresses of unloaded functions.
    fn unloads(&self, _target: &TargetReader) -> Option<u64> {
        None
    }
    /// For a JIT: this build, completed with what only one process's memory tells. `None` until the runtime has
    /// started.
    fn attached(&self, _bias: u64, _target: &TargetReader) -> Option<RuntimeBuild> {
        None
    }
}

/// What splicing must know of an interpreter. The lists hold prefixes of the names of its native functions.
pub(crate) struct Vocabulary {
    /// Functions that mark the start of the interpreter's own code. What they call in the same file counts too, and
    /// need not be listed.
    pub plumbing: &'static [&'static str],
    pub allocator: &'static [&'static str],
    pub collector: &'static [&'static str],
    /// Whether its loop jumps to the code that it generates, which then has the loop's frame.
    pub jumps_to_generated_code: bool,
    /// Whether the walk finds the same frames in every thread, also in those that a library started.
    pub has_one_stack: bool,
}

/// An executable mapping without a file.
#[derive(Clone, Copy)]
pub struct GeneratedCode<'a> {
    pub first_bytes: &'a [u8],
    pub is_shared: bool,
}

impl InterpreterFile {
    pub(crate) fn new(language: Language, title: String, support: Result<Support, String>) -> Self {
        let has_layout = |support: Support| support.build.interpreter().plan(0).map(|_| support);
        let support = support.and_then(|support| has_layout(support).ok_or_else(|| UNKNOWN_VERSION.into()));
        Self { language, title, support }
    }

    /// For a JIT: this file as one process runs it. `None` until the runtime has started.
    pub fn attached(&self, bias: u64, target: &TargetReader) -> Option<Self> {
        let own = self.support.as_ref().ok()?;
        let build = own.build.interpreter().attached(bias, target)?;
        let support =
            Support { build, segments: own.segments.clone(), entry: Vec::new(), builtins: Vec::new(), ..*own };
        Some(Self { language: self.language, title: self.title.clone(), support: Ok(support) })
    }
}

pub(crate) const UNKNOWN_VERSION: &str = "hotspur has no layout for this version";

impl Support {
    /// `entry` and `builtins` have link-time addresses. For a JIT, any of its functions serves as `entry`.
    pub(crate) fn new(
        file: &Inspector,
        build: RuntimeBuild,
        entry: Range<u64>,
        builtins: Vec<(Range<u64>, String)>,
    ) -> Self {
        let segments = Vec::from_iter(file.image.link_ranges(0..u64::MAX));
        let offsets = |code: Range<u64>| {
            let (offset, addresses) = segments.iter().find(|(_, addresses)| addresses.contains(&code.start))?;
            let start = offset + (code.start - addresses.start);
            Some(start..start.checked_add(code.end.checked_sub(code.start)?)?)
        };
        let builtin = |(code, name): (_, String)| {
            Some(Builtin { offsets: offsets(code)?, name: name.into(), location: OnceLock::new() })
        };
        let mut builtins = Vec::from_iter(builtins.into_iter().filter_map(builtin));
        builtins.sort_by_key(|builtin| builtin.offsets.start);
        let (entry_address, entry) = (entry.start, file.with_parts(entry).into_iter().filter_map(offsets).collect());
        let segments = segments
            .iter()
            .map(|(offset, addresses)| (*offset..offset + (addresses.end - addresses.start), addresses.start));
        Self { build, segments: segments.collect(), entry, entry_address, builtins }
    }

    /// What a process adds to link-time addresses, if it has that byte of the file at that address.
    pub fn bias(&self, address: u64, file_offset: u64) -> Option<u64> {
        let (offsets, start) = self.segments.iter().find(|(offsets, _)| offsets.contains(&file_offset))?;
        Some(address.wrapping_sub(start.wrapping_add(file_offset - offsets.start)))
    }

    /// Where a process has the entry function.
    pub fn code_address(&self, bias: u64) -> u64 {
        self.entry_address.wrapping_add(bias)
    }

    /// Whether its frames are steps of the native walk.
    pub fn is_jit(&self) -> bool {
        WalkPlan::is_jit(self.build.interpreter().walker())
    }

    /// How many words one frame takes in a sample.
    pub fn words_per_frame(&self) -> usize {
        1 + WalkPlan::objects_per_frame(self.build.interpreter().walker())
    }

    pub fn plan(&self, bias: u64) -> Option<WalkPlan> {
        let (code, walker) = (self.code_address(bias), self.build.interpreter().walker());
        Some(WalkPlan { code, walker, ..self.build.interpreter().plan(bias)? })
    }

    /// A frame's function and lines. `None` unless its objects are still those that the kernel saw.
    pub fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        self.build.interpreter().read(bias, frame, target)
    }

    /// As [`Self::read`], for one of many frames. `kept` is a cached view of the memory, which may be as old as the
    /// samples. It is used for what cannot change while a frame's objects exist.
    pub fn read_sharing(
        &self,
        bias: u64,
        frame: &InterpretedFrame,
        target: &TargetReader,
        kept: &TargetReader,
    ) -> Option<SourceCode> {
        self.build.interpreter().read_sharing(bias, frame, target, kept)
    }

    /// The rule for a mapping without a file, if the interpreter generated its code.
    pub fn generated_rule(&self, code: GeneratedCode) -> Option<PackedRule> {
        self.build.interpreter().generated_rule(code)
    }

    /// A count that rises before the runtime reuses the addresses of unloaded functions, if it keeps one.
    pub fn unloads(&self, target: &TargetReader) -> Option<u64> {
        self.build.interpreter().unloads(target)
    }

    /// Whether `callee` is in a fiber's first function, so that `caller` is no real return address. Both are link-time
    /// addresses.
    pub fn starts_fiber(&self, callee: u64, caller: u64) -> bool {
        self.build.interpreter().fiber_starts().iter().any(|it| it.start == caller && it.contains(&callee))
    }

    pub fn is_entry(&self, file_offset: u64) -> bool {
        self.entry.iter().any(|part| part.contains(&file_offset))
    }

    fn builtin_at(&self, file_offset: u64, binary: &Arc<BinaryId>) -> Option<&Arc<Location>> {
        let before = &self.builtins[..self.builtins.partition_point(|builtin| builtin.offsets.start <= file_offset)];
        let builtin = before.last().filter(|builtin| builtin.offsets.contains(&file_offset))?;
        Some(builtin.location.get_or_init(|| Location::new(Some(binary.clone()), 0, vec![Line::named(&*builtin.name)])))
    }
}

/// `3.13.2` gives 3 and 13, whatever follows.
pub(crate) fn release_of(version: &str) -> Option<(u8, u8)> {
    let (major, rest) = version.split_once('.')?;
    Some((major.parse().ok()?, rest.split_once('.')?.0.parse().ok()?))
}

/// For a `_len` field of a plan: how many bytes to read so as to include the word at each of these offsets.
pub(crate) fn covering(offsets: &[u32]) -> Option<u8> {
    offsets.iter().max()?.checked_add(8)?.try_into().ok()
}

/// Copies the numbers that a layout and a plan both have, and fails with `None` if one does not fit.
macro_rules! narrow {
    ($plan:ident, $layout:ident: $($field:ident)*) => { $($plan.$field = $layout.$field.try_into().ok()?;)* };
}
pub(crate) use narrow;
