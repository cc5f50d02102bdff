//! What a recording says about itself: in a file's header and last sections, or in a pipe's first records.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use hotspur_pipeline::records::perf::RecordFields;

use super::RecordingError;
use super::attributes::{Attributes, MAX_EVENTS};
use crate::machine::SharedHost;

pub const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
const MAX_SECTION: u64 = 64 << 20;

const BUILD_IDS: u64 = 2;
const HOSTNAME: u64 = 3;
const KERNEL_RELEASE: u64 = 4;
const ARCHITECTURE: u64 = 6;
const EVENT_NAMES: u64 = 12;
const CLOCK_DATA: u64 = 29;
const USED_FEATURES: [u64; 6] = [BUILD_IDS, HOSTNAME, KERNEL_RELEASE, ARCHITECTURE, EVENT_NAMES, CLOCK_DATA];

pub struct Header {
    pub is_big_endian: bool,
    pub attributes: Attributes,
    pub host: SharedHost,
    pub architecture: Option<String>,
    /// What to add to a record's time to get the time since 1970.
    pub epoch_offset: Option<u64>,
}

/// Where a file's records are.
pub struct DataSection {
    pub offset: u64,
    /// `None` if perf was killed before it could say.
    pub len: Option<u64>,
    pub is_cut_off: bool,
}

impl Header {
    pub fn new(is_big_endian: bool, host: SharedHost) -> Self {
        Self { is_big_endian, attributes: Attributes::default(), host, architecture: None, epoch_offset: None }
    }

    pub fn fields<'a>(&self, bytes: &'a [u8]) -> RecordFields<'a> {
        RecordFields { rest: bytes, is_big_endian: self.is_big_endian }
    }

    pub fn read_file(&mut self, file: &File) -> Result<DataSection, RecordingError> {
        let file_len = file.metadata()?.len();
        let section = |offset: u64, len: u64| -> io::Result<Option<Vec<u8>>> {
            if len > MAX_SECTION || offset.saturating_add(len) > file_len {
                return Ok(None);
            }
            let mut bytes = vec![0; len as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| Some(bytes))
        };
        let header = section(0, FILE_HEADER_SIZE)?.ok_or(RecordingError::Header)?;
        let words: Vec<_> = self.fields(&header).words().collect();
        let &[_, _, entry_size, table_offset, table_len, offset, len, _, _, features, ..] = &words[..] else {
            return Err(RecordingError::Header);
        };

        let table = section(table_offset, table_len)?.filter(|_| entry_size >= 80).ok_or(RecordingError::Header)?;
        // The events' lists of ids do not overlap, so their total cannot exceed the file's length unless it is damaged.
        let mut room = file_len.min(MAX_SECTION);
        for entry in table.chunks_exact(entry_size as usize) {
            let (attribute, place) = entry.split_at(entry.len() - 16);
            let (ids_offset, ids_len) = self.place(place).ok_or(RecordingError::Header)?;
            room = room.checked_sub(ids_len).ok_or(RecordingError::Header)?;
            let ids = section(ids_offset, ids_len)?.ok_or(RecordingError::Header)?;
            self.attributes.add(self.fields(attribute), self.fields(&ids)).ok_or(RecordingError::Header)?;
        }
        if len == 0 {
            return Ok(DataSection { offset, len: None, is_cut_off: true });
        }

        let mut is_cut_off = offset.saturating_add(len) > file_len;
        for (feature, index) in (0..64).filter(|bit| features >> bit & 1 != 0).zip(0..) {
            let entry = section(offset.saturating_add(len).saturating_add(16 * index), 16)?;
            match entry.and_then(|entry| self.place(&entry)).filter(|(at, len)| at.saturating_add(*len) <= file_len) {
                None => is_cut_off = true,
                Some((at, len)) if USED_FEATURES.contains(&feature) => {
                    self.add_feature(feature, self.fields(&section(at, len)?.unwrap_or_default()));
                }
                Some(_) => {}
            }
        }
        Ok(DataSection { offset, len: Some(len), is_cut_off })
    }

    /// An offset and a length.
    fn place(&self, bytes: &[u8]) -> Option<(u64, u64)> {
        let mut fields = self.fields(bytes);
        fields.u64().zip(fields.u64())
    }

    /// Reads one of perf's feature sections. Of a damaged one, it keeps what comes before the damage.
    pub fn add_feature(&mut self, feature: u64, mut fields: RecordFields) -> Option<()> {
        let system = rustix::system::uname();
        match feature {
            BUILD_IDS => loop {
                let (_, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
                self.add_build_id(misc, fields.part(size.checked_sub(8)?.into())?);
            },
            HOSTNAME => self.host.lock().compare(&fields.counted_text()?, system.nodename()),
            KERNEL_RELEASE => self.host.lock().compare(&fields.counted_text()?, system.release()),
            ARCHITECTURE => self.architecture = fields.counted_text(),
            EVENT_NAMES => {
                let (events, attribute_size) = (fields.u32()?, fields.u32()?);
                for index in 0..MAX_EVENTS.min(events as usize) {
                    fields.bytes(attribute_size.into())?;
                    let (ids, name) = (fields.u32()?, fields.counted_text()?);
                    let first_id = fields.part(8 * u64::from(ids))?.u64();
                    self.attributes.name(first_id.and_then(|id| self.attributes.with_id(id)).unwrap_or(index), name);
                }
            }
            CLOCK_DATA => {
                let (_, wall, clock) = (fields.u64()?, fields.u64()?, fields.u64()?);
                self.epoch_offset = Some(wall.wrapping_sub(clock));
            }
            _ => {}
        }
        Some(())
    }

    pub fn add_build_id(&mut self, misc: u16, mut fields: RecordFields) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let is_guest = misc & 7 > 3;
        let (_pid, id) = (fields.u32()?, fields.bytes(24).filter(|_| !is_guest)?);
        let len = if misc & HAS_SIZE != 0 { id[20].min(20) } else { 20 };
        self.host.lock().add_build_id(OsStr::from_bytes(fields.text()).as_ref(), &id[..len.into()]);
        Some(())
    }
}
