//! Reads a code object.

use bytemuck::Zeroable;
use hotspur_abi::interpreters::python::{PathDigests, PythonPlan, stamp};
use hotspur_abi::interpreters::{Fields, InterpretedFrame, Stamper};
use hotspur_profile::Function;

use super::layouts::PythonLayout;
use crate::interpreter::source::{LineTable, SourceCode};
use crate::interpreter::target::{MAX_TEXT, TargetReader};

pub struct CodeReader<'a> {
    pub layout: PythonLayout,
    pub plan: PythonPlan,
    pub target: &'a TargetReader<'a>,
}

impl CodeReader<'_> {
    pub fn read(&self, frame: &InterpretedFrame, decode: fn(&[u8], i64) -> LineTable) -> Option<SourceCode> {
        let (Self { layout, plan, target }, code) = (self, frame.objects[0].address());
        let is_same = || {
            stamp(
                plan,
                code,
                Stamper::repeating(frame.stamp),
                (&mut Fields::zeroed(), &mut PathDigests::zeroed()),
                *target,
            ) == Ok(frame.stamp)
        };
        is_same().then_some(())?;

        let (name, file) = (target.word_at(code, layout.code_name)?, target.word_at(code, layout.code_file)?);
        let start_line = target.int_at(code, layout.code_first_line)?;
        // 3.13 puts a frame of this kind between a class's caller and its `__init__`.
        let is_internal = start_line == 0 && name == file;
        let function = Function { file: self.text(file)?, start_line, ..Function::named(self.text(name)?) };
        let table = target.word_at(code, layout.code_lines)?;
        let table =
            target.bytes(table.wrapping_add(layout.bytes_data.into()), target.word_at(table, layout.bytes_len)?);
        let lines = decode(&table.unwrap_or_default(), start_line.into());

        // A freed code object keeps its pointers while what they point to is reused, so check that it is alive too.
        (self.is_alive(code)? && is_same()).then_some(SourceCode::of((!is_internal).then_some(function), lines))
    }

    fn is_alive(&self, object: u64) -> Option<bool> {
        let Self { layout, target, .. } = self;
        if layout.object_local_references != 0 {
            const STATE_BITS: u32 = 2;
            let shared = target.word_at(object, layout.object_shared_references)? >> STATE_BITS;
            return Some(shared != 0 || target.int_at(object, layout.object_local_references)? != 0);
        }
        // Freeing an object writes a pointer over its reference count. A live count has 32 bits, and perhaps flags
        // above bit 48.
        let count = target.word_at(object, 0)?;
        Some(count as u32 != 0 && (count >> 32) as u16 == 0)
    }

    /// Each character of a string takes as many bytes as its widest.
    fn text(&self, string: u64) -> Option<String> {
        let Self { layout, target, .. } = self;
        let state = target.int_at(string, layout.text_state).filter(|state| state & layout.text_compact_bit != 0)?;
        let width = (state & layout.text_width_bits).checked_shr(layout.text_width_bits.trailing_zeros());
        let width = width.filter(|width| [1, 2, 4].contains(width))?;
        let start = if state & layout.text_ascii_bit != 0 { layout.ascii_data } else { layout.wide_data };
        let len = target.word_at(string, layout.text_len)?.min(MAX_TEXT);
        let bytes = target.bytes(string.wrapping_add(start.into()), len * u64::from(width))?;
        let code_point = |bytes: &[u8]| bytes.iter().rfold(0, |higher, byte| higher << 8 | u32::from(*byte));
        let character = |bytes| char::from_u32(code_point(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width as usize).map(character).collect())
    }
}
