//! One ELF file: its sections, and the way from file offsets to link-time addresses.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hotspur_memory::MemoryBudget;

use super::guarded_map::GuardedMap;
use super::headers::{Headers, SectionEntry, Segments};
use super::inflate;
use crate::arch::{self, Architecture};

/// A longer name or path in a binary is cut here.
pub(crate) const MAX_STRING: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it cannot be mapped: {0}")]
    Map(#[from] io::Error),
    #[error("it is not a well-formed ELF file: {0}")]
    Malformed(#[from] object::Error),
    #[error("it has more segments than a program can load")]
    TooManySegments,
}

pub struct Image {
    bytes: ImageBytes,
    headers: Headers,
    device: u64,
    budget: MemoryBudget,
}

enum ImageBytes {
    Mapped(GuardedMap),
    Owned(Vec<u8>),
}

impl ImageBytes {
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}

pub struct Section<'image> {
    pub link_address: u64,
    pub data: Cow<'image, [u8]>,
}

impl Image {
    /// Maps the file; no descriptor is kept.
    pub fn open(file: &File, budget: &MemoryBudget) -> Result<Self, ImageError> {
        let device = file.metadata()?.dev();
        Ok(Self { device, ..Self::new(ImageBytes::Mapped(GuardedMap::new(file)?), budget)? })
    }

    pub fn from_bytes(bytes: Vec<u8>, budget: &MemoryBudget) -> Result<Self, ImageError> {
        Self::new(ImageBytes::Owned(bytes), budget)
    }

    fn new(bytes: ImageBytes, budget: &MemoryBudget) -> Result<Self, ImageError> {
        let headers = Headers::parse(bytes.as_slice());
        // A failed read shows as zeros, which say nothing about the file.
        if matches!(&bytes, ImageBytes::Mapped(map) if map.is_damaged()) {
            return Err(io::Error::other("its headers could not be read").into());
        }
        Ok(Self { headers: headers?, bytes, device: 0, budget: budget.clone() })
    }

    /// The device of its file; 0 if it is in memory.
    pub fn device(&self) -> u64 {
        self.device
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_slice()
    }

    /// Whether the file was cut short while it was read, so that what came from it is void.
    pub fn is_damaged(&self) -> bool {
        matches!(&self.bytes, ImageBytes::Mapped(map) if map.is_damaged())
    }

    /// Takes the file's pages out of the agent's resident memory, until they are next read.
    pub fn release_pages(&self) {
        if let ImageBytes::Mapped(map) = &self.bytes {
            map.release_pages();
        }
    }

    /// The bytes that it holds on the heap.
    pub(crate) fn memory_use(&self) -> usize {
        if let ImageBytes::Owned(bytes) = &self.bytes { bytes.len() } else { 0 }
    }

    /// The CRC-32 of the whole file.
    pub fn checksum(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        for piece in self.bytes().chunks(4 << 20) {
            crc.update(piece);
            self.release_pages();
        }
        crc.finalize()
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        &self.headers.build_id
    }

    /// A section's contents, decompressed. `None` if it is absent, empty, damaged or too large.
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        let entry = self.section_entry(name)?;
        let stored = self.stored_bytes(entry);
        let data = match entry.compression {
            Some((format, len)) => inflate::section(format, stored, len, &self.budget)?.into(),
            None => Cow::from(stored),
        };
        (!data.is_empty()).then_some(Section { link_address: entry.link_address, data })
    }

    /// Whether the file holds bytes for this section. Nothing is decompressed.
    pub fn has_section(&self, name: &str) -> bool {
        self.section_entry(name).is_some()
    }

    pub fn section_entries(&self) -> &[SectionEntry] {
        &self.headers.sections
    }

    pub fn section_entry(&self, name: &str) -> Option<&SectionEntry> {
        self.headers.sections.iter().find(|entry| {
            let rest = self.bytes().get(entry.name..).and_then(|names| names.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0, ..])) && !self.stored_bytes(entry).is_empty()
        })
    }

    /// A section as it lies in the file; empty if it does not fit there.
    pub(crate) fn stored_bytes(&self, entry: &SectionEntry) -> &[u8] {
        self.bytes().get(entry.file_range.clone()).unwrap_or_default()
    }

    pub(crate) fn headers(&self) -> &Headers {
        &self.headers
    }

    /// `None` if it is one that we cannot read.
    pub fn architecture(&self) -> Option<&'static dyn Architecture> {
        arch::of_machine(self.headers.machine)
    }

    /// The budget that is charged for everything built from this file.
    pub fn budget(&self) -> &MemoryBudget {
        &self.budget
    }

    pub fn segments(&self) -> &Segments {
        &self.headers.segments
    }

    pub fn link_address(&self, file_offset: u64) -> Option<u64> {
        self.headers.segments.link_address(file_offset)
    }

    pub(crate) fn file_offset(&self, link_address: u64) -> Option<u64> {
        self.bytes_at(link_address).map(|rest| (rest.as_ptr().addr() - self.bytes().as_ptr().addr()) as u64)
    }

    /// From `.gnu_debuglink`: the name of the debug file, and that file's CRC.
    pub fn debug_link(&self) -> Option<(&OsStr, u32)> {
        let link = self.stored_bytes(self.section_entry(".gnu_debuglink")?);
        let name = OsStr::from_bytes(string_at(link, 0));
        Some((name, u32::from_le_bytes(*link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?)))
    }

    /// From `.gnu_debugaltlink`: the path and the build id of the file to which `dwz` moved what binaries share.
    pub fn shared_link(&self) -> Option<(&Path, &[u8])> {
        let link = self.stored_bytes(self.section_entry(".gnu_debugaltlink")?);
        let path = string_at(link, 0);
        let build_id = link.get(path.len() + 1..).filter(|build_id| (1..=64).contains(&build_id.len()))?;
        Some((Path::new(OsStr::from_bytes(path)), build_id))
    }

    /// The loaded parts of a range of the file: each one's first offset, and its link-time addresses.
    pub fn link_ranges(&self, file_range: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.headers.segments.0.iter().filter_map(move |segment| {
            let start = file_range.start.max(segment.file_range.start);
            let len = file_range.end.min(segment.file_range.end).checked_sub(start).filter(|len| *len > 0)?;
            let link_start = segment.link_address.checked_add(start - segment.file_range.start)?;
            Some((start, link_start..link_start.checked_add(len)?))
        })
    }

    /// The link-time addresses of each section of instructions. A file without sections gives its segments, which may have data too.
    pub(crate) fn code_ranges(&self) -> Vec<Range<u64>> {
        let range = |start: u64, len| start..start.saturating_add(len);
        let sections = self.headers.sections.iter().filter(|section| section.is_code);
        let mut ranges = Vec::from_iter(sections.map(|it| range(it.link_address, it.file_range.len() as u64)));
        if ranges.is_empty() {
            let segments = self.headers.segments.0.iter().filter(|segment| segment.is_code);
            ranges.extend(segments.map(|it| range(it.link_address, it.file_range.end - it.file_range.start)));
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges
    }

    /// The file's bytes from a link-time address to the end of its segment.
    pub fn bytes_at(&self, link_address: u64) -> Option<&[u8]> {
        self.headers.segments.0.iter().find_map(|segment| {
            let offset = segment.file_range.start.checked_add(link_address.checked_sub(segment.link_address)?)?;
            self.bytes().get(offset as usize..segment.file_range.end as usize).filter(|bytes| !bytes.is_empty())
        })
    }
}

/// The string that starts at an offset in a table of them.
pub(crate) fn string_at(table: &[u8], offset: usize) -> &[u8] {
    let rest = table.get(offset..).unwrap_or_default();
    rest[..rest.len().min(MAX_STRING)].split(|byte| *byte == 0).next().unwrap_or_default()
}

/// A build id as it is written in paths and profiles.
pub fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}
