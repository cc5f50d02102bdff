//! How the page divides its memory.

/// A profile that is being decoded takes up to about so many times the size of its file.
const DECODING_FACTOR: usize = 40;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The bytes of the timeline's index.
    pub index: usize,
    /// The bytes of one merged profile. There are two at a time: a range and its baseline.
    pub merged: usize,
    /// The size of the largest stored file that is read.
    pub file: u64,
    pub flame_nodes: usize,
    pub instructions: usize,
    /// The bytes of source files that one answer reads.
    pub source: u64,
}

impl Limits {
    /// The half that neither the index nor merged profiles take serves first for decoding, and then for the answer.
    pub fn within(bytes: usize) -> Self {
        Self {
            index: bytes / 8,
            merged: bytes / 6,
            file: (bytes / 2 / DECODING_FACTOR) as u64,
            flame_nodes: (bytes / 1024).min(200_000),
            instructions: (bytes / 4096).min(50_000),
            source: (bytes / 16) as u64,
        }
    }
}
