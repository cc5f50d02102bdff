//! The unwind step on arm64.

use super::{ArmFrame, Kept};
use crate::arch::cursor::{Depth, Lazy, ReadStack};
use crate::arch::rule::kind;
use crate::arch::{Cursor, PackedRule, Register, Rule};
use crate::sample::StackEnd;

/// Where the kernel's signal frame has the interrupted registers, from its stack pointer.
const SIGNAL_X29: u64 = 544;
const SIGNAL_X30: u64 = 552;
const SIGNAL_SP: u64 = 560;
const SIGNAL_PC: u64 = 568;

impl Cursor {
    /// Gives the caller's address and its stack pointer.
    #[inline(always)]
    pub(in crate::arch) fn step_aarch64(
        &mut self,
        rule: PackedRule,
        read: &impl ReadStack,
    ) -> Result<(u64, u64), StackEnd> {
        match rule.kind() {
            kind::SIGNAL_RETURN if self.is_sp_too_low == 0 => {
                self.frame_pointer = Lazy::at(self.sp.wrapping_add(SIGNAL_X29));
                self.second = Lazy::at(self.sp.wrapping_add(SIGNAL_X30));
                return Ok((read(self.sp.wrapping_add(SIGNAL_PC))?, read(self.sp.wrapping_add(SIGNAL_SP))?));
            }
            kind::AFTER_CLONE if self.register_aarch64(Register::x(0), read)? == 0 => return Err(StackEnd::Root),
            _ if rule == PackedRule::BACK_TO_GOROUTINE => return self.back_to_goroutine(read),
            _ => {}
        }
        let frame = frame_of(rule).ok_or(StackEnd::UnsupportedRule)?;
        let cfa = self.cfa_aarch64(frame, read)?;
        // Only a frame pointer may lead downwards: Go's leads from one stack to another.
        if cfa < self.sp && frame.base != Register::X29 {
            return Err(StackEnd::BadFrame);
        }
        let caller = match frame.return_address {
            Kept::In(register) => self.register_aarch64(register, read)?,
            Kept::Below(bytes) if cfa != self.sp => read(cfa.wrapping_sub(bytes))?,
            _ => return Err(StackEnd::BadFrame),
        };
        match frame.frame_pointer {
            Kept::In(_) => {}
            Kept::Below(bytes) => self.frame_pointer = Lazy::at(cfa.wrapping_sub(bytes)),
            Kept::Lost => self.frame_pointer = Lazy::LOST,
        }
        // The call has overwritten the caller's own x30.
        self.second = Lazy::LOST;
        self.is_sp_too_low = (rule == Rule::FRAME_POINTER.pack()).into();
        Ok((self.sampled.unsigned(caller), cfa))
    }

    /// Go's `asmcgocall` leaves two words on the thread's stack: the goroutine, and how far below the end of that one's
    /// stack its own frame is. If it did not switch stacks, they are 0 and the frame's address.
    #[inline(always)]
    fn back_to_goroutine(&mut self, read: &impl ReadStack) -> Result<(u64, u64), StackEnd> {
        const STACK_END: u64 = 8;
        const FRAME_BYTES: u64 = 16;
        let (goroutine, place) = (read(self.sp)?, read(self.sp.wrapping_add(8))?);
        let frame = if goroutine == 0 { place } else { read(goroutine.wrapping_add(STACK_END))?.wrapping_sub(place) };
        (self.frame_pointer, self.second) = (Lazy::at(frame.wrapping_sub(8)), Lazy::LOST);
        Ok((read(frame)?, frame.wrapping_add(FRAME_BYTES)))
    }

    /// Where the rule has this frame's record.
    pub(in crate::arch) fn record_aarch64(&mut self, rule: PackedRule, read: &impl ReadStack) -> Option<u64> {
        let frame = frame_of(rule)?;
        Some(self.cfa_aarch64(frame, read).ok()?.wrapping_sub(frame.record()?))
    }

    #[inline(always)]
    fn cfa_aarch64(&mut self, frame: ArmFrame, read: &impl ReadStack) -> Result<u64, StackEnd> {
        // A function that makes calls points x29 at its record, even if its rule goes by the stack pointer.
        let (base, bytes) = if self.is_sp_too_low != 0 && frame.base == Register::XSP {
            (Register::X29, frame.record().ok_or(StackEnd::UnsupportedRule)?)
        } else {
            (frame.base, frame.bytes)
        };
        Ok(self.register_aarch64(base, read)?.wrapping_add(bytes))
    }

    /// Only the stack pointer and x29 are tracked from frame to frame. Any interrupted frame also has x30, and the leaf
    /// has all.
    #[inline(always)]
    pub(in crate::arch) fn register_aarch64(
        &mut self,
        register: Register,
        read: &impl ReadStack,
    ) -> Result<u64, StackEnd> {
        match register {
            Register::XSP => Ok(self.sp),
            Register::X29 => self.frame_pointer.value(read),
            Register::X30 => self.second.value(read),
            _ if self.depth == Depth::LEAF => Ok(self.sampled.get(register)),
            _ => Err(StackEnd::UnsupportedRule),
        }
    }
}

#[inline(always)]
fn frame_of(rule: PackedRule) -> Option<ArmFrame> {
    if rule == Rule::FRAME_POINTER.pack() {
        Some(ArmFrame::with_record(Register::X29, 16, 16))
    } else if rule.kind() == kind::AFTER_CLONE {
        Some(ArmFrame::ENTERED)
    } else {
        rule.as_arm()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::cursor::examples::{self, SP, returns};
    use crate::arch::{Processor, Registers};
    use crate::sample::Frame;

    fn walk(set: &[(Register, u64)], stack: &[u64], rules: &[PackedRule]) -> (Vec<Frame>, Option<StackEnd>) {
        examples::walk(Registers::new(Processor::Aarch64, 0x5000, SP), set, stack, rules)
    }

    fn by_sp(bytes: u64, below: u64) -> PackedRule {
        ArmFrame::with_record(Register::XSP, bytes, below).pack()
    }

    #[test]
    fn only_an_interrupted_function_has_its_caller_in_the_link_register() {
        let entered = ArmFrame::ENTERED.pack();
        let walked = walk(&[(Register::X30, 0x5004)], &[0, 0x5008], &[entered, by_sp(32, 32), entered]);
        assert_eq!(walked, (returns(&[0x5004, 0x5008]), Some(StackEnd::UnsupportedRule)));
    }

    #[test]
    fn a_signature_is_removed_down_to_the_kernels_size_of_addresses() {
        let signed = [0, 0x0023_ffff_8000_5008];
        assert_eq!(walk(&[], &signed, &[by_sp(16, 16)]).0, returns(&[0xffff_8000_5008]));

        let mut registers = Registers::new(Processor::Aarch64, 0x5000, SP);
        registers.address_bits = 39;
        assert_eq!(examples::walk(registers, &[], &signed, &[by_sp(16, 16)]).0, returns(&[0x7f_8000_5008]));
    }

    #[test]
    fn after_a_frame_of_unknown_size_the_caller_is_found_by_its_record() {
        // The first frame has two words above its record.
        let stack = [SP + 32, 0x5004, 77, 77, 0, 0x5008, 77, 77, 0, 0x500c];
        let rules = [Rule::FRAME_POINTER.pack(), by_sp(32, 32), by_sp(16, 16)];
        assert_eq!(walk(&[(Register::X29, SP)], &stack, &rules), (returns(&[0x5004, 0x5008, 0x500c]), None));

        let no_record = ArmFrame { bytes: 16, return_address: Kept::Below(16), ..ArmFrame::ENTERED }.pack();
        let end = walk(&[(Register::X29, SP)], &stack, &[Rule::FRAME_POINTER.pack(), no_record]).1;
        assert_eq!(end, Some(StackEnd::UnsupportedRule));
    }

    #[test]
    fn a_signal_frame_gives_back_the_link_register_of_a_leaf() {
        let mut stack = [0; 74];
        stack[68..].copy_from_slice(&[SP + 576, 0x6004, SP + 576, 0x6000, 0, 0x6008]);
        let rules = [Rule::SignalReturn.pack(), ArmFrame::ENTERED.pack(), Rule::FRAME_POINTER.pack()];
        let expected = [Frame::interrupted(0x6000), Frame::returning_to(0x6004), Frame::returning_to(0x6008)];
        assert_eq!(walk(&[], &stack, &rules), (expected.into(), None));
    }

    #[test]
    fn clone_returns_to_its_caller_only_in_the_old_thread() {
        let after =
            |result| walk(&[(Register::x(0), result), (Register::X30, 0x5004)], &[], &[Rule::AfterClone.pack()]);
        assert_eq!([after(0), after(7)], [(vec![], Some(StackEnd::Root)), (returns(&[0x5004]), None)]);
    }

    #[test]
    fn c_leads_back_to_the_goroutine_by_the_end_of_its_stack() {
        // The goroutine's record is the third and fourth word, and its frames start at the fifth.
        let stack = [SP + 16, 32, 0, SP + 64, 0x5004, 0, 0x5008, 0];
        let walked = walk(&[], &stack, &[PackedRule::BACK_TO_GOROUTINE, by_sp(16, 24)]);
        assert_eq!(walked, (returns(&[0x5004, 0x5008]), None));
    }

    #[test]
    fn a_rule_of_the_other_processor_is_refused() {
        assert_eq!(walk(&[], &[0x5004], &[Rule::plain_frame(8).pack()]).1, Some(StackEnd::UnsupportedRule));
        let x86 = Registers::new(Processor::X86_64, 0x5000, SP);
        assert_eq!(examples::walk(x86, &[], &[0, 0x5004], &[by_sp(16, 16)]).1, Some(StackEnd::UnsupportedRule));
    }
}
