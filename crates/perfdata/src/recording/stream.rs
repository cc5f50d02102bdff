//! Cuts a recording's data into records, and unpacks the compressed ones.

use std::io::{self, BufRead, Read};

use hotspur_pipeline::records::perf::{RawRecord, RecordFields};
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use zstd_safe::{DCtx, InBuffer, OutBuffer};

const TRACING_DATA: u32 = 66;
const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;
const HEADER_SIZE: usize = 8;
const UNPACKED_AT_ONCE: usize = 128 << 10;
/// Guards against a decompression bomb. Real samples take several bytes each even when compressed.
const MAX_RECORDS_PER_PACKED_BYTE: u64 = 16;
const RECORDS_BEFORE_THAT_LIMIT: u64 = 1_000_000;
/// Also against a bomb. The most that real data shrinks is almost 6,000-fold, for large stack copies of a tight loop.
const MAX_BYTES_PER_PACKED_BYTE: u64 = 8192;
const BYTES_BEFORE_THAT_LIMIT: u64 = 32 << 20;

/// Why reading stopped early.
pub enum Stop {
    CutOff,
    Damaged,
    Bomb,
    Io(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutOff } else { Self::Io(error) }
    }
}

/// The record's type, its flags, and the length of its body.
fn header(mut fields: RecordFields) -> Option<(u32, u16, usize)> {
    Some((fields.u32()?, fields.u16()?, usize::from(fields.u16()?).checked_sub(HEADER_SIZE)?))
}

/// Visits the records in the order in which they were written.
pub fn each_record(mut input: impl BufRead, is_big_endian: bool, mut visit: impl FnMut(RawRecord)) -> Result<(), Stop> {
    let (mut buffer, mut unpacker) = (vec![0; u16::MAX.into()], None::<Unpacker>);
    while !input.fill_buf()?.is_empty() {
        input.read_exact(&mut buffer[..HEADER_SIZE])?;
        let (kind, misc, len) = header(RecordFields { rest: &buffer, is_big_endian }).ok_or(Stop::Damaged)?;
        input.read_exact(&mut buffer[..len])?;
        let mut body = RecordFields { rest: &buffer[..len], is_big_endian };
        match kind {
            // These are followed by data that their size leaves out.
            TRACING_DATA => skip(&mut input, body.u32().ok_or(Stop::Damaged)?.into())?,
            AUXTRACE => skip(&mut input, body.u64().ok_or(Stop::Damaged)?)?,
            COMPRESSED => unpacker.get_or_insert_default().unpack(body, &mut visit)?,
            COMPRESSED_WITH_SIZE => {
                let packed = body.u64().and_then(|len| body.part(len)).ok_or(Stop::Damaged)?;
                unpacker.get_or_insert_default().unpack(packed, &mut visit)?;
            }
            _ => visit(RawRecord { kind, misc, body }),
        }
    }
    if unpacker.is_some_and(|unpacker| !unpacker.unfinished.is_empty()) { Err(Stop::CutOff) } else { Ok(()) }
}

fn skip(input: impl Read, len: u64) -> Result<(), Stop> {
    if io::copy(&mut input.take(len), &mut io::sink())? == len { Ok(()) } else { Err(Stop::CutOff) }
}

/// Only large stack copies shrink as far as the limit allows, so other records count as larger than they are.
fn weighted_size(kind: u32, size: u64) -> u64 {
    if kind == PERF_RECORD_SAMPLE { size.max((4 * size).min(32 << 10)) } else { 16 * size }
}

/// All compressed records together are one zstd stream, which perf flushes but never ends.
#[derive(Default)]
struct Unpacker {
    zstd: DCtx<'static>,
    /// The start of a record whose end is still to come.
    unfinished: Vec<u8>,
    packed_bytes: u64,
    records: u64,
    weighted_bytes: u64,
}

impl Unpacker {
    fn unpack(&mut self, packed: RecordFields, visit: &mut impl FnMut(RawRecord)) -> Result<(), Stop> {
        let mut input = InBuffer::around(packed.rest);
        loop {
            let kept = self.unfinished.len();
            self.unfinished.reserve(UNPACKED_AT_ONCE);
            let mut output = OutBuffer::around_pos(&mut self.unfinished, kept);
            self.zstd.decompress_stream(&mut output, &mut input).map_err(|_| Stop::Damaged)?;
            let is_drained = output.pos() < output.capacity();

            let mut rest = RecordFields { rest: &self.unfinished, ..packed };
            while let Some(mut after_header) = rest.after(HEADER_SIZE as u64) {
                let (kind, misc, len) = header(rest).ok_or(Stop::Damaged)?;
                let Some(body) = after_header.part(len as u64) else { break };
                visit(RawRecord { kind, misc, body });
                rest = after_header;
                self.records += 1;
                self.weighted_bytes += weighted_size(kind, (HEADER_SIZE + len) as u64);
            }
            let packed_bytes = self.packed_bytes + input.pos() as u64;
            if self.records > RECORDS_BEFORE_THAT_LIMIT + MAX_RECORDS_PER_PACKED_BYTE * packed_bytes
                || self.weighted_bytes > BYTES_BEFORE_THAT_LIMIT + MAX_BYTES_PER_PACKED_BYTE * packed_bytes
            {
                return Err(Stop::Bomb);
            }
            let used = self.unfinished.len() - rest.rest.len();
            self.unfinished.drain(..used);
            if is_drained && input.pos() == packed.rest.len() {
                self.packed_bytes = packed_bytes;
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hotspur_pipeline::records::examples::perf_record;

    use super::*;
    use crate::examples::compressed;

    fn count(packed: &[u8]) -> (u64, Result<(), Stop>) {
        let mut records = 0;
        let outcome = each_record(packed, false, |_| records += 1);
        (records, outcome)
    }

    #[test]
    fn a_zstd_bomb_is_refused_early() {
        let ten_billion_records = compressed(&perf_record(68, 0, &[], "", &[]).repeat(1 << 20)).repeat(10_000);
        assert!(matches!(count(&ten_billion_records), (..1_100_000, Err(Stop::Bomb))));
    }

    #[test]
    fn a_zstd_bomb_of_large_records_is_refused_early() {
        let sample = perf_record(9, 0, &[1; 500], "", &[]);
        let mapping = perf_record(10, 0, &[0; 8], &"x".repeat(4000), &[]);
        for (record, copies, most) in [(sample, 4096, 10_000), (mapping, 1024, 1000)] {
            let (records, outcome) = count(&compressed(&record.repeat(copies)).repeat(100));
            assert!(records < most && matches!(outcome, Err(Stop::Bomb)), "{records}");
        }
    }

    #[test]
    fn the_largest_stack_copies_that_differ_only_in_their_times_are_read() {
        let sample = |time| perf_record(9, 0, &[&[time][..], &[0; 8189]].concat(), "", &[]);
        let records = Vec::from_iter((0..200).flat_map(|number: u64| sample(number * 1_000_003)));
        assert!(matches!(count(&compressed(&records).repeat(100)), (20_000, Ok(()))));
    }

    #[test]
    fn many_records_that_differ_only_in_their_times_are_read() {
        let records = Vec::from_iter((0..10_000).flat_map(|time| perf_record(9, 0, &[time], "", &[])));
        assert!(matches!(count(&compressed(&records).repeat(120)), (1_200_000, Ok(()))));
    }
}
