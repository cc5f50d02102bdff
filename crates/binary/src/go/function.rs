//! One function in Go's table: its frame sizes, lines and inlined calls.

use std::borrow::Cow;
use std::ops::Range;

use super::layout::FunctionData;
use super::{GoTable, u32_at};
use crate::elf::image::string_at;
use crate::names::source_frame::SourceFrame;

// Offsets in the runtime's `_func`. It ends with four single bytes, and two arrays of offsets follow.
const NAME: usize = 4;
const SP_DELTAS: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const PC_TABLE_COUNT: usize = 28;
const UNIT: usize = 32;
const START_LINE: usize = 36;

const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE_DATA: usize = 3;

const MAX_INLINE_DEPTH: usize = 64;
const STRETCHES_CHECKED: usize = 16;
/// The most entries that are read from one of a function's tables.
const MAX_STEPS: usize = 1 << 18;

pub struct GoFunction<'table> {
    table: &'table GoTable,
    range: Range<u64>,
    record: &'table [u8],
    flags: u8,
    data_count: u8,
    arrays: &'table [u8],
}

impl<'table> GoFunction<'table> {
    pub(super) fn new(table: &'table GoTable, index: usize) -> Option<Self> {
        let range = Some(table.entry(index)?..table.entry(index + 1)?).filter(|range| range.start <= range.end)?;
        let functions = table.image.bytes().get(table.functions..)?;
        let record = functions.get(u32_at(functions, 8 * index + 4)? as usize..)?;
        let (record, arrays) = record.split_at_checked(if table.has_start_lines { 44 } else { 40 })?;
        let [_id, flags, _, data_count] = *record.last_chunk()?;
        Some(Self { table, range, record, flags, data_count, arrays })
    }

    /// Up to the next function, padding included.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub fn name(&self) -> Cow<'table, str> {
        self.string(self.table.names, self.field(NAME))
    }

    /// Quicker than comparing [`Self::name`], which must find the name's end.
    pub(crate) fn is_one_of(&self, names: &[&str]) -> bool {
        let rest = self.table.image.bytes().get(self.table.names + self.field(NAME) as usize..).unwrap_or_default();
        names.iter().any(|name| matches!(rest.strip_prefix(name.as_bytes()), Some([0, ..])))
    }

    pub(crate) fn code(&self) -> Option<&'table [u8]> {
        self.table.image.bytes_at(self.range.start)?.get(..(self.range.end - self.range.start) as usize)
    }

    /// Whether a stack ends here.
    pub fn is_top_frame(&self) -> bool {
        self.flags & TOP_FRAME != 0
    }

    /// Whether it sets the stack pointer to a value that `sp_deltas` does not tell.
    pub fn writes_sp(&self) -> bool {
        self.flags & WRITES_SP != 0
    }

    /// How far the stack pointer is below its value at the function's start. Empty for C code that Go's linker placed.
    pub fn sp_deltas(&self) -> impl Iterator<Item = (Range<u64>, i32)> + use<'table> {
        self.values(self.field(SP_DELTAS))
    }

    /// The innermost inlined function first. Empty in the padding after the function.
    pub(crate) fn frames(&self, mut address: u64) -> Vec<SourceFrame<'table>> {
        if self.field(LINES) != 0 && self.value_at(self.field(LINES), address).is_none() {
            return Vec::new();
        }
        let mut frames = Vec::new();
        while let Some(index) = self.inline_index(address) {
            let call = match self.table.function_data {
                FunctionData::At(data) if frames.len() < MAX_INLINE_DEPTH => self.inlined_call(data, index),
                _ => None,
            };
            let Some((name, start_line, call)) = call else {
                // The inlined call cannot be read. The file and line would be the callee's, so they are left out.
                return vec![SourceFrame { name: self.name(), ..SourceFrame::default() }];
            };
            frames.push(self.frame(name, start_line, address));
            address = call;
        }
        let start_line = if self.table.has_start_lines { self.field(START_LINE) } else { 0 };
        frames.push(self.frame(self.name(), start_line, address));
        frames
    }

    fn frame(&self, name: Cow<'table, str>, start_line: u32, address: u64) -> SourceFrame<'table> {
        let file = self.value_at(self.field(FILES), address).and_then(|index| {
            u32_at(self.table.image.bytes(), self.table.unit_files + 4 * (self.field(UNIT) as usize + index as usize))
        });
        let file = file.map(|offset| self.string(self.table.file_names, offset)).unwrap_or_default();
        let line = self.value_at(self.field(LINES), address).unwrap_or(0);
        SourceFrame { name, file, line, start_line, ..SourceFrame::default() }
    }

    fn inline_index(&self, address: u64) -> Option<u32> {
        self.value_at(self.inline_index_table()?, address)
    }

    fn inline_index_table(&self) -> Option<u32> {
        u32_at(self.arrays, 4 * INLINE_INDEX_TABLE).filter(|_| self.field(PC_TABLE_COUNT) as usize > INLINE_INDEX_TABLE)
    }

    /// The indexes in its inline tree of its first few stretches of inlined code.
    fn first_inline_indexes(&self) -> impl Iterator<Item = u32> {
        let values = self.values(self.inline_index_table().unwrap_or(0)).take(STRETCHES_CHECKED);
        values.filter_map(|(_, index)| index.try_into().ok())
    }

    pub(super) fn has_inlined_calls(&self) -> bool {
        self.first_inline_indexes().next().is_some()
    }

    /// Whether its inlined calls make sense if the functions' data is at this address. A call's record comes after
    /// that of its caller.
    pub(super) fn inlined_calls_fit(&self, function_data: u64) -> bool {
        self.first_inline_indexes().all(|index| {
            let call = self.inlined_call(function_data, index);
            call.is_some_and(|(.., call)| self.inline_index(call).is_none_or(|caller| caller < index))
        })
    }

    /// The callee's name and first line, and an address that has the position of the call.
    fn inlined_call(&self, function_data: u64, index: u32) -> Option<(Cow<'table, str>, u32, u64)> {
        let tree = u32_at(self.arrays, 4 * (self.field(PC_TABLE_COUNT) as usize + INLINE_TREE_DATA))
            .filter(|offset| usize::from(self.data_count) > INLINE_TREE_DATA && *offset != u32::MAX)?;
        let tree = self.table.image.bytes_at(function_data.checked_add(tree.into())?)?;
        let (size, name_field) = if self.table.has_start_lines { (16, 4) } else { (20, 12) };
        let record = tree.get(size * index as usize..)?.get(name_field..size)?;
        let (name, call) = (u32_at(record, 0)?, self.range.start.checked_add(u32_at(record, 4)?.into())?);
        // Checks that this really is such a record: the name must start a string, and the call must lie in this
        // function.
        let before_name = self.table.image.bytes().get(self.table.names + (name as usize).checked_sub(1)?);
        (before_name == Some(&0) && self.range.contains(&call))
            .then(|| (self.string(self.table.names, name), u32_at(record, 8).unwrap_or(0), call))
    }

    fn field(&self, offset: usize) -> u32 {
        u32_at(self.record, offset).unwrap_or(0)
    }

    fn string(&self, part: usize, offset: u32) -> Cow<'table, str> {
        String::from_utf8_lossy(string_at(self.table.image.bytes(), part + offset as usize))
    }

    /// `None` also for a negative value, which stands for none.
    fn value_at(&self, table: u32, address: u64) -> Option<u32> {
        self.values(table).find(|(range, _)| range.contains(&address))?.1.try_into().ok()
    }

    /// Decodes pairs of a zigzag change in value and the length of code that has the new value.
    fn values(&self, table: u32) -> impl Iterator<Item = (Range<u64>, i32)> + use<'table> {
        let bytes = self.table.image.bytes().get(self.table.pc_values + table as usize..);
        let mut input = gimli::EndianSlice::new(bytes.filter(|_| table != 0).unwrap_or_default(), gimli::LittleEndian);
        let Range { start: entry, end } = self.range;
        let (mut address, mut value, unit) = (entry, -1i32, self.table.instruction_bytes.into());
        let steps = std::iter::from_fn(move || {
            let change =
                gimli::leb128::read::unsigned(&mut input).ok().filter(|change| *change != 0 || address == entry)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let start = address;
            address = start.checked_add(gimli::leb128::read::unsigned(&mut input).ok()?.checked_mul(unit)?)?.min(end);
            (start < address).then_some((start..address, value))
        });
        steps.fuse().take(MAX_STEPS)
    }
}
