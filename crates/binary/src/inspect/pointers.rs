//! A program's initialised variables, with their pointers as the loader would set them.

use std::ops::Range;

use object::LittleEndian;

use crate::elf::relocations::relocations;
use crate::{Architecture, Image};

/// CPython has under 2 MiB.
const MAX_BYTES: usize = 8 << 20;

pub struct StaticData<'a> {
    image: &'a Image,
    /// Each section's addresses, and its words.
    sections: Vec<(Range<u64>, Vec<u64>)>,
}

impl<'a> StaticData<'a> {
    pub(super) fn new(image: &'a Image, architecture: &dyn Architecture) -> Option<Self> {
        let mut sections = Vec::new();
        for entry in [".data", ".data.rel.ro"].into_iter().filter_map(|name| image.section_entry(name)) {
            let bytes = Some(image.stored_bytes(entry)).filter(|bytes| bytes.len() <= MAX_BYTES)?;
            let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
            sections.push((entry.link_address..entry.link_address.checked_add(8 * words.len() as u64)?, words));
        }
        for (place, pointer) in relative_relocations(image, architecture) {
            if let Some((addresses, words)) = sections.iter_mut().find(|(addresses, _)| addresses.contains(&place)) {
                words[(place - addresses.start) as usize / 8] = pointer;
            }
        }
        Some(Self { image, sections })
    }

    /// The address of each word that points to another variable, and where it points.
    pub fn pointers(&self) -> impl Iterator<Item = (u64, u64)> {
        let words = self.sections.iter().flat_map(|(addresses, words)| addresses.clone().step_by(8).zip(words));
        words.map(|(address, word)| (address, *word)).filter(|(_, word)| self.section_of(*word).is_some())
    }

    fn section_of(&self, address: u64) -> Option<&(Range<u64>, Vec<u64>)> {
        self.sections.iter().find(|(addresses, _)| addresses.contains(&address))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        match self.section_of(address) {
            Some((addresses, words)) => Some(words[(address - addresses.start) as usize / 8]),
            None => self.image.bytes_at(address)?.first_chunk().map(|word| u64::from_le_bytes(*word)),
        }
    }
}

pub fn words_at(image: &Image, architecture: &dyn Architecture, address: u64, count: usize) -> Vec<u64> {
    let stored = image.bytes_at(address).unwrap_or_default().as_chunks().0.iter().take(count);
    let mut words = Vec::from_iter(stored.map(|word| u64::from_le_bytes(*word)));
    for (place, pointer) in relative_relocations(image, architecture) {
        if let Some(word) = words.get_mut((place.wrapping_sub(address) / 8) as usize) {
            *word = pointer;
        }
    }
    words
}

/// In a position-independent file, most linkers leave pointers at zero for the loader to fill in. These are their places
/// and their values.
fn relative_relocations(image: &Image, architecture: &dyn Architecture) -> impl Iterator<Item = (u64, u64)> {
    let kind = architecture.relative_relocation();
    let relative = relocations(image, ".rela.dyn").iter().filter(move |it| it.r_type(LittleEndian, false) == kind);
    relative.map(|it| (it.r_offset.get(LittleEndian), it.r_addend.get(LittleEndian) as u64))
}
