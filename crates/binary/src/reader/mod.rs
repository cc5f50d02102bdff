//! Answers questions about one binary by file offset. Each answer may read the file, and so wait for its file system.

pub mod disassembler;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::tables::Row;
use hotspur_memory::Detail;
use hotspur_profile::Line;

use crate::{CallReach, DebugSource, Image, Straightness, Symbols, UnwindInfo};

/// When an index grows by this much, the file's pages are released at once: building it read many that later answers do
/// not need.
const LARGE_INDEX: usize = 64 << 10;
/// Counting the resident pages takes longer than most answers do, and few pages can be faulted in meanwhile.
const COUNT_PAGES_EVERY: Duration = Duration::from_micros(200);
/// In calls of [`BinaryReader::rest`].
const IDLE_AFTER: u32 = 10;
/// In calls of [`BinaryReader::rest`]. Releasing pages sooner is wasted, as those in use are faulted in again at once.
const RELEASE_PAGES_AFTER: u32 = 5;
const RETRY_NAMES_AFTER: u32 = 5;
const RETRY_LINES_AFTER: u32 = 60;

pub struct BinaryReader {
    image: Arc<Image>,
    symbols: Symbols,
    unwind: Option<UnwindInfo>,
    /// Calls of [`Self::rest`] since the file was last read.
    rests: u32,
    /// Calls of [`Self::rest`] since the first read that followed the last release of pages; `None` if there was none.
    pages_held: Option<u32>,
    pages_counted: Instant,
    /// The most important detail that the memory budget has refused it, and the calls of [`Self::rest`] since then.
    shed: Option<(Detail, u32)>,
    has_answered: bool,
    has_warned: bool,
    has_panicked: bool,
}

/// Which earlier answers would be better if they were asked for again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Improved {
    Names,
    NamesAndRules,
}

impl BinaryReader {
    /// The image should have a budget from `MemoryBudget::noting_refusals`, so that refusals for other binaries are not
    /// taken for this one's.
    pub fn new(image: Arc<Image>, debug: DebugSource) -> Self {
        let symbols = Symbols::new(image.clone(), debug);
        Self {
            image,
            symbols,
            unwind: None,
            rests: 0,
            pages_held: None,
            pages_counted: Instant::now(),
            shed: None,
            has_answered: false,
            has_warned: false,
            has_panicked: false,
        }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The innermost inlined function first; empty if the instruction is unresolved.
    pub fn lines(&mut self, offset: u64) -> Vec<Line> {
        self.read(|Self { image, symbols, .. }| Some(symbols.lines(image.link_address(offset)?))).unwrap_or_default()
    }

    /// Where the function around an unresolved instruction starts.
    pub fn function_offset(&mut self, offset: u64) -> Option<u64> {
        self.read(|Self { image, symbols, .. }| {
            let address = image.link_address(offset)?;
            offset.checked_sub(address - symbols.unnamed_extent(address)?.start)
        })
    }

    /// Of the block with this first and last instruction.
    pub fn straightness(&mut self, [start, end]: [u64; 2]) -> Straightness {
        let follow = |Self { image, .. }: &mut Self| {
            Some(image.architecture()?.straightness(image, image.link_address(start)?, image.link_address(end)?))
        };
        self.read(follow).unwrap_or(Straightness::Unreadable)
    }

    /// The unwind rows of the chunk that starts at an offset; none if the file cannot tell.
    pub fn unwind_rows(&mut self, first_offset: u64) -> Vec<Row> {
        self.with_unwind_info(|info, image, symbols| info.rows(image, symbols, first_offset)).unwrap_or_default()
    }

    pub fn unwind_rule(&mut self, offset: u64) -> PackedRule {
        let rule = self.with_unwind_info(|info, image, symbols| info.rule(image, symbols, offset));
        rule.unwrap_or(Rule::Missing.pack())
    }

    /// Where the call before a return address can lead, in file offsets. `Anywhere` if the file cannot tell.
    pub fn call_reach(&mut self, return_offset: u64) -> CallReach {
        let follow = |Self { image, .. }: &mut Self| {
            let return_address = image.link_address(return_offset.checked_sub(1)?)?.checked_add(1)?;
            let CallReach::Within(code) = image.architecture()?.call_reach(image, return_address) else { return None };
            let offsets = |code: Range<u64>| {
                image.file_offset(code.start).map(|start| start..start.saturating_add(code.end - code.start))
            };
            Some(CallReach::Within(code.into_iter().filter_map(offsets).collect()))
        };
        self.read(follow).unwrap_or(CallReach::Anywhere)
    }

    /// Whether the memory budget had no room for its symbols. Some unwind rules need those too.
    pub fn lacks_names(&self) -> bool {
        matches!(self.shed, Some((Detail::Names, _)))
    }

    fn with_unwind_info<T>(&mut self, ask: impl FnOnce(&UnwindInfo, &Image, &Symbols) -> T) -> Option<T> {
        self.read(|Self { image, symbols, unwind, .. }| {
            Some(ask(unwind.get_or_insert_with(|| UnwindInfo::new(image, symbols)), image, symbols))
        })
    }

    /// A file that changes under a parser can make it panic. That costs this binary, not the agent.
    fn read<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.has_panicked {
            return None;
        }
        (self.rests, self.has_answered) = (0, true);
        self.pages_held.get_or_insert(0);
        let indexed_before = self.index_bytes();
        let result = catch_unwind(AssertUnwindSafe(|| read(self)));
        self.has_panicked = result.is_err();
        if let Some(detail) = self.image.budget().take_refusal() {
            self.shed = self.shed.filter(|(earlier, _)| *earlier >= detail).or(Some((detail, 0)));
        }
        if self.index_bytes() >= indexed_before + LARGE_INDEX || self.has_many_pages() {
            self.symbols.release_pages();
        }
        result.ok().flatten().filter(|_| !self.image.is_damaged())
    }

    fn has_many_pages(&mut self) -> bool {
        if self.pages_counted.elapsed() < COUNT_PAGES_EVERY {
            return false;
        }
        self.pages_counted = Instant::now();
        self.image.budget().has_many_file_pages()
    }
}

/// None of these reads the file.
impl BinaryReader {
    pub fn use_debug_file(&mut self, source: DebugSource) -> Option<Improved> {
        let is_news = self.has_answered && !matches!(source, DebugSource::None);
        self.symbols.use_debug_file(source);
        self.unwind = None;
        is_news.then_some(Improved::NamesAndRules)
    }

    /// Upkeep, to be called once a second. It releases the pages that were read, and reports when earlier answers can
    /// be improved, since a debug file has arrived or memory is free again.
    pub fn rest(&mut self) -> Option<Improved> {
        let mut improved = None;
        if let Some((detail, rests)) = &mut self.shed {
            *rests = rests.saturating_add(1);
            let wait = if *detail == Detail::Names { RETRY_NAMES_AFTER } else { RETRY_LINES_AFTER };
            if *rests >= wait && !self.image.budget().is_short_of(*detail) {
                improved = Some(if *detail == Detail::Names { Improved::NamesAndRules } else { Improved::Names });
                self.shed = None;
            }
        }
        if self.symbols.refresh() {
            improved = Some(Improved::NamesAndRules);
        }
        self.pages_held = self.pages_held.map(|rests| rests + 1);
        if improved.is_some() {
            self.trim();
        } else if self.pages_held.take_if(|rests| *rests >= RELEASE_PAGES_AFTER).is_some() {
            self.symbols.release_pages();
        }
        self.rests = self.rests.saturating_add(1);
        improved
    }

    /// Tells once why its answers are poorer than they could be.
    pub fn take_warning(&mut self) -> Option<String> {
        (!self.has_warned).then(|| self.symbols.warning())?.inspect(|_| self.has_warned = true)
    }

    /// Whether no new address has come for a while.
    pub fn is_idle(&self) -> bool {
        self.rests >= IDLE_AFTER
    }

    /// About how many bytes [`Self::trim`] would free.
    pub fn index_bytes(&self) -> usize {
        self.symbols.memory_use() + self.unwind.as_ref().map_or(0, UnwindInfo::memory_use)
    }

    /// Drops its indexes. They are built again if a new address needs them.
    pub fn trim(&mut self) {
        self.symbols.trim();
        self.unwind = None;
    }

    /// Empties the cache through which addresses in one function share its names, to free memory.
    pub fn forget_functions(&mut self) {
        self.symbols.forget_functions();
    }
}
