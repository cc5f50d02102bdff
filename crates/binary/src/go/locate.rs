//! Finds Go's table, and the runtime's record of the module, without symbols.

use object::LittleEndian;

use super::layout::CANDIDATES;
use super::{MAGIC_1_18, MAGIC_1_20, u32_at};
use crate::Architecture;
use crate::elf::image::Image;
use crate::elf::relocations::relocations;

/// The most bytes that are searched in one section.
const MAX_SEARCH: usize = 256 << 20;
const MAX_CANDIDATES: usize = 4;

// Words of the runtime's `moduledata`.
const HEADER: usize = 0;
const NAMES: usize = 1;
const MIN_PC: usize = 20;
const TEXT: usize = 22;
const WORDS: usize = CANDIDATES.end;

pub struct Module {
    pub text_start: u64,
    pub words: [u64; WORDS],
}

/// The file offset and link-time address of whatever looks like the table's header.
pub fn headers(image: &Image) -> impl Iterator<Item = (usize, u64)> {
    let is_go = [".gopclntab", ".go.buildinfo", ".note.go.buildid"].iter().any(|name| image.has_section(name));
    // An external linker merges the table into .data.rel.ro.
    let names = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"].into_iter().filter(move |_| is_go);
    let candidates = names.filter_map(|name| image.section_entry(name)).flat_map(|section| {
        let words = image.stored_bytes(section).chunks_exact(8).take(MAX_SEARCH / 8).enumerate();
        // After the magic come padding, the instruction size and the pointer size.
        let found = words.filter(|(_, word)| {
            matches!(word, [.., 0, 0, 1 | 4, 8]) && matches!(u32_at(word, 0), Some(MAGIC_1_18 | MAGIC_1_20))
        });
        found.map(|(index, _)| {
            (section.file_range.start + 8 * index, section.link_address.wrapping_add(8 * index as u64))
        })
    });
    candidates.take(MAX_CANDIDATES)
}

/// Finds the runtime's `moduledata`, which starts with pointers to the table's header and to its names.
pub fn module(image: &Image, header: u64, names: u64) -> Option<Module> {
    let is_record = |words: &[u64; WORDS]| words[HEADER] == header && words[NAMES] == names;
    let words = in_data(image, header).find(is_record).or_else(|| in_relocations(image, header).find(is_record))?;
    (words[TEXT] != 0 && words[TEXT] <= words[MIN_PC]).then_some(Module { text_start: words[TEXT], words })
}

fn in_data(image: &Image, header: u64) -> impl Iterator<Item = [u64; WORDS]> {
    let sections = [".go.module", ".noptrdata", ".data"].into_iter().filter_map(|name| image.section_entry(name));
    sections.flat_map(move |section| {
        let (words, _) = image.stored_bytes(section).as_chunks::<8>();
        let starts = words.iter().take(MAX_SEARCH / 8).enumerate().filter(move |(_, it)| **it == header.to_le_bytes());
        starts.map(|(start, _)| std::array::from_fn(|at| words.get(start + at).map_or(0, |it| u64::from_le_bytes(*it))))
    })
}

/// lld leaves the pointers of a position-independent file at zero, for the loader to fill in.
fn in_relocations(image: &Image, header: u64) -> impl Iterator<Item = [u64; WORDS]> {
    let pointers = move || {
        let relative = image.architecture().map(Architecture::relative_relocation);
        let all = relocations(image, ".rela.dyn").iter().chain(relocations(image, ".rela"));
        all.filter(move |relocation| Some(relocation.r_type(LittleEndian, false)) == relative)
            .map(|relocation| (relocation.r_offset.get(LittleEndian), relocation.r_addend.get(LittleEndian) as u64))
    };
    pointers().filter(move |(_, value)| *value == header).take(MAX_CANDIDATES).map(move |(record, _)| {
        let mut words = [0; WORDS];
        for (place, value) in pointers() {
            if let Some(word) = words.get_mut((place.wrapping_sub(record) / 8) as usize) {
                *word = value;
            }
        }
        words
    })
}
