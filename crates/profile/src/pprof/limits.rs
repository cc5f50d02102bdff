//! Bounds on what a small file can make a reader do.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::ReadError;

/// After decompression.
pub const MAX_BYTES: usize = 128 << 20;
/// Samples, labels, locations, lines, functions, strings and comments together. Two bytes of input can make one.
const MAX_RECORDS: usize = 8_000_000;
/// With every reference to a frame or a string written out.
const MAX_EXPANDED_BYTES: usize = 1 << 30;
pub const MAX_SAMPLE_TYPES: usize = 1024;
/// Ours are parsed, and take far more memory than their text.
pub const MAX_COMMENT_BYTES: usize = 32 << 20;

/// While decoding: the file's, the message's and the profile's.
pub const COPIES_OF_TEXT: usize = 3;

const SAMPLE_TAG: u32 = 2;
const LOCATION_TAG: u32 = 4;
const COMMENTS_TAG: u32 = 13;

/// Refuses a message that would take too much memory to decode. Otherwise tells about how much it takes.
pub fn check_encoded(message: &[u8]) -> Result<usize, ReadError> {
    if message.len() > MAX_BYTES {
        return Err(ReadError::TooLarge(format!("over {} MiB uncompressed", MAX_BYTES >> 20)));
    }
    let (mut records, mut sample_bytes) = (0, 0);
    let mut count = |more: usize| {
        records += more;
        if records > MAX_RECORDS { Err(ReadError::TooLarge(format!("over {MAX_RECORDS} records"))) } else { Ok(()) }
    };
    visit_records(message, |tag, record| {
        // Comments are packed, each in a byte or more.
        count(if tag == COMMENTS_TAG { record.len() } else { 1 })?;
        sample_bytes += if tag == SAMPLE_TAG { record.len() } else { 0 };
        if matches!(tag, SAMPLE_TAG | LOCATION_TAG) { visit_records(record, |_, _| count(1)) } else { Ok(()) }
    })?;
    // A byte or two of a sample become a number and a pointer.
    Ok(COPIES_OF_TEXT * message.len() + 9 * sample_bytes + 64 * records)
}

/// Visits the length-delimited fields of a message, without decoding them.
fn visit_records(mut rest: &[u8], mut visit: impl FnMut(u32, &[u8]) -> Result<(), ReadError>) -> Result<(), ReadError> {
    while !rest.is_empty() {
        let (tag, kind) = decode_key(&mut rest).map_err(|_| ReadError::NotPprof)?;
        let mut varint = || decode_varint(&mut rest).map_err(|_| ReadError::NotPprof);
        let length = match kind {
            WireType::Varint => varint().map(|_| 0)?,
            WireType::LengthDelimited => varint()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => return Err(ReadError::NotPprof),
        };
        let record = rest.split_off(..length as usize).ok_or(ReadError::NotPprof)?;
        if kind == WireType::LengthDelimited {
            visit(tag, record)?;
        }
    }
    Ok(())
}

/// Counts the size of a profile as its references are followed, since many can point at one huge thing.
#[derive(Default)]
pub struct Expansion(usize);

impl Expansion {
    pub fn add(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_EXPANDED_BYTES {
            return Err(ReadError::TooLarge(format!("it expands to over {} GiB", MAX_EXPANDED_BYTES >> 30)));
        }
        Ok(())
    }
}
