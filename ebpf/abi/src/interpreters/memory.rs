//! Reads a target's structures, each in one go.

use bytemuck::{Pod, Zeroable};

use super::WalkEnd;

/// The smallest that a page can be.
pub(super) const PAGE_BYTES: u64 = 4096;

pub trait TargetMemory {
    /// Fails unless all of the bytes can be read. In the kernel, only pages that the process has touched can be.
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn word(&self, address: u64) -> Result<u64, WalkEnd> {
        let mut word = 0;
        self.read(address, bytemuck::bytes_of_mut(&mut word)).ok_or(WalkEnd::Unreadable)?;
        Ok(word)
    }

    #[inline(always)]
    fn field(&self, structure: u64, offset: impl Into<u64>) -> Result<u64, WalkEnd> {
        self.word(structure.wrapping_add(offset.into()))
    }
}

/// A buffer for the first 256 bytes of a structure. Offsets are `u8`, so the verifier can see that they are in bounds.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Fields([u64; 32]);

impl Fields {
    /// Reads exactly `len` bytes, since one more could lie in an unmapped page.
    #[inline(always)]
    pub fn load(&mut self, memory: &impl TargetMemory, address: u64, len: u8) -> Result<(), WalkEnd> {
        memory.read(address, &mut bytemuck::bytes_of_mut(self)[..len.into()]).ok_or(WalkEnd::Unreadable)
    }

    /// Reads only the bytes from `start` up to `end`, each to its usual place. That touches fewer cache lines.
    #[inline(always)]
    pub fn load_part(&mut self, memory: &impl TargetMemory, address: u64, start: u8, end: u8) -> Result<(), WalkEnd> {
        // Without `black_box`, the compiler drops the bound that the verifier needs.
        let (start, len) = (usize::from(start), usize::from(core::hint::black_box(end.wrapping_sub(start))));
        let part = bytemuck::bytes_of_mut(self).get_mut(start..start + len);
        part.and_then(|part| memory.read(address.wrapping_add(start as u64), part)).ok_or(WalkEnd::Unreadable)
    }

    /// Up to the first `8 * WORDS` bytes of a text, padded with zeros.
    #[inline(always)]
    pub(super) fn load_text<const WORDS: usize>(
        &mut self,
        memory: &impl TargetMemory,
        address: u64,
        len: u64,
    ) -> Result<(), WalkEnd> {
        // The zero is hidden from the compiler, which would otherwise make the fill a loop over bytes.
        let zero = core::hint::black_box(0);
        self.0[..WORDS].fill(zero);
        // Without `black_box`, the compiler drops the cast to `u8`, and with it the bound that the verifier needs.
        self.load(memory, address, core::hint::black_box(len.min(8 * WORDS as u64)) as u8)
    }

    #[inline(always)]
    pub fn word(&self, offset: u8) -> u64 {
        self.0[usize::from(offset / 8)]
    }

    #[inline(always)]
    pub fn int(&self, offset: u8) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }

    #[inline(always)]
    pub fn byte(&self, offset: u8) -> u8 {
        self.int(offset) as u8
    }
}

/// A cached part of an interpreter's stack, which is walked towards lower addresses. A read costs far more than its
/// bytes, so one read fetches several frames.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct StackWindow {
    start: u64,
    end: u64,
    words: [u64; StackWindow::WORDS],
}

impl StackWindow {
    const WORDS: usize = 256;

    #[inline(always)]
    pub fn clear(&mut self) {
        self.end = 0;
    }

    /// Makes sure that the window holds the frame. With `looks_ahead`, it also fetches what lies below in the same
    /// page.
    #[inline(always)]
    pub fn cover(&mut self, memory: &impl TargetMemory, frame: u64, len: u8, looks_ahead: bool) -> Result<(), WalkEnd> {
        const MOST: u64 = 8 * StackWindow::WORDS as u64 - 8;
        let end = frame.wrapping_add(len.into());
        if self.start <= frame && end <= self.end {
            return Ok(());
        }
        let below = if looks_ahead { (frame % PAGE_BYTES).min(MOST - u64::from(len)) & !7 } else { 0 };
        (self.start, self.end) = (frame - below, end);
        let bytes = (core::hint::black_box(below + u64::from(len)) & MOST) as usize;
        memory.read(self.start, &mut bytemuck::bytes_of_mut(&mut self.words)[..bytes]).ok_or(WalkEnd::Unreadable)
    }

    /// The word that holds a field of `frame`, which [`Self::cover`] must have fetched.
    #[inline(always)]
    pub fn word(&self, frame: u64, offset: u8) -> u64 {
        self.words[(frame.wrapping_sub(self.start).wrapping_add(offset.into()) / 8) as usize % Self::WORDS]
    }

    /// A field that may be smaller than a word, in the low bytes.
    #[inline(always)]
    pub fn int(&self, frame: u64, offset: u8) -> u32 {
        (self.word(frame, offset) >> (offset % 8 * 8)) as u32
    }
}
