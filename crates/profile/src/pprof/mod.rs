//! The stored format, gzipped pprof, as `docs/format.md` describes it. Other tools' pprof is read too.

mod branches;
mod columns;
mod decode;
mod encode;
mod foreign;
mod kinds;
mod limits;
mod metadata;
#[cfg(test)]
mod tests;
mod weights;
mod wire;

use std::io::{self, BufRead, Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
pub use foreign::{Quantity, SampleType, encode_as};
use prost::Message;

use super::Profile;

/// How stored profiles are named.
pub const EXTENSION: &str = ".pb.gz";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty; record the profile again")]
    Empty,
    #[error("it is truncated or damaged ({0}); copy or record the profile again")]
    Damaged(&'static str),
    #[error(
        "it is not a pprof profile or a perf.data recording, or is truncated; give a file from `hotspur record`, `perf record` or a pprof writer"
    )]
    NotPprof,
    #[error("it is too large: {0}; use profiles of shorter periods")]
    TooLarge(String),
    #[error("it has format {0}, and this hotspur reads up to format {known}; upgrade hotspur", known = metadata::FORMAT)]
    Newer(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Equal profiles give equal bytes.
pub fn write(profile: &Profile, output: impl Write) -> io::Result<()> {
    compress(&uncompressed(profile), output)
}

/// Writes the file of an encoded profile.
pub fn compress(encoded: &[u8], output: impl Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(output, Compression::default());
    gzip.write_all(encoded)?;
    gzip.finish().map(drop)
}

/// Whether an encoded profile is within the limits of [`read`].
pub fn check_size(encoded: &[u8]) -> Result<(), ReadError> {
    limits::check_encoded(encoded).map(drop)
}

pub fn uncompressed(profile: &Profile) -> Vec<u8> {
    encode::encode(profile).encode_to_vec()
}

/// Reads pprof, gzipped or plain.
pub fn read(input: impl BufRead) -> Result<Profile, ReadError> {
    read_at_most(input, usize::MAX)
}

/// A profile whose decoding would take more than `room` bytes is an error of the kind `OutOfMemory`.
pub fn read_at_most(mut input: impl BufRead, room: usize) -> Result<Profile, ReadError> {
    let most = limits::MAX_BYTES.min(room / limits::COPIES_OF_TEXT);
    // No protobuf message starts with gzip's first byte, whose wire type does not exist.
    let bytes = match input.fill_buf()?.first() {
        None => return Err(ReadError::Empty),
        Some(0x1f) => read_bounded(MultiGzDecoder::new(input), most).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => ReadError::Damaged("its gzip stream ends early"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => ReadError::Damaged("it is not valid gzip"),
            _ => ReadError::Io(error),
        })?,
        Some(_) => read_bounded(input, most)?,
    };
    if limits::COPIES_OF_TEXT * bytes.len() > room || limits::check_encoded(&bytes)? > room {
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, "it does not fit in `memory_limit` now").into());
    }
    let message = wire::Profile::decode(bytes.as_slice()).map_err(|_| ReadError::NotPprof)?;
    drop(bytes);
    decode::decode(&message)
}

/// Stops one byte past the limit.
fn read_bounded(input: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
