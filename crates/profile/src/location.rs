//! Places in code, and their names.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use rustc_hash::FxBuildHasher;

/// Which file code came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BinaryId {
    /// As its process saw it, or a name in brackets: `[kernel]`, `[vdso]`, `[anonymous]`.
    pub path: String,
    /// In hex; empty if it has none.
    pub build_id: String,
}

impl BinaryId {
    pub const KERNEL: &str = "[kernel]";
    /// Executable memory with no file behind it, as a JIT compiler makes.
    pub const ANONYMOUS: &str = "[anonymous]";

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it is the kernel, one of its modules, or code that it generated.
    pub fn is_kernel(&self) -> bool {
        self.path.starts_with('[') && !self.path.starts_with("[vdso") && self.path != Self::ANONYMOUS
    }

    /// Whether a user means it by this name, path, or start of a build id.
    pub fn is_called(&self, text: &str) -> bool {
        const SHORTEST_ID: usize = 6;
        self.name() == text || self.path == text || (text.len() >= SHORTEST_ID && self.build_id.starts_with(text))
    }

    /// One build can run from several paths.
    pub fn is_same_build(&self, other: &Self) -> bool {
        self.build_id == other.build_id && (!self.build_id.is_empty() || self.path == other.path)
    }

    /// What an unresolved address is called.
    pub fn name_offset(&self, offset: u64) -> String {
        format!("{}+{offset:#x}", self.name())
    }

    /// What all unresolved addresses in the binary of this name are called together.
    pub fn name_unresolved(name: &str) -> String {
        format!("[unresolved {}]", name.trim_matches(['[', ']']))
    }
}

impl fmt::Display for BinaryId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.path, if self.build_id.is_empty() { "no build id" } else { &self.build_id })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    /// Demangled.
    pub name: String,
    /// As the linker knows it; empty if that is `name`.
    pub system_name: String,
    /// The source file; empty if unknown.
    pub file: String,
    /// Where it is declared; 0 if unknown.
    pub start_line: u32,
}

impl Function {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Leaves the file out, since one function's lines can come from several.
    fn identity(&self) -> (&str, &str) {
        (&self.name, &self.system_name)
    }
}

/// A source position in a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line {
    pub function: Arc<Function>,
    /// 0 if unknown.
    pub line: u32,
}

impl Line {
    /// A function of which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self { function: Arc::new(Function::named(name)), line: 0 }
    }
}

/// One physical frame: an instruction, and the chain of functions inlined there.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    binary: Option<Arc<BinaryId>>,
    offset: u64,
    lines: Box<[Line]>,
    /// Computed once, since every sample hashes every frame.
    hash: u64,
    /// The hash of what `is_same_function` compares.
    function_hash: u64,
}

const TRUNCATED: &str = "[truncated]";

impl Location {
    /// `lines` has the innermost inlined function first, and is empty for an unresolved address.
    pub fn new(binary: Option<Arc<BinaryId>>, offset: u64, lines: Vec<Line>) -> Arc<Self> {
        let hash = FxBuildHasher.hash_one((&binary, offset, &lines));
        let mut hasher = FxBuildHasher.build_hasher();
        (&binary, lines.is_empty().then_some(offset)).hash(&mut hasher);
        lines.iter().for_each(|line| line.function.identity().hash(&mut hasher));
        Arc::new(Self { binary, offset, lines: lines.into(), hash, function_hash: hasher.finish() })
    }

    /// A frame that stands for no code, such as `[truncated]`.
    pub fn marker(name: &str) -> Arc<Self> {
        Self::new(None, 0, vec![Line::named(name)])
    }

    /// The last frame of a stack that did not reach its root.
    pub fn truncated() -> Arc<Self> {
        static MARKER: LazyLock<Arc<Location>> = LazyLock::new(|| Location::marker(TRUNCATED));
        MARKER.clone()
    }

    pub fn is_truncated(&self) -> bool {
        self.binary.is_none() && matches!(&*self.lines, [only] if only.function.name == TRUNCATED)
    }

    pub fn binary(&self) -> Option<&Arc<BinaryId>> {
        self.binary.as_ref()
    }

    /// The binary's file name; empty for a marker.
    pub fn binary_name(&self) -> &str {
        self.binary.as_ref().map_or("", |binary| binary.name())
    }

    /// The file offset of the instruction; in a caller's frame, of the one after the call.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// The functions at this frame, innermost first; `binary+0xoffset` alone if it is unresolved.
    pub fn function_names(&self) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        let unresolved = self.lines.is_empty().then(|| match &self.binary {
            Some(binary) => binary.name_offset(self.offset),
            None => format!("{:#x}", self.offset),
        });
        let resolved = self.lines.iter().map(|line| Cow::from(&line.function.name));
        resolved.chain(unresolved.map(Cow::from))
    }

    /// Whether both frames are in one chain of inlined functions or, if unresolved, at one address.
    pub(super) fn is_same_function(&self, other: &Self) -> bool {
        let same_place = || match (&*self.lines, &*other.lines) {
            ([], []) => self.offset == other.offset,
            (ours, theirs) => {
                ours.iter().map(|line| line.function.identity()).eq(theirs.iter().map(|line| line.function.identity()))
            }
        };
        std::ptr::eq(self, other)
            || (self.function_hash == other.function_hash && self.binary == other.binary && same_place())
    }

    pub(super) fn function_hash(&self) -> u64 {
        self.function_hash
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
