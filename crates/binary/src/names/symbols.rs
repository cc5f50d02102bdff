//! The names of one binary, from the best source that knows an address. Each source is read on first use.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use hotspur_profile::Line;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

use super::debug_file::{DebugFile, DebugSource, LateDebugFile};
use super::demangle::{demangle, is_mangled};
use super::dwarf::Dwarf;
use super::source_frame::{Functions, SourceFrame};
use super::symbol_table::{Symbol, SymbolTable};
use super::vdso;
use crate::GoTable;
use crate::elf::image::Image;
use crate::elf::inflate;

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
    dwarf: OnceCell<Option<RefCell<Dwarf>>>,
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

    fn go_lines(&self, address: u64) -> Option<Vec<Line>> {
        let function = self.go_table()?.functions_in(address..address.checked_add(1)?).next()?;
        let frames = function.frames(address).into_iter().filter(|frame| !frame.name.is_empty());
        let lines = frames.map(|frame| self.functions.borrow_mut().line(frame.name.to_string(), frame));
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
        let mut outermost = frames.pop().unwrap_or_default();
        // A plain name in DWARF lacks its namespace, or is an internal alias such as `__GI___libc_malloc`.
        if !is_mangled(&outermost.name)
            && let Some(symbol) = self.symbol_at(address)
        {
            outermost.name = symbol.name;
        }
        if outermost.name.is_empty() {
            return Vec::new();
        }
        let frames = frames.into_iter().filter(|frame| !frame.name.is_empty()).chain([outermost]);
        frames.map(|frame: SourceFrame| self.functions.borrow_mut().line(demangle(&frame.name), frame)).collect()
    }

    /// The function at an address, by symbol tables alone.
    pub fn symbol_at(&self, link_address: u64) -> Option<Symbol<'_>> {
        let tables = self.indexes.tables.get_or_init(|| self.read_tables());
        (self.image.architecture().and_then(|architecture| architecture.plt_stub(&self.image, link_address)))
            .or_else(|| tables.iter().find_map(|table| table.find(link_address)))
            .or_else(|| self.is_vdso.then(|| vdso::body_at(&self.image, link_address))?)
    }

    /// Where the first function after an address starts, by symbol tables alone.
    pub fn next_symbol(&self, link_address: u64) -> Option<u64> {
        let tables = self.indexes.tables.get_or_init(|| self.read_tables());
        tables.iter().filter_map(|table| table.next_start(link_address)).min()
    }

    /// The link-time addresses of the function at an address, or of that part of it.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let in_go = || Some(self.go_table()?.functions_in(address..address.checked_add(1)?).next()?.range());
        self.symbol_at(address).map(|symbol| symbol.range).or_else(in_go)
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
        let load = || self.debug.as_ref().and_then(|debug| Dwarf::load(&debug.image, debug.shared.as_ref()));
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

    /// Later answers no longer share their names with earlier ones.
    pub fn forget_functions(&self) {
        self.functions.take();
    }

    /// About how many bytes `trim` would free on the heap.
    pub fn memory_use(&self) -> usize {
        let tables: usize = self.indexes.tables.get().into_iter().flatten().map(SymbolTable::memory_use).sum();
        tables + self.indexes.dwarf.get().and_then(Option::as_ref).map_or(0, |dwarf| dwarf.borrow().memory_use())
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
