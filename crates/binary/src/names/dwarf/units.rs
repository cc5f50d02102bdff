//! The compilation units of one file: which covers an address, and which holds an entry.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use gimli::{DebugInfoOffset, UnitType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::metered::{Fuel, Metered};

const MAX_UNITS: usize = 1 << 18;
const MAX_RANGES: usize = 1 << 19;
/// For a unit's abbreviations and table of files.
const READS_TO_OPEN: usize = 128 << 10;
/// About what gimli keeps of them, for each read.
const BYTES_PER_READ: usize = 16;
const MAX_OPEN_BYTES: usize = 4 << 20;

pub type Unit<'data> = gimli::Unit<Metered<'data>>;

pub struct Units<'data> {
    pub dwarf: gimli::Dwarf<Metered<'data>>,
    fuel: &'data Fuel,
    offsets: OnceCell<Box<[u32]>>,
    ranges: OnceCell<Box<[UnitRange]>>,
    open: RefCell<FxHashMap<u32, Arc<Unit<'data>>>>,
    open_bytes: Cell<usize>,
}

struct UnitRange {
    start: u64,
    len: u32,
    unit: u32,
}

impl<'data> Units<'data> {
    pub fn new(dwarf: gimli::Dwarf<Metered<'data>>, fuel: &'data Fuel) -> Self {
        let (offsets, ranges, open, open_bytes) = Default::default();
        Self { dwarf, fuel, offsets, ranges, open, open_bytes }
    }

    /// The unit at an offset in `.debug_info`.
    pub fn open(&self, offset: u32) -> Option<Arc<Unit<'data>>> {
        let mut open = self.open.borrow_mut();
        if let Some(unit) = open.get(&offset) {
            return Some(unit.clone());
        }
        let before = self.fuel.left();
        let unit = Arc::new(self.parse(offset)?);
        if self.open_bytes.get() > MAX_OPEN_BYTES {
            open.clear();
            self.open_bytes.set(0);
        }
        self.open_bytes.update(|bytes| bytes + size_of::<Unit>() + (before - self.fuel.left()) * BYTES_PER_READ);
        open.insert(offset, unit.clone());
        Some(unit)
    }

    fn parse(&self, offset: u32) -> Option<Unit<'data>> {
        let header = self.dwarf.unit_header(DebugInfoOffset(offset as usize)).ok()?;
        self.fuel.limit(READS_TO_OPEN, || self.dwarf.unit(header)).ok()
    }

    pub fn holding(&self, entry: DebugInfoOffset) -> Option<Arc<Unit<'data>>> {
        let offsets = self.offsets();
        self.open(*offsets[..offsets.partition_point(|offset| *offset as usize <= entry.0)].last()?)
    }

    pub fn covering(&self, address: u64) -> Option<u32> {
        const MAX_OVERLAPPING: usize = 8;
        let ranges = self.ranges.get_or_init(|| self.read_ranges());
        let before = ranges[..ranges.partition_point(|range| range.start <= address)].iter().rev();
        before.take(MAX_OVERLAPPING).find(|range| address - range.start < range.len.into()).map(|range| range.unit)
    }

    fn offsets(&self) -> &[u32] {
        self.offsets.get_or_init(|| {
            let mut headers = self.dwarf.units();
            let headers = std::iter::from_fn(|| headers.next().ok()?).take(MAX_UNITS);
            headers.filter_map(|header| header.debug_info_offset()?.0.try_into().ok()).collect()
        })
    }

    /// From `.debug_aranges`, which is quick, and from each unit that it leaves out.
    fn read_ranges(&self) -> Box<[UnitRange]> {
        let mut ranges = Vec::new();
        let mut add = |unit: u32, range: gimli::Range| {
            let len = u32::try_from(range.end.saturating_sub(range.begin)).unwrap_or(0);
            // Linkers leave discarded code at address zero.
            if range.begin > 0 && len > 0 && ranges.len() < MAX_RANGES {
                ranges.push(UnitRange { start: range.begin, len, unit });
            }
        };
        let mut listed = FxHashSet::default();
        let mut headers = self.dwarf.debug_aranges.headers();
        for header in std::iter::from_fn(|| headers.next().ok()?).take(MAX_UNITS) {
            let Ok(unit) = u32::try_from(header.debug_info_offset().0) else { continue };
            listed.insert(unit);
            let mut entries = header.entries();
            std::iter::from_fn(|| entries.next().ok()?).for_each(|entry| add(unit, entry.range()));
        }
        for &offset in self.offsets().iter().filter(|offset| !listed.contains(offset)) {
            let header = self.dwarf.unit_header(DebugInfoOffset(offset as usize));
            let has_code =
                header.is_ok_and(|header| matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_)));
            if has_code
                && let Some(unit) = self.parse(offset)
                && let Ok(mut entries) = self.dwarf.unit_ranges(&unit)
            {
                std::iter::from_fn(|| entries.next().ok()?).for_each(|range| add(offset, range));
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.into()
    }

    pub fn memory_use(&self) -> usize {
        self.offsets.get().map_or(0, |offsets| size_of_val(&**offsets))
            + self.ranges.get().map_or(0, |ranges| size_of_val(&**ranges))
            + self.open_bytes.get()
    }
}
