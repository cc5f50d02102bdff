//! Places in code, and their names.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use rustc_hash::FxBuildHasher;

use crate::{BinaryKind, FrameKind, FunctionKind, Language, Marker};

/// Which file code came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BinaryId {
    /// As its process saw it, or a name in brackets: `[kernel]`, `[vdso]`, `[anonymous]`.
    pub path: String,
    /// In hex; empty if it has none.
    pub build_id: String,
    pub kind: BinaryKind,
}

impl BinaryId {
    pub const KERNEL: &str = "[kernel]";
    pub(crate) const ANONYMOUS: &str = "[anonymous]";
    pub(crate) const UNMAPPED: &str = "[unknown]";

    pub fn new(kind: BinaryKind, path: impl Into<String>, build_id: impl Into<String>) -> Self {
        Self { path: path.into(), build_id: build_id.into(), kind }
    }

    pub fn file(path: impl Into<String>, build_id: impl Into<String>) -> Self {
        Self::new(BinaryKind::File, path, build_id)
    }

    /// `name` is in brackets: [`Self::KERNEL`], or a module such as `[xfs]`.
    pub fn kernel(name: impl Into<String>, build_id: impl Into<String>) -> Self {
        Self::new(BinaryKind::Kernel, name, build_id)
    }

    pub fn anonymous() -> Self {
        Self::new(BinaryKind::Anonymous, Self::ANONYMOUS, "")
    }

    pub fn interpreted(language: Language) -> Self {
        Self::new(BinaryKind::Interpreted(language), language.binary_name(), "")
    }

    pub fn unmapped() -> Self {
        Self::new(BinaryKind::Unmapped, Self::UNMAPPED, "")
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_kernel(&self) -> bool {
        self.kind == BinaryKind::Kernel
    }

    pub fn is_file(&self) -> bool {
        self.kind == BinaryKind::File
    }

    /// `None` unless a language's runtime runs it.
    pub fn language(&self) -> Option<Language> {
        match self.kind {
            BinaryKind::Interpreted(language) => Some(language),
            _ => None,
        }
    }

    /// Whether a user means it by this name, path, or start of a build id.
    pub fn is_called(&self, text: &str) -> bool {
        const SHORTEST_ID: usize = 6;
        self.name() == text || self.path == text || (text.len() >= SHORTEST_ID && self.build_id.starts_with(text))
    }

    /// Compares build ids, since one build can run from several paths. Without ids, it compares the paths.
    pub fn is_same_build(&self, other: &Self) -> bool {
        self.build_id == other.build_id && (!self.build_id.is_empty() || self.path == other.path)
    }

    /// What an unresolved address is called. Interpreted code has no addresses to tell.
    pub fn name_offset(&self, offset: u64) -> String {
        match self.language() {
            Some(language) => Self::name_unresolved(language.name()),
            None => format!("{}+{offset:#x}", self.name()),
        }
    }

    /// The offset that [`Self::name_offset`] gives this name.
    pub(crate) fn offset_named(&self, name: &str) -> Option<u64> {
        let offset = u64::from_str_radix(name.rsplit_once("+0x")?.1, 16).ok()?;
        (self.name_offset(offset) == name).then_some(offset)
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
    /// The file that declares it, if other files may have one of the same name, as with C's `static`; otherwise empty.
    pub local_to: String,
    pub kind: FunctionKind,
}

impl Function {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The length of all its texts.
    pub fn text_bytes(&self) -> usize {
        self.name.len() + self.system_name.len() + self.file.len() + self.local_to.len()
    }

    /// What tells this function from others. A global compiled one goes by its names alone, as its lines can come from
    /// several files. A `static` or interpreted one need not have a unique name, so its file and first line count too.
    fn identity(&self, is_interpreted: bool) -> (&str, &str, Option<(&str, u32)>) {
        let file = if is_interpreted { Some(&self.file) } else { Some(&self.local_to).filter(|it| !it.is_empty()) };
        (&self.name, &self.system_name, file.map(|file| (&**file, self.start_line)))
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
        Self::of_kind(FunctionKind::Code, name)
    }

    /// Stands in for hidden functions, under a name such as `[kernel]`.
    pub fn nameless(shown_as: &str) -> Self {
        Self::of_kind(FunctionKind::Nameless, shown_as)
    }

    fn of_kind(kind: FunctionKind, name: impl Into<String>) -> Self {
        Self { function: Arc::new(Function { kind, ..Function::named(name) }), line: 0 }
    }
}

/// One physical frame: an instruction, and the chain of functions inlined there.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    binary: Option<Arc<BinaryId>>,
    offset: u64,
    lines: Box<[Line]>,
    function_offset: u64,
    /// Computed once, since every sample hashes every frame.
    hash: u64,
    /// The hash of what `is_same_function` compares.
    function_hash: u64,
}

impl Location {
    /// `lines` has the innermost inlined function first, and is empty for an unresolved address.
    pub fn new(binary: Option<Arc<BinaryId>>, offset: u64, lines: Vec<Line>) -> Arc<Self> {
        Self::build(binary, offset, lines, offset)
    }

    /// An unresolved address, in a function that is known to start at `function_offset`.
    pub fn in_unnamed_function(binary: Option<Arc<BinaryId>>, offset: u64, function_offset: u64) -> Arc<Self> {
        Self::build(binary, offset, Vec::new(), function_offset)
    }

    /// The same place, in an equal binary or another copy of its build.
    pub fn in_binary(&self, binary: Option<Arc<BinaryId>>) -> Arc<Self> {
        Self::build(binary, self.offset, self.lines.to_vec(), self.function_offset)
    }

    fn build(binary: Option<Arc<BinaryId>>, offset: u64, lines: Vec<Line>, function_offset: u64) -> Arc<Self> {
        let mut hasher = FxBuildHasher.build_hasher();
        (&binary, lines.is_empty().then_some(function_offset)).hash(&mut hasher);
        let is_interpreted = binary.as_ref().is_some_and(|binary| binary.language().is_some());
        lines.iter().for_each(|line| line.function.identity(is_interpreted).hash(&mut hasher));
        // Names can be long, so they are hashed once for both.
        let function_hash = hasher.finish();
        offset.hash(&mut hasher);
        lines.iter().for_each(|Line { function, line }| (line, &function.file, function.start_line).hash(&mut hasher));
        Arc::new(Self { binary, offset, lines: lines.into(), function_offset, hash: hasher.finish(), function_hash })
    }

    pub fn marker(marker: Marker) -> Arc<Self> {
        static MARKERS: LazyLock<[Arc<Location>; Marker::ALL.len()]> = LazyLock::new(|| {
            Marker::ALL.map(|it| Location::new(None, 0, vec![Line::of_kind(FunctionKind::Marker(it), it.name())]))
        });
        MARKERS[marker as usize].clone()
    }

    /// The last frame of a stack that did not reach its root.
    pub fn truncated() -> Arc<Self> {
        Self::marker(Marker::Truncated)
    }

    pub fn kind(&self) -> FrameKind {
        FrameKind::of(self.binary_kind(), self.lines.first().map(|line| line.function.kind))
    }

    pub fn as_marker(&self) -> Option<Marker> {
        match self.lines.first()?.function.kind {
            FunctionKind::Marker(marker) => Some(marker),
            FunctionKind::Code | FunctionKind::Nameless => None,
        }
    }

    pub fn is_truncated(&self) -> bool {
        self.as_marker() == Some(Marker::Truncated)
    }

    pub fn binary_kind(&self) -> Option<BinaryKind> {
        self.binary.as_ref().map(|binary| binary.kind)
    }

    /// `None` unless a language's runtime interprets or compiles this frame's code.
    pub fn language(&self) -> Option<Language> {
        self.binary.as_ref()?.language()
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

    /// What an unresolved frame is named after: the file offset of its function if that is known, and else its own.
    pub fn function_offset(&self) -> u64 {
        self.function_offset
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// The functions at this frame, innermost first; `binary+0xoffset` alone if it is unresolved.
    pub fn function_names(&self) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        let unresolved = self.lines.is_empty().then(|| match &self.binary {
            Some(binary) => binary.name_offset(self.function_offset),
            None => format!("{:#x}", self.offset),
        });
        let resolved = self.lines.iter().map(|line| Cow::from(&line.function.name));
        resolved.chain(unresolved.map(Cow::from))
    }

    /// Whether both frames are in one chain of inlined functions or, if unresolved, have one name.
    pub(crate) fn is_same_function(&self, other: &Self) -> bool {
        let same_place = || match (&*self.lines, &*other.lines) {
            ([], []) => self.function_offset == other.function_offset,
            (ours, theirs) => {
                let is_interpreted = self.language().is_some();
                let [ours, theirs] =
                    [ours, theirs].map(|lines| lines.iter().map(|line| line.function.identity(is_interpreted)));
                ours.eq(theirs)
            }
        };
        std::ptr::eq(self, other)
            || (self.function_hash == other.function_hash && self.binary == other.binary && same_place())
    }

    pub(crate) fn function_hash(&self) -> u64 {
        self.function_hash
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
