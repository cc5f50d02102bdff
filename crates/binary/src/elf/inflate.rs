//! Decompression with a bound on the result.

use std::io::Read;

use hotspur_memory::{Detail, MemoryBudget};
use object::CompressionFormat;

/// The most that one compressed section may hold.
pub const MAX_INFLATED: u64 = 32 << 20;

/// An ELF section that claims to hold `len` bytes.
pub fn section(format: CompressionFormat, input: &[u8], len: u64, budget: &MemoryBudget) -> Option<Vec<u8>> {
    // Empty blocks cost time and yield nothing, so the input has a bound too.
    if len.max(input.len() as u64) > MAX_INFLATED || !budget.allows(Detail::Names, len as usize) {
        return None;
    }
    let mut output = Vec::with_capacity(len as usize);
    match format {
        CompressionFormat::Zlib => {
            flate2::bufread::ZlibDecoder::new(input).take(len).read_to_end(&mut output).ok()?;
        }
        CompressionFormat::Zstandard => {
            // The decoder is written in C, so it gets a copy, which the file's owner cannot change under it.
            let copy = budget.allows(Detail::Names, len as usize + input.len()).then(|| input.to_vec())?;
            // It reads any number of frames, and fails once the output is full.
            zstd_safe::decompress(&mut output, &copy).ok()?;
        }
        _ => return None,
    }
    (output.len() as u64 == len).then_some(output)
}

pub fn xz(input: &[u8], budget: &MemoryBudget) -> Option<Vec<u8>> {
    // Symbol tables shrink to about an eighth, and the decoder's window holds a second copy.
    budget.allows(Detail::Names, (16 * input.len()).min(2 * MAX_INFLATED as usize)).then_some(())?;
    let mut output = Vec::new();
    let decoder = lzma_rust2::XzReader::new(input.take(MAX_INFLATED), false);
    decoder.take(MAX_INFLATED).read_to_end(&mut output).ok()?;
    output.shrink_to_fit();
    ((output.len() as u64) < MAX_INFLATED).then_some(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frame with a window of 32 MiB, of so many blocks that each repeat one byte 128 Ki times.
    fn frame(blocks: usize) -> Vec<u8> {
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x78][..], &[2, 0, 0x10, 7].repeat(blocks), &[1, 0, 0]].concat()
    }

    #[test]
    fn a_zstd_section_that_holds_more_than_it_claims_is_refused() {
        let inflated =
            |input: &[u8], len| section(CompressionFormat::Zstandard, input, len, &MemoryBudget::unlimited());
        assert_eq!(inflated(&[frame(3), frame(5)].concat(), 1 << 20), Some(vec![7; 1 << 20]));
        assert_eq!(inflated(&frame(8), (1 << 20) - 1), None);
        assert_eq!(inflated(&frame(100_000), 1000), None);
    }
}
