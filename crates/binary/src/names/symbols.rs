//! The names of one binary, from the best source that knows an address. Each source is read on first use.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use hotspur_profile::{Line, MAX_NAME, is_mangled, is_rust, shorten, without_clone_suffix};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

use super::debug_file::{DebugFile, DebugSource, LateDebugFile};
use super::dwarf::Dwarf;
use super::named_ranges::NamedRanges;
use super::source_frame::{Functions, SourceFrame};
use super::symbol_table::{Symbol, SymbolTable};
use super::v8_builtins::BuiltinTable;
use super::vdso;
use crate::elf::image::Image;
use crate::elf::inflate;
use crate::unwind::Cfi;
use crate::{GoTable, Inspector};

pub struct Symbols {
    image: Arc<Image>,
    debug: Option<DebugFile>,
    download: Option<Box<dyn LateDebugFile>>,
    is_vdso: bool,
    go: OnceCell<Option<GoTable>>,
    indexes: Indexes,
    functions: RefCell<Functions>,
}

/// What can be dropped, and built again.
#[derive(Default)]
struct Indexes {
    tables: OnceCell<Vec<SymbolTable>>,
    builtins: OnceCell<Option<BuiltinTable>>,
    dwarf: OnceCell<Option<RefCell<Dwarf>>>,
    /// For the bounds of functions that have no name.
    bounds: OnceCell<Option<Cfi>>,
    named: RefCell<NamedRanges>,
}

impl Symbols {
    pub fn new(image: Arc<Image>, debug: DebugSource) -> Self {
        let is_vdso = vdso::is_vdso(&image);
        let (go, indexes, functions) = Default::default();
        let mut symbols = Self { image, debug: None, download: None, is_vdso, go, indexes, functions };
        symbols.use_debug_file(debug);
        symbols
    }

    /// It reads no file.
    pub fn use_debug_file(&mut self, source: DebugSource) {
        self.trim();
        (self.debug, self.download) = match source {
            DebugSource::None => (None, None),
            DebugSource::AtHand(file) => (Some(file), None),
            DebugSource::Late(download) => (None, Some(download)),
        };
    }

    /// The innermost inlined function first; empty if the address is unresolved.
    pub fn lines(&self, link_address: u64) -> Vec<Line> {
        let lines = self.go_lines(link_address).unwrap_or_else(|| self.native_lines(link_address));
        if self.image.is_damaged() { Vec::new() } else { lines }
    }

    /// The MD5 of a file that the lines at this address name, if the compiler recorded it.
    pub fn source_checksum(&self, link_address: u64, file: &str) -> Option<[u8; 16]> {
        self.dwarf()?.borrow().source_checksum(link_address, file)
    }

    fn go_lines(&self, address: u64) -> Option<Vec<Line>> {
        let function = self.go_table()?.functions_in(address..address.checked_add(1)?).next()?;
        let frames = function.frames(address).into_iter().filter(|frame| !frame.name.is_empty());
        let lines = frames.map(|frame| self.functions.borrow_mut().line(shorten(&frame.name, MAX_NAME).into(), frame));
        Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
    }

    fn native_lines(&self, address: u64) -> Vec<Line> {
        if let Some(download) = &self.download {
            download.start();
        }
        let mut dwarf = self.dwarf().map(RefCell::borrow_mut);
        let mut frames = dwarf.as_mut().map(|dwarf| dwarf.frames(address)).unwrap_or_default();
        if self.debug.iter().flat_map(DebugFile::images).any(|image| image.is_damaged()) {
            frames.clear();
        }
        let Some(mut outermost) = frames.pop() else { return Vec::from_iter(self.line_by_symbols(address)) };
        // A plain name in DWARF lacks its namespace, or is an internal alias such as `__GI___libc_malloc`.
        if !is_mangled(&outermost.name)
            && let Some(symbol) = self.symbol_at(address)
        {
            if outermost.name.is_empty() {
                outermost.local_to = self.file_of(&symbol).unwrap_or_default();
            }
            outermost.name = symbol.name;
        }
        if outermost.name.is_empty() {
            return Vec::new();
        }
        let mut functions = self.functions.borrow_mut();
        let frames = frames.into_iter().chain([outermost]).enumerate().filter(|(_, frame)| !frame.name.is_empty());
        let mut lines = Vec::from_iter(frames.map(|(index, frame)| (index, functions.demangled_line(frame))));
        // The demangler fails on some expressions in templates.
        for (index, line) in lines.iter_mut().filter(|(_, line)| is_mangled(&line.function.name)) {
            if let Some(name) = dwarf.as_mut().and_then(|dwarf| dwarf.source_name(address, *index)) {
                line.function = functions.renamed(&line.function, shorten(&name, MAX_NAME).into());
            }
        }
        lines.into_iter().map(|(_, line)| line).collect()
    }

    fn line_by_symbols(&self, address: u64) -> Option<Line> {
        if let Some(function) = self.indexes.named.borrow().find(address) {
            return Some(Line { function, line: 0 });
        }
        let symbol = self.symbol_at(address).filter(|symbol| !symbol.name.is_empty())?;
        let local_to = self.file_of(&symbol).unwrap_or_default();
        let frame = SourceFrame { name: symbol.name.clone(), local_to, ..SourceFrame::default() };
        let line = self.functions.borrow_mut().demangled_line(frame);
        // Symbols can overlap, so the name holds only up to the next one, and only if no shorter alias comes first.
        let Range { start, end } = symbol.range;
        if self.symbol_at(start) == Some(symbol) {
            let end = self.next_symbol(start).map_or(end, |next| next.min(end));
            self.indexes.named.borrow_mut().add(start..end, line.function.clone());
        }
        Some(line)
    }

    /// The source file of a static function, by symbol tables alone.
    fn file_of(&self, Symbol { name, range }: &Symbol) -> Option<Cow<'_, str>> {
        // Each file that uses a C++ template may have its own copy, as `.isra.0`, and yet that is one function.
        let is_marked_static = || {
            let mut pairs = name.as_bytes().windows(2);
            name.contains("_GLOBAL__N_") || pairs.any(|pair| matches!(pair, [b'L', b'1'..=b'9']))
        };
        let is_shared = is_mangled(name) && without_clone_suffix(name) != name && !is_marked_static();
        let file = self.indexes.tables.get()?.iter().find_map(|table| table.file_of(range.start));
        file.filter(|_| !is_shared && !is_rust(name))
    }

    /// The function at an address, by symbol tables alone.
    pub fn symbol_at(&self, link_address: u64) -> Option<Symbol<'_>> {
        let tables = self.indexes.tables.get_or_init(|| self.read_tables());
        (self.image.architecture().and_then(|architecture| architecture.plt_stub(&self.image, link_address)))
            .or_else(|| tables.iter().find_map(|table| table.find(link_address)))
            .or_else(|| self.builtins()?.find(&self.image, link_address))
            .or_else(|| self.is_vdso.then(|| vdso::body_at(&self.image, link_address))?)
    }

    /// Where the first function after an address starts, by symbol tables alone.
    pub fn next_symbol(&self, link_address: u64) -> Option<u64> {
        let tables = self.indexes.tables.get_or_init(|| self.read_tables());
        let builtin = self.builtins().and_then(|builtins| builtins.next_start(link_address));
        tables.iter().filter_map(|table| table.next_start(link_address)).chain(builtin).min()
    }

    fn builtins(&self) -> Option<&BuiltinTable> {
        let read = || BuiltinTable::of_stripped(&Inspector::new(&self.image)?);
        self.indexes.builtins.get_or_init(read).as_ref()
    }

    /// The link-time addresses of the function at an address, or of that part of it.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let in_go = || Some(self.go_table()?.functions_in(address..address.checked_add(1)?).next()?.range());
        self.symbol_at(address).map(|symbol| symbol.range).or_else(in_go).or_else(|| self.unnamed_extent(address))
    }

    /// The same for code without a name, from its unwind information.
    pub fn unnamed_extent(&self, address: u64) -> Option<Range<u64>> {
        self.indexes.bounds.get_or_init(|| Cfi::eh_frame(&self.image)).as_ref()?.function_at(address)
    }

    /// What a user should know about the names that have been asked for so far.
    pub fn warning(&self) -> Option<String> {
        if self.go.get()?.as_ref().is_some_and(GoTable::hides_inlined_calls) {
            return Some("this release of Go has a layout that is not known, so inlined calls are left out".into());
        }
        let missing = self.debug.as_ref().map(|debug| debug.split.missing).filter(|missing| *missing > 0)?;
        Some(format!("no .dwo or .dwp file was read for {missing} of its units, so their inlined calls are left out"))
    }

    /// A full table, or else MiniDebugInfo; then the exported functions, which MiniDebugInfo leaves out.
    fn read_tables(&self) -> Vec<SymbolTable> {
        let full = SymbolTable::new(&self.image, SHT_SYMTAB);
        let separate = self.debug_image().and_then(|image| SymbolTable::new(&image, SHT_SYMTAB));
        let mut tables: Vec<_> = separate.into_iter().chain(full).collect();
        if tables.is_empty() {
            let packed = self.image.section_entry(".gnu_debugdata").map(|section| self.image.stored_bytes(section));
            let budget = self.image.budget();
            let mini = packed.and_then(|packed| Image::from_bytes(inflate::xz(packed, budget)?, budget).ok());
            tables.extend(mini.and_then(|image| SymbolTable::new(&Arc::new(image), SHT_SYMTAB)));
        }
        tables.extend(SymbolTable::new(&self.image, SHT_DYNSYM));
        tables
    }

    fn dwarf(&self) -> Option<&RefCell<Dwarf>> {
        let load = || self.debug.as_ref().and_then(Dwarf::load);
        self.indexes.dwarf.get_or_init(|| load().map(RefCell::new)).as_ref()
    }

    /// The separate debug file, if there is one.
    pub fn debug_image(&self) -> Option<Arc<Image>> {
        self.debug.as_ref().map(|debug| debug.image.clone()).filter(|image| !Arc::ptr_eq(image, &self.image))
    }

    pub fn go_table(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::new(&self.image)).as_ref()
    }

    /// Takes in a debug file that has been downloaded. If so, earlier answers may have changed.
    pub fn refresh(&mut self) -> bool {
        let Some(debug) = self.download.as_ref().and_then(|download| download.poll()) else { return false };
        self.use_debug_file(DebugSource::AtHand(debug));
        true
    }

    /// Empties the cache through which addresses in one function share its names, to free memory.
    pub fn forget_functions(&self) {
        self.functions.take();
        self.indexes.named.take();
    }

    /// About how many bytes `trim` would free on the heap.
    pub fn memory_use(&self) -> usize {
        let tables: usize = self.indexes.tables.get().into_iter().flatten().map(SymbolTable::memory_use).sum();
        let bounds = self.indexes.bounds.get().and_then(Option::as_ref).map_or(0, Cfi::memory_use);
        tables
            + bounds
            + self.indexes.builtins.get().and_then(Option::as_ref).map_or(0, BuiltinTable::memory_use)
            + self.indexes.dwarf.get().and_then(Option::as_ref).map_or(0, |dwarf| dwarf.borrow().memory_use())
    }

    /// Drops the indexes and the mapped pages. Answers stay the same, and the next one takes longer.
    pub fn trim(&mut self) {
        self.indexes = Indexes::default();
        self.release_pages();
    }

    /// Takes the files' pages out of the agent's resident memory. They stay in the page cache, so this is cheap.
    pub fn release_pages(&self) {
        self.debug.iter().flat_map(DebugFile::images).chain([&self.image]).for_each(|image| image.release_pages());
    }
}
