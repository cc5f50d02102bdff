//! Source frames for an address, from the units that have been indexed so far.

use std::path::PathBuf;
use std::sync::Arc;

use gimli::{AttributeValue, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::code::{MAX_UNIT_BYTES, UnitCode, number};
use super::metered::{Fuel, Metered};
use super::units::{Unit, Units};
use crate::names::source_frame::SourceFrame;

/// For one address, with the indexing that it sets off.
const READS_PER_LOOKUP: usize = 64 << 20;
/// From an inlined call to its function, and on to the declaration.
const MAX_REFERENCES: usize = 8;

pub struct Lookup<'data> {
    fuel: &'data Fuel,
    main: Units<'data>,
    /// The file to which `dwz` moved what several binaries share.
    shared: Option<Units<'data>>,
    /// By unit, with the time of last use. A damaged unit has an empty index.
    indexed: FxHashMap<u32, (UnitCode, u64)>,
    indexed_bytes: usize,
    clock: u64,
}

impl<'data> Lookup<'data> {
    pub fn new(main: Units<'data>, shared: Option<Units<'data>>, fuel: &'data Fuel) -> Self {
        Self { fuel, main, shared, indexed: FxHashMap::default(), indexed_bytes: 0, clock: 0 }
    }

    pub fn frames(&mut self, address: u64) -> Option<Vec<SourceFrame<'data>>> {
        self.fuel.fill(READS_PER_LOOKUP);
        let offset = self.main.covering(address)?;
        self.fuel.fill(READS_PER_LOOKUP);
        let unit = self.main.open(offset)?;
        let positions = self.code(offset, &unit).find(address);
        let frames = positions.into_iter().map(|(entry, position)| {
            let file = file_path(unit.unit_ref(&self.main.dwarf), position.file).unwrap_or_default();
            let mut frame = SourceFrame { file: file.into(), line: position.line, ..SourceFrame::default() };
            entry.and_then(|entry| self.describe(unit.clone(), entry, &mut frame));
            frame
        });
        Some(frames.collect())
    }

    fn code(&mut self, offset: u32, unit: &Unit<'data>) -> &UnitCode {
        if !self.indexed.contains_key(&offset) {
            let code = UnitCode::read(unit.unit_ref(&self.main.dwarf), self.fuel).unwrap_or_default();
            self.indexed_bytes += code.memory_use();
            while self.indexed_bytes > MAX_UNIT_BYTES
                && let Some(oldest) = self.indexed.iter().min_by_key(|(_, (_, used))| used).map(|(offset, _)| *offset)
            {
                self.indexed_bytes -= self.indexed.remove(&oldest).map_or(0, |(code, _)| code.memory_use());
            }
            self.indexed.insert(offset, (code, 0));
        }
        self.clock += 1;
        let (code, used) = self.indexed.entry(offset).or_default();
        *used = self.clock;
        code
    }

    /// Fills in the function's name and first line, as far as the references can be followed.
    fn describe(
        &self,
        mut unit: Arc<Unit<'data>>,
        mut offset: UnitOffset,
        frame: &mut SourceFrame<'data>,
    ) -> Option<()> {
        let mut units = &self.main;
        let mut has_linkage_name = false;
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset).ok()?;
            let text = |name| Some(units.dwarf.attr_string(&unit, entry.attr_value(name)?).ok()?.text());
            if !has_linkage_name {
                if let Some(name) = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name)) {
                    (frame.name, has_linkage_name) = (name, true);
                } else if frame.name.is_empty() {
                    frame.name = text(gimli::DW_AT_name).unwrap_or_default();
                }
            }
            if frame.start_line == 0 {
                frame.start_line = number(entry.attr_value(gimli::DW_AT_decl_line)).unwrap_or(0);
            }
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            let target = match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(target) => {
                    offset = target;
                    continue;
                }
                AttributeValue::DebugInfoRef(target) => target,
                AttributeValue::DebugInfoRefSup(target) => {
                    units = self.shared.as_ref()?;
                    target
                }
                _ => return None,
            };
            unit = units.holding(target)?;
            offset = target.to_unit_offset(&unit.header)?;
        }
        None
    }

    pub fn memory_use(&self) -> usize {
        self.indexed_bytes + self.main.memory_use() + self.shared.as_ref().map_or(0, Units::memory_use)
    }
}

fn file_path(unit: UnitRef<Metered>, index: u32) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index.into())?;
    // Directory 0 is the unit's own. An absolute part replaces those before it.
    let directory = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = [unit.comp_dir, directory.and_then(|name| unit.attr_string(name).ok())];
    let parts = parts.into_iter().flatten().chain([unit.attr_string(file.path_name()).ok()?]);
    let path: PathBuf = parts.map(|part| part.text().into_owned()).collect();
    Some(path.components().collect::<PathBuf>().to_string_lossy().into_owned())
}
