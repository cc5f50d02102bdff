//! Stamps, which tell a sampled function from whatever takes its address once it is freed.

use super::{Fields, TargetMemory, WalkEnd};
use crate::GOLDEN_RATIO;

/// A stamp covers the last this many words of a name or a path, and its length.
const TEXT_WORDS: usize = 8;
const UNREAD_BITS: u64 = 0b111;
/// Set beside a stamp if native code called the frame. It is no part of the stamp.
pub(super) const ENTRY_BIT: u64 = 0b1000;

/// A hash of what a function's objects held at the moment of the sample, its name included. The agent takes a name
/// only if the objects still give the same stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp(pub(crate) u64);

#[derive(Default)]
pub struct Stamper {
    hash: u64,
    /// One bit for each of the function's texts that is left out.
    unread: u64,
}

impl Stamper {
    #[inline(always)]
    pub fn new() -> Self {
        Self::default()
    }

    /// For checking `stamp`: it leaves out the same texts that the kernel could not read.
    pub fn repeating(stamp: Stamp) -> Self {
        Self { hash: 0, unread: stamp.0 & UNREAD_BITS }
    }

    /// Two rounds, since after one a change in the word's top byte could be undone by a byte of the next word.
    #[inline(always)]
    pub(crate) fn add(&mut self, word: u64) {
        self.add_address(word);
        self.add_address(0);
    }

    /// One round of mixing, which is enough for words such as addresses that never differ in their top bytes alone.
    #[inline(always)]
    pub(super) fn add_address(&mut self, word: u64) {
        // A product's high bytes are its best, so they go to the low end. BPF has no instruction that rotates.
        self.hash = (self.hash.swap_bytes() ^ word).wrapping_mul(GOLDEN_RATIO);
    }

    /// Adds the digest of the text at `address`. `place` says which of the function's texts it is: 0, 1 or 2.
    ///
    /// The kernel cannot read a page that the process has never touched, as in a mapped file or shared memory. Such a
    /// text has not been written over either, so its address is added instead.
    #[inline(always)]
    pub(super) fn add_text(&mut self, place: u32, address: u64, digest: impl FnOnce() -> Result<u64, WalkEnd>) {
        let digest = if self.unread >> place & 1 == 0 { digest().ok() } else { None };
        self.unread |= u64::from(digest.is_none()) << place;
        self.add_address(digest.unwrap_or(address));
    }

    #[inline(always)]
    pub(crate) fn finish(self) -> Stamp {
        Stamp(self.hash & !(UNREAD_BITS | ENTRY_BIT) | self.unread)
    }
}

#[inline(always)]
pub(super) fn digest(fields: &mut Fields, memory: &impl TargetMemory, text: u64, len: u64) -> Result<u64, WalkEnd> {
    let skipped = len.saturating_sub(8 * TEXT_WORDS as u64);
    fields.load_text::<TEXT_WORDS>(memory, text.wrapping_add(skipped), len)?;
    let mut stamper = Stamper { hash: len, unread: 0 };
    (0..TEXT_WORDS as u8).for_each(|index| stamper.add(fields.word(8 * index)));
    Ok(stamper.hash)
}

/// A digest of a text of under 32 bytes that is in `fields` already. `start` is a multiple of 8.
#[inline(always)]
pub(super) fn short_digest(fields: &Fields, start: u8, len: u64) -> u64 {
    let (mut stamper, whole_words) = (Stamper { hash: len, unread: 0 }, len as u8 / 8);
    for index in 0..whole_words % 4 {
        stamper.add(fields.word(start.wrapping_add(8 * index)));
    }
    stamper.add(fields.word(start.wrapping_add(8 * whole_words)) & !(u64::MAX << (len % 8 * 8)));
    stamper.hash
}

/// The same for a text of any length. It has no branch, which keeps it cheap for the verifier.
#[inline(always)]
pub(super) fn long_digest(fields: &Fields, start: u8, len: u64) -> u64 {
    let (mut stamper, whole_words) = (Stamper { hash: len, unread: 0 }, len / 8);
    let word = |index: u64| fields.word(start.wrapping_add((8 * index) as u8));
    stamper.add(word(whole_words) & !(u64::MAX << (len % 8 * 8)));
    for index in (1..=TEXT_WORDS as u64).map(|back| whole_words.wrapping_sub(back)) {
        let is_before_text = core::hint::black_box(index as i64 >> 63);
        stamper.add(word(index & !is_before_text as u64) & !is_before_text as u64);
    }
    stamper.hash
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_long_digest_covers_the_end_of_its_text_and_nothing_around_it() {
        const START: usize = 48;
        for len in 0..160_usize {
            let changing = |at: Option<usize>| {
                let mut fields = Fields::zeroed();
                at.into_iter().for_each(|at| bytemuck::bytes_of_mut(&mut fields)[at] = 1);
                long_digest(&fields, START as u8, len as u64)
            };
            let covered = Vec::from_iter((0..256).filter(|at| changing(Some(*at)) != changing(None)));
            assert_eq!(covered, Vec::from_iter(START + (len / 8).saturating_sub(TEXT_WORDS) * 8..START + len));
        }
    }

    /// Generated functions are often numbered, so that their names differ in a few letters only.
    #[test]
    fn names_that_differ_in_two_letters_have_different_digests() {
        const LEN: usize = 16;
        for (first, second) in (0..LEN).flat_map(|second| (0..second).map(move |first| (first, second))) {
            let mut digests = [[0; 128]; 128];
            for (one, other) in (0..128).flat_map(|one| (0..128).map(move |other| (one, other))) {
                let mut fields = Fields::zeroed();
                let name = bytemuck::bytes_of_mut(&mut fields);
                (name[first], name[second]) = (one as u8, other as u8);
                digests[one][other] = short_digest(&fields, 0, LEN as u64);
            }
            let digests = digests.as_flattened_mut();
            digests.sort_unstable();
            assert!(digests.windows(2).all(|pair| pair[0] != pair[1]), "at {first} and {second}");
        }
    }
}
