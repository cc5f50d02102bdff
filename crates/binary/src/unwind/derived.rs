//! Finds the code whose rules must be read from its instructions.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use hotspur_abi::arch::PackedRule;

use super::canvas::MAX_GAP_BYTES;
use super::cfi::Doubt;
use super::{Canvas, Cfi};
use crate::arch::DerivedRules;
use crate::{Architecture, Image, Symbols};

/// Go aligns its functions to this.
const GO_PADDING_BYTES: u64 = 64;
const MAX_KNOWN_RUNS: usize = 1 << 16;
/// The memory of one cached run of rules, with its share of the piece's overhead.
const BYTES_PER_RUN: usize = 40;

pub struct Deriver {
    architecture: &'static dyn Architecture,
    code: Vec<Range<u64>>,
    known: RefCell<KnownPieces>,
}

/// A cache of derived rules. Until its chunk is built, a function is asked about again for each address that is sampled
/// in it.
#[derive(Default)]
struct KnownPieces {
    by_start: BTreeMap<u64, DerivedRules>,
    runs: usize,
}

impl Deriver {
    pub fn new(architecture: &'static dyn Architecture, image: &Image) -> Self {
        Self { architecture, code: image.code_ranges(), known: RefCell::default() }
    }

    pub fn memory_use(&self) -> usize {
        self.known.borrow().runs * BYTES_PER_RUN
    }

    /// Fills in what `sources` have left undescribed.
    pub fn fill_gaps(&self, image: &Image, symbols: &Symbols, sources: &[Cfi], canvas: &mut Canvas) {
        // Only a damaged file has sections that overlap, and it could have the same code read over and over.
        let mut address = canvas.addresses.start;
        for code in &self.code {
            while code.end > address
                && code.start < canvas.addresses.end
                && let Some(gap) = canvas.gap_from(address.max(code.start)).filter(|gap| gap.start < code.end)
            {
                let is_enclosed = gap.start > canvas.addresses.start && gap.end < canvas.addresses.end;
                let is_padding = |code: &Range<u64>| {
                    code.end - code.start < MAX_GAP_BYTES as u64 && self.architecture.is_padding(image, code.clone())
                };
                address = gap.end.min(code.end);
                if (is_enclosed && is_padding(&gap)) || is_in_go(symbols, gap.start) {
                    continue;
                }
                let stretch =
                    sources.iter().map(|source| source.gap_around(gap.start)).fold(code.clone(), intersection);
                if stretch.contains(&gap.start) && is_padding(&stretch) {
                    // The gap goes on if the next function's unwind information cannot be read.
                    address = address.min(stretch.end);
                } else if stretch.contains(&gap.start) {
                    let (wanted, fill_in) = (canvas.addresses.clone(), |code, rule| canvas.fill_in(code, rule));
                    address = self.paint_piece((image, symbols), gap.start, &stretch, &wanted, fill_in);
                }
            }
        }
    }

    /// Replaces doubtful rules where the instructions prove any.
    pub fn correct(&self, image: &Image, symbols: &Symbols, doubt: &Doubt, canvas: &mut Canvas) {
        let is_code = self.code.iter().any(|code| code.start <= doubt.function.start && doubt.function.end <= code.end);
        if !is_code || (doubt.is_bare && !self.architecture.moves_stack(image, doubt.function.clone())) {
            return;
        }
        if doubt.is_bare {
            canvas.paint(doubt.code.clone(), self.architecture.processor().perhaps_frameless());
        }
        let mut replace = |code, rule: PackedRule| {
            if rule.is_derived() && (doubt.is_bare || !rule.loses_frame_pointer()) {
                canvas.paint(code, rule);
            }
        };
        let mut address = doubt.code.start;
        while address < doubt.code.end {
            address = self.paint_piece((image, symbols), address, &doubt.function, &doubt.code, &mut replace);
        }
    }

    /// Paints the wanted part of the piece with that address, and returns where the piece ends.
    fn paint_piece(
        &self,
        (image, symbols): (&Image, &Symbols),
        address: u64,
        stretch: &Range<u64>,
        wanted: &Range<u64>,
        mut paint: impl FnMut(Range<u64>, PackedRule),
    ) -> u64 {
        let KnownPieces { by_start, runs } = &mut *self.known.borrow_mut();
        let known = by_start.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end());
        let piece = known.map_or_else(
            || Cow::Owned(self.architecture.derive_rules(image, symbols, address, stretch)),
            Cow::Borrowed,
        );
        let later = &piece.0[piece.0.partition_point(|(code, _)| code.end <= wanted.start)..];
        later
            .iter()
            .take_while(|(code, _)| code.start < wanted.end)
            .for_each(|(code, rule)| paint(intersection(code.clone(), wanted.clone()), *rule));

        let end = piece.end();
        // A piece that was wanted whole is now in a chunk's rows. Only one that was wanted in part is worth caching.
        if let Cow::Owned(piece) = piece
            && (piece.start() < wanted.start || wanted.end < end)
        {
            if *runs + piece.0.len() > MAX_KNOWN_RUNS {
                (*by_start, *runs) = (BTreeMap::new(), 0);
            }
            *runs += piece.0.len();
            by_start.insert(piece.start(), piece);
        }
        end.max(address + 1)
    }
}

/// Go's own table has the last word on its functions.
fn is_in_go(symbols: &Symbols, address: u64) -> bool {
    let near = address.saturating_sub(GO_PADDING_BYTES)..address + 1;
    symbols.go_table().is_some_and(|table| table.functions_in(near).next().is_some())
}

fn intersection(one: Range<u64>, other: Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}
