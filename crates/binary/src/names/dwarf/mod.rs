//! DwarfFiles, lines and inlined calls from DWARF. Only the units that were sampled are indexed.

mod code;
mod lookup;
mod metered;
mod units;

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use gimli::{DwarfSections, SectionId};
use hotspur_memory::Detail;

use self::lookup::Lookup;
use self::metered::{Fuel, Metered};
use self::units::Units;
use crate::elf::image::Image;
use crate::elf::inflate::MAX_INFLATED;
use crate::names::source_frame::SourceFrame;

/// Those that say nothing about code are never decompressed.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

self_cell::self_cell!(
    pub struct Dwarf {
        owner: DwarfFiles,
        #[not_covariant]
        dependent: Lookup,
    }
);

pub struct DwarfFiles {
    main: DwarfFile,
    shared: Option<DwarfFile>,
    fuel: Fuel,
}

struct DwarfFile {
    image: Arc<Image>,
    sections: DwarfSections<SectionBytes>,
    inflated_bytes: usize,
}

enum SectionBytes {
    InFile(Range<usize>),
    Inflated(Vec<u8>),
}

impl DwarfFile {
    fn load(image: &Arc<Image>) -> Option<Self> {
        let compressed = NEEDED.iter().filter_map(|id| image.section_entry(id.name())?.compression);
        let inflated_bytes = compressed.fold(0, |total: u64, (_, len)| total.saturating_add(len));
        if inflated_bytes > MAX_INFLATED || !image.budget().allows(Detail::Lines, inflated_bytes as usize) {
            return None;
        }
        let Ok(sections) = DwarfSections::load(|id| {
            Ok::<_, Infallible>(match image.section_entry(id.name()).filter(|_| NEEDED.contains(&id)) {
                Some(entry) if entry.compression.is_none() => SectionBytes::InFile(entry.file_range.clone()),
                Some(_) => SectionBytes::Inflated(
                    image.section(id.name()).map(|section| section.data.into()).unwrap_or_default(),
                ),
                None => SectionBytes::InFile(0..0),
            })
        });
        Some(Self { image: image.clone(), sections, inflated_bytes: inflated_bytes as usize })
    }

    fn reader<'data>(&'data self, fuel: &'data Fuel) -> gimli::Dwarf<Metered<'data>> {
        self.sections.borrow(|contents| match contents {
            SectionBytes::InFile(range) => {
                Metered::new(self.image.bytes().get(range.clone()).unwrap_or_default(), fuel)
            }
            SectionBytes::Inflated(bytes) => Metered::new(bytes, fuel),
        })
    }
}

impl Dwarf {
    /// `shared` is the file that `.gnu_debugaltlink` names.
    pub fn load(image: &Arc<Image>, shared: Option<&Arc<Image>>) -> Option<Self> {
        let files = DwarfFiles {
            main: DwarfFile::load(image)?,
            shared: shared.and_then(DwarfFile::load),
            fuel: Fuel::new(image.budget()),
        };
        Some(Self::new(files, |DwarfFiles { main, shared, fuel }| {
            let mut dwarf = main.reader(fuel);
            if let Some(shared) = shared {
                dwarf.set_sup(shared.reader(fuel));
            }
            Lookup::new(Units::new(dwarf, fuel), shared.as_ref().map(|file| Units::new(file.reader(fuel), fuel)), fuel)
        }))
    }

    /// The innermost inlined function first. Empty if the address is not described, or its description is damaged.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame<'_>> {
        let has_room = self.borrow_owner().fuel.budget.allows(Detail::Lines, 0);
        has_room.then(|| self.with_dependent_mut(|_, lookup| lookup.frames(address))).flatten().unwrap_or_default()
    }

    pub fn memory_use(&self) -> usize {
        self.with_dependent(|files, lookup| {
            files.main.inflated_bytes
                + files.shared.as_ref().map_or(0, |file| file.inflated_bytes)
                + lookup.memory_use()
        })
    }
}
