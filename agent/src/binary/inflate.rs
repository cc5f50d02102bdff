//! Decompression with a bound on the result.

use std::io::Read;

use object::CompressionFormat;

use crate::memory::{self, Detail};

/// The most that one compressed section may hold.
pub const MAX_INFLATED: u64 = 32 << 20;

/// An ELF section that claims to hold `len` bytes.
pub fn section(format: CompressionFormat, mut input: &[u8], len: u64) -> Option<Vec<u8>> {
    // Empty blocks cost time and yield nothing, so the input has a bound too.
    if len.max(input.len() as u64) > MAX_INFLATED || !memory::allows(Detail::Names, len as usize) {
        return None;
    }
    let mut output = Vec::with_capacity(len as usize);
    match format {
        CompressionFormat::Zlib => {
            flate2::bufread::ZlibDecoder::new(input).take(len).read_to_end(&mut output).ok()?;
        }
        // Linkers compress in parallel, one frame a piece.
        CompressionFormat::Zstandard => {
            while (output.len() as u64) < len {
                let frame = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(&mut input, MAX_INFLATED);
                frame.ok()?.take(len - output.len() as u64).read_to_end(&mut output).ok()?;
            }
        }
        _ => return None,
    }
    (output.len() as u64 == len).then_some(output)
}

pub fn xz(input: &[u8]) -> Option<Vec<u8>> {
    // Symbol tables shrink to about an eighth, and the decoder's window holds a second copy.
    memory::allows(Detail::Names, (16 * input.len()).min(2 * MAX_INFLATED as usize)).then_some(())?;
    let mut output = Vec::new();
    let decoder = lzma_rust2::XzReader::new(input.take(MAX_INFLATED), false);
    decoder.take(MAX_INFLATED).read_to_end(&mut output).ok()?;
    output.shrink_to_fit();
    ((output.len() as u64) < MAX_INFLATED).then_some(output)
}
