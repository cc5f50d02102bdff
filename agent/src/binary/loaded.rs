//! One binary as the pipeline uses it: each address is named once, however often it is sampled.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::sample::Frame;
use hotspur_abi::tables::Row;
use hotspur_profile::{BinaryId, BinaryKind, Block, Location, Site};
use rustc_hash::FxHashMap;

use super::unwind::UnwindInfo;
use super::x86::{self, Run};
use super::{DebugFiles, Image, Root, Symbols, hex};
use crate::memory::{self, Detail};

/// In calls of [`Binary::rest`].
const IDLE_AFTER: u32 = 10;
const RETRY_NAMES_AFTER: u32 = 5;
const RETRY_LINES_AFTER: u32 = 60;

pub struct Binary {
    pub id: Arc<BinaryId>,
    /// Names its unwind table. Never reused, so a table cannot be taken for another binary's.
    pub table: u32,
    /// `None` if the file could not be had.
    contents: Option<Contents>,
    /// By frames whose addresses are file offsets.
    locations: RefCell<FxHashMap<Frame, Arc<Location>>>,
    /// By the file offsets of their ends. `None` for an impossible one.
    blocks: RefCell<FxHashMap<[u64; 2], Option<Arc<Block>>>>,
    /// Those that were asked for one by one, by file offset.
    rules: RefCell<FxHashMap<u64, PackedRule>>,
    /// Calls of [`Self::rest`] since its file was last read.
    rests: Cell<u32>,
    /// The most that its answers lack for want of memory, and the calls of [`Self::rest`] since then.
    shed: Cell<Option<(Detail, u32)>>,
    has_panicked: Cell<bool>,
}

struct Contents {
    image: Rc<Image>,
    symbols: RefCell<Symbols>,
    unwind: RefCell<Option<UnwindInfo>>,
}

impl Binary {
    pub fn new(table: u32, path: &Path, image: Option<Image>, root: Option<&Root>, debug_files: &DebugFiles) -> Self {
        let build_id = image.as_ref().map(|image| hex(image.build_id())).unwrap_or_default();
        let contents = image.map(Rc::new).and_then(|image| {
            let symbols = catch_unwind(AssertUnwindSafe(|| Symbols::new(image.clone(), path, root, debug_files)));
            Some(Contents { image, symbols: symbols.ok()?.into(), unwind: RefCell::default() })
        });
        Self {
            id: Arc::new(BinaryId::file(path.to_string_lossy(), build_id)),
            table,
            contents,
            locations: RefCell::default(),
            blocks: RefCell::default(),
            rules: RefCell::default(),
            rests: Cell::new(0),
            shed: Cell::new(None),
            has_panicked: Cell::new(false),
        }
    }

    /// For code that is no file.
    pub fn of_kind(mut self, kind: BinaryKind) -> Self {
        Arc::make_mut(&mut self.id).kind = kind;
        self
    }

    /// `frame` holds a file offset.
    pub fn location(&self, frame: Frame) -> Arc<Location> {
        let name = || {
            let lines = self.read(|contents| {
                Some(contents.symbols.borrow().lines(contents.image.link_address(frame.instruction())?))
            });
            Location::new(Some(self.id.clone()), frame.address(), lines.unwrap_or_default())
        };
        self.locations.borrow_mut().entry(frame).or_insert_with(name).clone()
    }

    pub fn site(&self, offset: u64) -> Site {
        let link_address = self.contents.as_ref().and_then(|contents| contents.image.link_address(offset));
        Site { location: self.location(Frame::interrupted(offset)), link_address }
    }

    /// `None` if its code cannot run from the one site to the other without a branch.
    pub fn block(&self, start: Site, end: Site) -> Option<Arc<Block>> {
        let offsets = [start.offset(), end.offset()];
        let describe = || {
            let run = self.read(|contents| Some(x86::run(&contents.image, start.link_address?, end.link_address?)));
            let shape = match run {
                Some(Run::Impossible) => return None,
                Some(Run::Straight(shape)) => Some(shape),
                Some(Run::Unreadable) | None => None,
            };
            Some(Arc::new(Block { start, end, shape }))
        };
        self.blocks.borrow_mut().entry(offsets).or_insert_with(describe).clone()
    }

    /// The unwind rows of the chunk that starts at a file offset; `None` if the file cannot tell.
    pub fn unwind_rows(&self, first_offset: u64) -> Option<Vec<Row>> {
        self.with_unwind_info(|info, image, symbols| info.rows(image, symbols, first_offset))
    }

    pub fn unwind_rule(&self, offset: u64) -> PackedRule {
        let find = || self.with_unwind_info(|info, image, symbols| info.rule(image, symbols, offset));
        *self.rules.borrow_mut().entry(offset).or_insert_with(|| find().unwrap_or(Rule::Missing.pack()))
    }

    /// Whether its symbols found no room. Some unwind rules come from those.
    pub fn lacks_names(&self) -> bool {
        matches!(self.shed.get(), Some((Detail::Names, _)))
    }

    fn with_unwind_info<T>(&self, ask: impl FnOnce(&UnwindInfo, &Image, &Symbols) -> T) -> Option<T> {
        self.read(|Contents { image, symbols, unwind }| {
            let symbols = symbols.borrow();
            Some(ask(unwind.borrow_mut().get_or_insert_with(|| UnwindInfo::new(image, &symbols)), image, &symbols))
        })
    }

    /// A file that changes under a parser can make it panic. That costs this binary, not the agent.
    fn read<T>(&self, read: impl FnOnce(&Contents) -> Option<T>) -> Option<T> {
        let contents = self.contents.as_ref().filter(|_| !self.has_panicked.get())?;
        self.rests.set(0);
        let (result, refused) = memory::noting_refusals(|| catch_unwind(AssertUnwindSafe(|| read(contents))));
        self.has_panicked.set(result.is_err());
        if let Some(detail) = refused {
            self.shed.update(|shed| shed.filter(|(earlier, _)| *earlier >= detail).or(Some((detail, 0))));
        }
        if memory::has_many_file_pages() {
            contents.symbols.borrow().release_pages();
        }
        result.ok().flatten().filter(|_| !contents.image.is_damaged())
    }

    pub fn cached_locations(&self) -> usize {
        self.locations.borrow().len() + self.blocks.borrow().len() + self.rules.borrow().len()
    }

    pub fn forget_locations(&self) {
        self.locations.take();
        self.blocks.take();
        self.rules.take();
        self.contents.iter().for_each(|contents| contents.symbols.borrow().forget_functions());
    }

    /// Gives back the pages that were read, and drops the answers that a downloaded debug file or more room can improve.
    pub fn rest(&self) {
        let Some(contents) = &self.contents else { return };
        if contents.symbols.borrow_mut().refresh() {
            self.forget_locations();
        }
        self.shed.update(|shed| shed.map(|(detail, rests)| (detail, rests.saturating_add(1))));
        let is_due =
            |(detail, rests)| rests >= if detail == Detail::Names { RETRY_NAMES_AFTER } else { RETRY_LINES_AFTER };
        if self.shed.get().is_some_and(|shed| is_due(shed) && !memory::is_short_of(shed.0)) {
            self.shed.set(None);
            self.forget_locations();
            self.trim();
        }
        if self.rests.replace(self.rests.get().saturating_add(1)) == 0 {
            contents.symbols.borrow().release_pages();
        }
    }

    /// Whether no new address has come for a while.
    pub fn is_idle(&self) -> bool {
        self.rests.get() >= IDLE_AFTER
    }

    /// About how many bytes [`Self::trim`] would free.
    pub fn index_bytes(&self) -> usize {
        self.contents.as_ref().map_or(0, |Contents { symbols, unwind, .. }| {
            symbols.borrow().memory_use() + unwind.borrow().as_ref().map_or(0, UnwindInfo::memory_use)
        })
    }

    /// Drops its indexes. They are built again if a new address needs them.
    pub fn trim(&self) {
        if let Some(contents) = &self.contents {
            contents.symbols.borrow_mut().trim();
            contents.unwind.take();
        }
    }
}
