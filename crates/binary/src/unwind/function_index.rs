//! Finds the entries of call frame information for a range of code.

use std::ops::Range;
use std::sync::Arc;

use gimli::{BaseAddresses, CieOrFde, UnwindSection};
use hotspur_abi::tables::CHUNK_BYTES;
use hotspur_memory::MemoryBudget;

use super::CfiBytes;
use super::cfi::short_cie;
use crate::Image;

/// In an index that we build. Functions past this many, or past an eighth of the heap, have no rules.
const MAX_FUNCTIONS: usize = 2 << 20;
/// Version 1, then the encodings that all linkers use: a relative pointer, a count, and pairs of 32-bit distances.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: u64 = 12;

/// Sorted by address.
pub enum FunctionIndex {
    /// The table in `.eh_frame_hdr`, which costs neither time nor memory.
    FromLinker { image: Arc<Image>, header: u64, len: usize, eh_frame: u64 },
    /// Each function's start, and the offset of its entry.
    Built(Box<[(u64, usize)]>),
}

impl FunctionIndex {
    /// `eh_frame` is the section's address. After BOLT, the table may be that of another section.
    pub fn from_linker(image: &Arc<Image>, eh_frame: u64) -> Option<Self> {
        let header = image.headers().eh_frame_header?;
        let &[USUAL_HEADER, pointer, len] = image.bytes_at(header)?.as_chunks().0.first_chunk()? else { return None };
        let section = header.checked_add(4)?.checked_add_signed(i32::from_le_bytes(pointer).into())?;
        let len = u32::from_le_bytes(len) as usize;
        let index = Self::FromLinker { image: image.clone(), header, len, eh_frame };
        (section == eh_frame && index.get(len.checked_sub(1)?).is_some()).then_some(index)
    }

    /// Reads up to the first damaged entry.
    pub fn build<'data, S: UnwindSection<CfiBytes<'data>>>(
        section: &S,
        bytes: &[u8],
        bases: &BaseAddresses,
        budget: &MemoryBudget,
    ) -> Self {
        let most = MAX_FUNCTIONS.min(budget.heap_limit() / 8 / size_of::<(u64, usize)>());
        let (mut entries, mut functions) = (section.entries(bases), Vec::new());
        while let Ok(Some(entry)) = entries.next()
            && functions.len() < most
        {
            // The linker leaves entries of discarded functions at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(short_cie(bytes))
                && let (start @ 1.., 1..) = (entry.initial_address(), entry.len())
            {
                functions.push((start, entry.offset()));
            }
        }
        functions.sort_unstable();
        functions.dedup_by_key(|(start, _)| *start);
        Self::Built(functions.into())
    }

    fn len(&self) -> usize {
        match self {
            Self::FromLinker { len, .. } => *len,
            Self::Built(functions) => functions.len(),
        }
    }

    fn get(&self, index: usize) -> Option<(u64, usize)> {
        match self {
            Self::FromLinker { image, header, len, eh_frame } => {
                let table = image.bytes_at(header.checked_add(HEADER_BYTES)?)?.as_chunks().0.as_chunks().0;
                let pair: &[_; 2] = table.get(index).filter(|_| index < *len)?;
                let [start, entry] =
                    pair.map(|distance| header.wrapping_add_signed(i32::from_le_bytes(distance).into()));
                Some((start, entry.wrapping_sub(*eh_frame) as usize))
            }
            Self::Built(functions) => functions.get(index).copied(),
        }
    }

    /// The functions that may overlap `code`: the offset of each one's entry, and the code from its start to the next one's.
    pub fn reaching_into(&self, code: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let mut candidates = 0..self.len();
        while candidates.len() > 1 {
            let middle = candidates.start.midpoint(candidates.end);
            let is_at_or_before = self.get(middle).is_some_and(|(start, _)| start <= code.start);
            candidates = if is_at_or_before { middle..candidates.end } else { candidates.start..middle };
        }
        // A damaged table could list any number.
        (candidates.start..).take(CHUNK_BYTES as usize + 1).map_while(move |index| {
            let (start, offset) = self.get(index).filter(|(start, _)| *start < code.end)?;
            Some((offset, start..self.get(index + 1).map_or(u64::MAX, |(next, _)| next)))
        })
    }

    pub fn memory_use(&self) -> usize {
        if let Self::Built(functions) = self { size_of_val(&**functions) } else { 0 }
    }
}
