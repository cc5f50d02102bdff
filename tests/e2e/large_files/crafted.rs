//! Writes pprof field by field, so that a test can repeat one millions of times.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::encoding::{WireType, encode_key, encode_varint};
use tempfile::NamedTempFile;

pub fn field(tag: u32, contents: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(contents.len() as u64, &mut bytes);
    bytes.extend(contents);
    bytes
}

/// Fields with the tags 1, 2 and so on.
pub fn numbers(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    (1..).zip(values).for_each(|(tag, value)| prost::encoding::uint64::encode(tag, value, &mut bytes));
    bytes
}

pub fn packed(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.into_iter().for_each(|value| encode_varint(value, &mut bytes));
    bytes
}

/// The sample type `samples`, and the strings 0 to 2.
pub fn header() -> Vec<u8> {
    [field(1, &numbers(&[1, 2])), string(b""), string(b"samples"), string(b"count")].concat()
}

pub fn string(text: &[u8]) -> Vec<u8> {
    field(6, text)
}

pub fn function(id: u64, name: u64) -> Vec<u8> {
    field(5, &numbers(&[id, name]))
}

/// With so many calls of one function.
pub fn location(id: u64, function: u64, calls: usize) -> Vec<u8> {
    field(4, &[numbers(&[id]), field(4, &numbers(&[function])).repeat(calls)].concat())
}

/// `frames` and `values` are packed, and `labels` are fields.
pub fn sample(frames: &[u8], values: &[u8], labels: &[u8]) -> Vec<u8> {
    field(2, &[&field(1, frames), &field(2, values), labels].concat())
}

pub fn label(key: u64, text: u64, number: u64) -> Vec<u8> {
    field(3, &numbers(&[key, text, number]))
}

pub fn gzipped(parts: &[&[u8]]) -> NamedTempFile {
    let mut gzip = GzEncoder::new(NamedTempFile::new().unwrap(), Compression::default());
    parts.iter().for_each(|part| gzip.write_all(part).unwrap());
    gzip.finish().unwrap()
}
