//! The place that a walk has reached, and the part of a step that all processors share.

use bytemuck::{Pod, Zeroable};

use super::rule::kind;
use super::{PackedRule, Processor, Register, Registers};
use crate::sample::{Frame, StackEnd};

/// With 5-level paging, user addresses have 56 bits.
const USER_ADDRESS_END: u64 = 1 << 56;
/// Below this, nothing is ever mapped.
const USER_ADDRESS_START: u64 = 4096;

/// Fetches a word of the stack.
pub(super) trait ReadStack: Fn(u64) -> Result<u64, StackEnd> {}
impl<Read: Fn(u64) -> Result<u64, StackEnd>> ReadStack for Read {}

/// One frame's registers, as far as unwinding needs them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cursor {
    /// As sampled. Call [`Self::restart`] after filling them in.
    pub sampled: Registers,
    frame: Frame,
    pub(super) sp: u64,
    /// `rbp`, or x29.
    pub(super) frame_pointer: Lazy,
    /// `rbx`, or the link register.
    pub(super) second: Lazy,
    /// One of [`Depth`].
    pub(super) depth: u64,
    /// On arm64, whether the last step followed a frame pointer. That does not tell where the frame ends.
    pub(super) is_sp_too_low: u64,
}

/// How much the sampled registers still say about a frame.
pub(super) struct Depth;

impl Depth {
    pub const LEAF: u64 = 0;
    pub const CALLER: u64 = 1;
    /// Past a signal handler or a runtime's frame.
    pub const UNRELATED: u64 = 3;
}

/// A register that may have been saved. Most frames save one and few need one, so it is read only on use.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Lazy {
    word: u64,
    state: u64,
}

impl Lazy {
    const VALUE: u64 = 0;
    const ADDRESS: u64 = 1;
    pub const LOST: Self = Self { word: 0, state: 2 };

    #[inline(always)]
    const fn known(word: u64) -> Self {
        Self { word, state: Self::VALUE }
    }

    #[inline(always)]
    pub const fn at(address: u64) -> Self {
        Self { word: address, state: Self::ADDRESS }
    }

    /// `None` unless it has been read.
    #[inline(always)]
    pub fn get(self) -> Option<u64> {
        (self.state == Self::VALUE).then_some(self.word)
    }

    #[inline(always)]
    pub fn value(&mut self, read: &impl ReadStack) -> Result<u64, StackEnd> {
        if self.state == Self::ADDRESS {
            *self = Self::known(read(self.word)?);
        }
        self.get().ok_or(StackEnd::UnsupportedRule)
    }
}

impl Cursor {
    pub fn new(sampled: Registers) -> Self {
        let mut cursor = Self { sampled, ..Self::zeroed() };
        cursor.restart();
        cursor
    }

    #[inline(always)]
    pub fn restart(&mut self) {
        let [frame_pointer, second] = self.tracked_registers();
        (self.frame, self.sp) = (Frame::interrupted(self.sampled.ip()), self.sampled.sp());
        self.frame_pointer = Lazy::known(self.sampled.get(frame_pointer));
        self.second = Lazy::known(self.sampled.get(second));
        (self.depth, self.is_sp_too_low) = (Depth::LEAF, 0);
    }

    #[inline(always)]
    fn tracked_registers(&self) -> [Register; 2] {
        match self.processor() {
            Processor::X86_64 => [Register::BP, Register::BX],
            Processor::Aarch64 => [Register::X29, Register::X30],
        }
    }

    #[inline(always)]
    pub fn processor(&self) -> Processor {
        self.sampled.processor()
    }

    #[inline(always)]
    pub fn frame(&self) -> Frame {
        self.frame
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> u64 {
        self.sp
    }

    #[inline(always)]
    pub fn frame_pointer(&mut self, read: &impl Fn(u64) -> Option<u64>) -> Result<u64, StackEnd> {
        self.frame_pointer.value(&|address| read(address).ok_or(StackEnd::Unreadable))
    }

    /// A register of this frame. Only the leaf has all of them.
    #[inline(always)]
    pub fn value_of(&mut self, register: Register, read: &impl Fn(u64) -> Option<u64>) -> Result<u64, StackEnd> {
        let read = &|address| read(address).ok_or(StackEnd::Unreadable);
        match self.processor() {
            Processor::X86_64 => self.register_x86_64(Depth::LEAF, register, read),
            Processor::Aarch64 => self.register_aarch64(register, read),
        }
    }

    /// Moves to a caller that a runtime's step has found, with its stack pointer and its frame pointer.
    #[inline(always)]
    pub fn return_to(&mut self, caller: u64, sp: u64, frame_pointer: u64) -> Result<(), StackEnd> {
        let caller = self.sampled.unsigned(caller);
        if !(USER_ADDRESS_START..USER_ADDRESS_END).contains(&caller) || sp < self.sp {
            return Err(StackEnd::BadFrame);
        }
        (self.frame, self.sp, self.depth) = (Frame::returning_to(caller), sp, Depth::UNRELATED);
        (self.frame_pointer, self.second, self.is_sp_too_low) = (Lazy::known(frame_pointer), Lazy::LOST, 0);
        Ok(())
    }

    /// Says that the stack pointer may be below this frame's own. On arm64, the next step then goes by x29.
    #[inline(always)]
    pub fn doubt_stack_pointer(&mut self) {
        self.is_sp_too_low = 1;
    }

    /// Whether this address of the stack lies in a frame that the walk has already stepped out of.
    #[inline(always)]
    pub fn has_passed(&self, address: u64) -> bool {
        address.wrapping_sub(self.sampled.sp()) < self.bytes_walked()
    }

    /// How far up the stack the walk has come; huge once it has moved to another stack.
    #[inline(always)]
    pub fn bytes_walked(&self) -> u64 {
        self.sp.wrapping_sub(self.sampled.sp())
    }

    /// Moves to the caller's frame, or says why there is none. `read` fetches a word of the stack.
    #[inline(always)]
    pub fn step(&mut self, rule: PackedRule, read: &impl Fn(u64) -> Option<u64>) -> Result<(), StackEnd> {
        let read = &|address| read(address).ok_or(StackEnd::Unreadable);
        let (caller, sp) = match (rule.kind(), self.processor()) {
            (kind::MISSING, _) => return Err(StackEnd::NoUnwindInfo),
            (kind::ROOT, _) => return Err(StackEnd::Root),
            (kind::PLANTED_ROOT, _) if self.frame.is_return() => return Err(StackEnd::PlantedRoot),
            (_, Processor::X86_64) => self.step_x86_64(rule, read)?,
            (_, Processor::Aarch64) => self.step_aarch64(rule, read)?,
        };
        if !(USER_ADDRESS_START..USER_ADDRESS_END).contains(&caller) {
            return Err(if caller == 0 { StackEnd::NullCaller } else { StackEnd::BadFrame });
        }
        (self.frame, self.depth) = match rule.kind() {
            kind::SIGNAL_RETURN => (Frame::interrupted(caller), Depth::UNRELATED),
            _ if rule.is_derived() => (Frame::returning_to(caller).unproven(), self.depth | Depth::CALLER),
            _ => (Frame::returning_to(caller), self.depth | Depth::CALLER),
        };
        self.sp = sp;
        Ok(())
    }

    /// This frame's callers, from `chain`: the return addresses that frame pointers led to from the sampled
    /// registers. `None` unless the stack shows which link is this frame's.
    pub fn callers_in<'chain>(
        &mut self,
        chain: &'chain [Frame],
        rule: PackedRule,
        read: &impl Fn(u64) -> Option<u64>,
    ) -> Option<&'chain [Frame]> {
        let read_or_end = &|address| read(address).ok_or(StackEnd::Unreadable);
        let own_link = self.frame_pointer(read).ok()?;
        let link_by_rule = match self.processor() {
            Processor::X86_64 => self.link_x86_64(rule, read_or_end),
            Processor::Aarch64 => self.record_aarch64(rule, read_or_end),
        };
        if link_by_rule != Some(own_link) {
            return None;
        }
        let (mut link, mut callers) = (self.sampled.get(self.tracked_registers()[0]), chain);
        while link != own_link {
            if self.sampled.unsigned(read(link.wrapping_add(8))?) != callers.split_off_first()?.address() {
                return None;
            }
            link = read(link)?;
        }
        Some(callers)
    }
}

#[cfg(test)]
pub(super) mod examples {
    use super::*;

    pub const SP: u64 = 0x7000_0000;

    /// The caller addresses found by applying `rules` to a stack that starts at [`SP`], and the end.
    pub fn walk(
        registers: Registers,
        set: &[(Register, u64)],
        stack: &[u64],
        rules: &[PackedRule],
    ) -> (Vec<Frame>, Option<StackEnd>) {
        let read = |address: u64| stack.get(address.checked_sub(SP)? as usize / 8).copied();
        let mut cursor = Cursor::new(set.iter().fold(registers, |all, (register, value)| all.with(*register, *value)));
        let mut frames = Vec::new();
        for rule in rules {
            match cursor.step(*rule, &read) {
                Ok(()) => frames.push(cursor.frame()),
                Err(end) => return (frames, Some(end)),
            }
        }
        (frames, None)
    }

    pub fn returns(addresses: &[u64]) -> Vec<Frame> {
        addresses.iter().copied().map(Frame::returning_to).collect()
    }
}
