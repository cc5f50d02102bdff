//! Makes the unwind rows for one chunk of a binary's code, from the best source for each byte.

mod canvas;
mod cfi;
mod derived;
mod function_index;
mod go;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::tables::{CHUNK_BYTES, Row};

pub use self::canvas::Canvas;
use self::canvas::RuleRun;
pub(crate) use self::cfi::Cfi;
use self::derived::Deriver;
use crate::{Architecture, Image, Symbols};

/// No program is loaded higher. Sources can thus add lengths to a canvas's addresses without overflow.
const MAX_LINK_ADDRESS: u64 = 1 << 63;

type CfiBytes<'data> = gimli::EndianSlice<'data, gimli::LittleEndian>;

pub struct UnwindInfo {
    /// `None` for code that we cannot unwind.
    architecture: Option<&'static dyn Architecture>,
    /// The most trusted last.
    sources: Vec<Cfi>,
    deriver: Option<Deriver>,
}

impl UnwindInfo {
    pub fn new(image: &Arc<Image>, symbols: &Symbols) -> Self {
        let architecture = image.architecture().filter(|architecture| architecture.can_unwind(image));
        let deriver = architecture.map(|architecture| Deriver::new(architecture, image));
        if architecture.is_none() {
            return Self { architecture, sources: Vec::new(), deriver };
        }
        // Go's own table says more than its `.debug_frame`, and needs no decompressing.
        let debug_frame = || Cfi::debug_frame(image).or_else(|| Cfi::debug_frame(&symbols.debug_image()?));
        let debug_frame = symbols.go_table().is_none().then(debug_frame).flatten();
        Self { architecture, sources: debug_frame.into_iter().chain(Cfi::eh_frame(image)).collect(), deriver }
    }

    pub fn memory_use(&self) -> usize {
        self.sources.iter().map(Cfi::memory_use).chain(self.deriver.iter().map(Deriver::memory_use)).sum()
    }

    /// Never empty: the first row is at the chunk's first byte.
    pub fn rows(&self, image: &Image, symbols: &Symbols, first_offset: u64) -> Vec<Row> {
        let mut rows = vec![Row::new(first_offset, Rule::Missing.pack())];
        let mut add = |row: Row| {
            rows.pop_if(|last| last.offset() == row.offset());
            if rows.last().is_none_or(|last| last.offset() < row.offset() && last.rule() != row.rule()) {
                rows.push(row);
            }
        };
        let mut canvases = self.paint(image, symbols, first_offset..first_offset.saturating_add(CHUNK_BYTES));
        canvases.sort_by_key(|(offset, _)| *offset);
        for (offset, canvas) in canvases {
            let addresses = canvas.addresses.clone();
            let end = RuleRun { start: addresses.end, rule: Rule::Missing.pack() };
            let runs = canvas.into_runs().chain([end]).map(|run| (offset + (run.start - addresses.start), run.rule));
            let in_chunk = runs.filter(|(offset, _)| offset - first_offset < CHUNK_BYTES);
            in_chunk.for_each(|(offset, rule)| add(Row::new(offset, rule)));
        }
        rows
    }

    /// What the rows would say of one byte, at a small part of their cost.
    pub fn rule(&self, image: &Image, symbols: &Symbols, offset: u64) -> PackedRule {
        let canvas = self.paint(image, symbols, offset..offset.saturating_add(1)).pop();
        canvas.and_then(|(_, canvas)| canvas.into_runs().next()).map_or(Rule::Missing.pack(), |run| run.rule)
    }

    /// A canvas for each segment's part of these file offsets, with the offset of its start.
    fn paint(&self, image: &Image, symbols: &Symbols, offsets: Range<u64>) -> Vec<(u64, Canvas)> {
        let Some((architecture, deriver)) = self.architecture.zip(self.deriver.as_ref()) else { return Vec::new() };
        let segments = image.link_ranges(offsets.start..offsets.end.min(image.bytes().len() as u64));
        let paint = |(offset, addresses)| {
            let mut canvas = Canvas::blank(addresses);
            for source in &self.sources {
                let doubts = source.paint(architecture, &mut canvas);
                doubts.iter().for_each(|doubt| deriver.correct(image, symbols, doubt, &mut canvas));
            }
            if let Some(table) = symbols.go_table() {
                go::paint(architecture, table, &mut canvas);
            }
            architecture.paint_undescribed(image, symbols, &mut canvas);
            deriver.fill_gaps(image, symbols, &self.sources, &mut canvas);
            (offset, canvas)
        };
        segments.take(8).filter(|(_, addresses)| addresses.end <= MAX_LINK_ADDRESS).map(paint).collect()
    }
}
