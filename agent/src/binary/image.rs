//! One ELF file: its sections, and the way from file offsets to link-time addresses.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSegment};

use super::guarded_map::GuardedMap;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it cannot be mapped: {0}")]
    Map(#[from] io::Error),
    #[error("it is not a well-formed ELF file: {0}")]
    Malformed(#[from] object::Error),
}

pub struct Image {
    bytes: Bytes,
    segments: Vec<Segment>,
    build_id: Vec<u8>,
}

enum Bytes {
    Mapped(GuardedMap),
    Owned(Vec<u8>),
}

impl Bytes {
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}

struct Segment {
    file_range: Range<u64>,
    link_address: u64,
}

pub struct Section<'image> {
    pub link_address: u64,
    pub data: Cow<'image, [u8]>,
}

impl Image {
    /// Maps the file; no descriptor is kept.
    pub fn open(file: &File) -> Result<Self, ImageError> {
        Self::new(Bytes::Mapped(GuardedMap::new(file)?))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ImageError> {
        Self::new(Bytes::Owned(bytes))
    }

    fn new(bytes: Bytes) -> Result<Self, ImageError> {
        let elf = object::File::parse(bytes.as_slice())?;
        let segments = elf.segments().map(|segment| {
            let (offset, len) = segment.file_range();
            Segment { file_range: offset..offset.saturating_add(len), link_address: segment.address() }
        });
        let segments = segments.collect();
        let build_id = elf.build_id().ok().flatten().unwrap_or_default().iter().take(64).copied().collect();
        Ok(Self { bytes, segments, build_id })
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_slice()
    }

    /// Parses the headers again, which is cheap. It fails only if the file has changed.
    pub fn elf(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    /// Whether the file was cut short while it was read, so that what came from it is void.
    pub fn is_damaged(&self) -> bool {
        matches!(&self.bytes, Bytes::Mapped(map) if map.is_damaged())
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    /// A section's contents, decompressed. `None` if it is absent, empty, damaged or too large.
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        let elf = self.elf()?;
        let section = elf.section_by_name(name)?;
        let data = section.uncompressed_data().ok().filter(|data| !data.is_empty())?;
        Some(Section { link_address: section.address(), data })
    }

    pub fn link_address(&self, file_offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.file_range.contains(&file_offset))?;
        segment.link_address.checked_add(file_offset - segment.file_range.start)
    }

    /// The loaded parts of a range of the file: each one's first offset, and its link-time addresses.
    pub fn link_ranges(&self, file_range: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.segments.iter().filter_map(move |segment| {
            let start = file_range.start.max(segment.file_range.start);
            let len = file_range.end.min(segment.file_range.end).checked_sub(start).filter(|len| *len > 0)?;
            let link_start = segment.link_address.checked_add(start - segment.file_range.start)?;
            Some((start, link_start..link_start.checked_add(len)?))
        })
    }

    /// The file's bytes from a link-time address to the end of its segment.
    pub fn bytes_at(&self, link_address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let offset = segment.file_range.start.checked_add(link_address.checked_sub(segment.link_address)?)?;
            self.bytes().get(offset as usize..segment.file_range.end as usize).filter(|bytes| !bytes.is_empty())
        })
    }
}
