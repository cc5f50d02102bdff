//! Go's own table of functions, `.gopclntab`, which survives stripping. Go 1.18 and later, on 64-bit machines.
//!
//! The table is sorted and is read in place, so it costs no memory of ours.

mod function;
mod layout;
mod locate;

use std::ops::Range;
use std::sync::Arc;

pub use self::function::GoFunction;
use self::layout::FunctionData;
use crate::elf::image::Image;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

pub struct GoTable {
    image: Arc<Image>,
    /// Go 1.20 added each function's first line, and shortened the records of inlined calls.
    has_start_lines: bool,
    /// The tables count code in units of this many bytes.
    instruction_bytes: u8,
    count: usize,
    text_start: u64,
    function_data: FunctionData,
    // File offsets of the parts.
    names: usize,
    unit_files: usize,
    file_names: usize,
    pc_values: usize,
    functions: usize,
}

impl GoTable {
    pub fn new(image: &Arc<Image>) -> Option<Self> {
        locate::headers(image).find_map(|(offset, address)| Self::at(image, offset, address))
    }

    fn at(image: &Arc<Image>, offset: usize, address: u64) -> Option<Self> {
        let header = image.bytes().get(offset..)?;
        let word = |index: usize| Some(u64::from_le_bytes(*header.get(8 * index..)?.first_chunk()?));
        let part = |index| usize::try_from(word(index)?).ok().filter(|at| *at < header.len()).map(|at| offset + at);
        let has_start_lines = u32_at(header, 0)? == MAGIC_1_20;
        let (names, functions) = (part(4)?, part(8)?);
        let count = usize::try_from(word(1)?).ok().filter(|count| *count < (image.bytes().len() - functions) / 8)?;
        let module = locate::module(image, address, address.checked_add(word(4)?)?);
        // The header lacks the start of the code in a position-independent file, and in any since Go 1.26.
        let text_start = module.as_ref().map(|module| module.text_start).or(word(3).filter(|start| *start != 0))?;
        let table = Self {
            image: image.clone(),
            has_start_lines,
            instruction_bytes: *header.get(6)?,
            count,
            text_start,
            function_data: FunctionData::Unknown,
            names,
            unit_files: part(5)?,
            file_names: part(6)?,
            pc_values: part(7)?,
            functions,
        };
        let candidates = module.as_ref().map_or(&[][..], |module| &module.words[layout::CANDIDATES]);
        Some(Self { function_data: layout::function_data(&table, candidates), ..table })
    }

    /// Whether it has inlined calls that cannot be read, as after a change to the runtime's record of the module.
    pub fn hides_inlined_calls(&self) -> bool {
        self.function_data == FunctionData::Unknown
    }

    /// The functions that overlap a range of link-time addresses, in order.
    pub fn functions_in(&self, range: Range<u64>) -> impl Iterator<Item = GoFunction<'_>> {
        let (mut first, mut end) = (0, self.count);
        while first < end {
            let middle = first + (end - first) / 2;
            if self.entry(middle + 1).is_some_and(|next| next <= range.start) {
                first = middle + 1;
            } else {
                end = middle;
            }
        }
        let functions = (first..self.count).map_while(|index| GoFunction::new(self, index));
        functions.take_while(move |function| function.range().start < range.end)
    }

    /// Where a function starts. The table has one more entry, for the end of the last.
    fn entry(&self, index: usize) -> Option<u64> {
        self.text_start.checked_add(u32_at(self.image.bytes(), self.functions + 8 * index)?.into())
    }
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
