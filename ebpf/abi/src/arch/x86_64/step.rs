//! The unwind step on x86-64.

use crate::arch::cursor::{Depth, Lazy, ReadStack};
use crate::arch::rule::{BEYOND_BITS, kind, slot};
use crate::arch::{Cursor, PackedRule, Register};
use crate::sample::StackEnd;

/// Where the kernel's `ucontext` has the interrupted registers, from the signal frame's stack pointer.
const SIGNAL_BP: u64 = 120;
const SIGNAL_BX: u64 = 128;
const SIGNAL_SP: u64 = 160;
const SIGNAL_IP: u64 = 168;

impl Cursor {
    /// Gives the caller's address and its stack pointer.
    #[inline(always)]
    pub(in crate::arch) fn step_x86_64(
        &mut self,
        rule: PackedRule,
        read: &impl ReadStack,
    ) -> Result<(u64, u64), StackEnd> {
        Ok(match rule.kind() {
            kind::AFTER_CLONE if self.register(Register::AX, read)? == 0 => return Err(StackEnd::Root),
            kind::OFFSET..=kind::PLT_STUB
            | kind::AFTER_CLONE
            | kind::LINKED
            | kind::ABOVE_STORED_PAST..=kind::DERIVED => {
                let cfa = self.cfa(rule, read)?;
                // Only a frame pointer may lead downwards: Go's leads from one stack to another.
                if cfa == self.sp || (cfa < self.sp && rule.register() != Register::BP) {
                    return Err(StackEnd::BadFrame);
                }
                let caller = read(cfa.wrapping_sub(8))?;
                self.second = self.restored(self.second, rule.bx(), cfa);
                self.frame_pointer = self.restored(self.frame_pointer, rule.bp(), cfa);
                (caller, cfa)
            }
            kind::RETURN_IN_REGISTER => {
                (self.register(rule.register(), read)?, self.sp.wrapping_add_signed(rule.offset()))
            }
            kind::SIGNAL_RETURN => {
                self.frame_pointer = Lazy::at(self.sp.wrapping_add(SIGNAL_BP));
                self.second = Lazy::at(self.sp.wrapping_add(SIGNAL_BX));
                (read(self.sp.wrapping_add(SIGNAL_IP))?, read(self.sp.wrapping_add(SIGNAL_SP))?)
            }
            _ => return Err(StackEnd::UnsupportedRule),
        })
    }

    /// Where the rule has this frame's link in the chain of frame pointers.
    pub(in crate::arch) fn link_x86_64(&mut self, rule: PackedRule, read: &impl ReadStack) -> Option<u64> {
        self.cfa(rule, read).ok().filter(|_| rule.keeps_frame_pointer()).map(|cfa| cfa.wrapping_sub(16))
    }

    #[inline(always)]
    fn cfa(&mut self, rule: PackedRule, read: &impl ReadStack) -> Result<u64, StackEnd> {
        if rule.kind() == kind::PLT_STUB {
            let pushed = (self.frame().address() & 15) as i64 >= rule.offset();
            return Ok(self.sp.wrapping_add(if pushed { 16 } else { 8 }));
        }
        let deepest = if rule.kind() == kind::DERIVED { Depth::CALLER } else { Depth::LEAF };
        let (value, offset) = (self.register_x86_64(deepest, rule.register(), read)?, rule.offset());
        let (slot, above) = match rule.kind() {
            kind::STORED => (value.wrapping_add_signed(offset), 0),
            kind::ABOVE_STORED => (value.wrapping_add_signed(offset), 8),
            kind::ABOVE_STORED_PAST => (self.sp.wrapping_add(value << 3).wrapping_add_signed(offset), 8),
            kind::BEYOND_STORED => {
                (value.wrapping_add_signed(offset >> BEYOND_BITS << 3), (offset as u64 % (1 << BEYOND_BITS)) << 3)
            }
            _ => return Ok(value.wrapping_add_signed(offset)),
        };
        Ok(read(slot)?.wrapping_add(above))
    }

    #[inline(always)]
    fn register(&mut self, register: Register, read: &impl ReadStack) -> Result<u64, StackEnd> {
        self.register_x86_64(Depth::LEAF, register, read)
    }

    /// Only `rsp`, `rbp` and `rbx` are tracked from frame to frame. Any other register has its sampled value up to the
    /// depth `deepest`, and is unknown beyond.
    #[inline(always)]
    pub(in crate::arch) fn register_x86_64(
        &mut self,
        deepest: u64,
        register: Register,
        read: &impl ReadStack,
    ) -> Result<u64, StackEnd> {
        match register {
            Register::SP => Ok(self.sp),
            Register::BP => self.frame_pointer.value(read),
            Register::BX => self.second.value(read),
            _ if self.depth <= deepest => Ok(self.sampled.get(register)),
            _ => Err(StackEnd::UnsupportedRule),
        }
    }

    #[inline(always)]
    fn restored(&self, current: Lazy, saved: i8, cfa: u64) -> Lazy {
        if saved == slot::UNCHANGED {
            return current;
        }
        let base = if saved & 1 != 0 { self.frame_pointer.get() } else { Some(cfa) };
        let Some(base) = base.filter(|_| saved != slot::LOST) else { return Lazy::LOST };
        let address = base.wrapping_add_signed(i64::from(saved >> 1) * 8);
        // Compilers leave a rule in place after its `pop`. A slot just below the stack pointer has been
        // popped, so the register has its value back; and a stack copy does not reach there.
        let popped = self.sp.wrapping_sub(address).wrapping_sub(1) < 128;
        if popped { current } else { Lazy::at(address) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::cursor::examples::{self, SP, returns};
    use crate::arch::{Cfa, Processor, Registers, Rule, Saved};
    use crate::sample::Frame;

    fn walk(ip: u64, set: &[(Register, u64)], stack: &[u64], rules: &[Rule]) -> (Vec<Frame>, Option<StackEnd>) {
        let rules = Vec::from_iter(rules.iter().map(|rule| rule.pack()));
        examples::walk(Registers::new(Processor::X86_64, ip, SP), set, stack, &rules)
    }

    fn saving_bp(bytes: i32) -> Rule {
        Rule::Call { cfa: Cfa::Offset(Register::SP, bytes), bp: Saved::FromCfa(-2), bx: Saved::Unchanged }
    }

    #[test]
    fn a_frame_pointer_saved_by_a_callee_is_found_again() {
        let stack = [SP + 24, 0x5001, 0, 0, 0x5002];
        let walked = walk(0x5000, &[(Register::BP, 77)], &stack, &[saving_bp(16), Rule::FRAME_POINTER, Rule::Root]);
        assert_eq!(walked, (returns(&[0x5001, 0x5002]), Some(StackEnd::Root)));
    }

    #[test]
    fn an_epilogue_has_already_popped_its_frame_pointer() {
        let walked =
            walk(0x5000, &[(Register::BP, SP + 8)], &[0x5001, 0, 0x5002], &[saving_bp(8), Rule::FRAME_POINTER]);
        assert_eq!(walked, (returns(&[0x5001, 0x5002]), None));
    }

    #[test]
    fn a_plt_stub_has_one_more_word_after_its_push() {
        let rule = [Rule::PltStub { pushed_from: 11 }];
        assert_eq!(walk(0x5006, &[], &[0x6001, 0x6002], &rule).0, returns(&[0x6001]));
        assert_eq!(walk(0x500b, &[], &[0x6001, 0x6002], &rule).0, returns(&[0x6002]));
    }

    #[test]
    fn a_signal_frame_resumes_at_the_interrupted_instruction() {
        let mut stack = [0; 26];
        (stack[15], stack[20], stack[21], stack[25]) = (SP + 192, SP + 184, 0x6000, 0x6001);
        let (frames, _) = walk(0x5000, &[], &stack, &[Rule::SignalReturn, Rule::FRAME_POINTER]);
        assert_eq!(frames, [Frame::interrupted(0x6000), Frame::returning_to(0x6001)]);
        assert_eq!((frames[0].instruction(), frames[1].instruction()), (0x6000, 0x6000));
    }

    #[test]
    fn a_realigned_frame_stores_its_cfa() {
        let rule = Rule::Call { cfa: Cfa::StoredAt(Register::BP, -8), bp: Saved::FromBp(0), bx: Saved::Unchanged };
        let stack = [SP + 32, SP + 32, 0, 0x5001, 0, 0x5002];
        let walked = walk(0x5000, &[(Register::BP, SP + 8)], &stack, &[rule, Rule::FRAME_POINTER]);
        assert_eq!(walked, (returns(&[0x5001, 0x5002]), None));
    }

    #[test]
    fn scratch_registers_are_known_only_in_the_leaf() {
        let di = Register::from_dwarf(5).unwrap();
        let vfork = Rule::ReturnInRegister { register: di, sp_offset: 0 };
        let walked = walk(0x5000, &[(di, 0x5001)], &[], &[vfork, vfork]);
        assert_eq!(walked, (returns(&[0x5001]), Some(StackEnd::UnsupportedRule)));
    }

    #[test]
    fn a_derived_rule_may_use_a_register_that_its_callees_leave_alone_but_not_across_a_signal() {
        let rule = Rule::Derived { cfa: Cfa::Offset(Register::AX, 8), bp: Saved::Lost, bx: Saved::Lost };
        let (frames, end) =
            walk(0x5000, &[(Register::AX, SP + 16)], &[0x5001, 0, 0x5002], &[Rule::plain_frame(8), rule]);
        assert_eq!((frames, end), (vec![Frame::returning_to(0x5001), Frame::returning_to(0x5002).unproven()], None));

        let mut stack = [0x5001; 26];
        stack[20] = SP + 176;
        let (_, end) = walk(0x5000, &[(Register::AX, SP + 184)], &stack, &[Rule::SignalReturn, rule]);
        assert_eq!(end, Some(StackEnd::UnsupportedRule));
    }

    #[test]
    fn a_stack_pointer_may_be_stored_after_pushes_or_past_an_array() {
        let caller = |cfa, stack: &[u64]| {
            let rule = Rule::Call { cfa, bp: Saved::Lost, bx: Saved::Lost };
            walk(0x5000, &[(Register::CX, 2), (Register::BP, SP + 16)], stack, &[rule]).0[0].address()
        };
        assert_eq!(caller(Cfa::BeyondStoredAt(Register::BP, -8, 24), &[0, SP + 16, 0, 0, 0x5001]), 0x5001);
        assert_eq!(caller(Cfa::AboveStoredPast(Register::CX, 8), &[0, 0, 0, SP + 32, 0x5001]), 0x5001);
    }

    #[test]
    fn a_chain_goes_on_from_a_frame_only_if_the_stack_shows_its_link() {
        const ELSEWHERE: u64 = 0x9000_0000;
        // Only the leaf's frame can be read.
        let callers = |saved_link: u64, rule: Rule, chain: &[u64]| {
            let read = |address: u64| [saved_link, 0x5001].get(address.checked_sub(SP)? as usize / 8).copied();
            let mut cursor = Cursor::new(Registers::new(Processor::X86_64, 0x5000, SP).with(Register::BP, SP));
            cursor.step(Rule::Linked { bytes: 16 }.pack(), &read).unwrap();
            assert_eq!(cursor.step(rule.pack(), &read), Err(StackEnd::Unreadable));
            cursor.callers_in(&returns(chain), rule.pack(), &read).map(<[_]>::to_vec)
        };
        let (chain, rest) = ([0x5001, 0x5002, 0x5003], Some(returns(&[0x5002, 0x5003])));
        assert_eq!(callers(ELSEWHERE, Rule::FRAME_POINTER, &chain), rest);
        assert_eq!(callers(SP + 48, Rule::Linked { bytes: 48 }, &chain), rest);

        assert_eq!(callers(SP + 48, saving_bp(48), &chain), None, "the register may hold anything");
        assert_eq!(callers(SP + 80, Rule::Linked { bytes: 48 }, &chain), None, "the link is a caller's");
        assert_eq!(callers(ELSEWHERE, Rule::FRAME_POINTER, &chain[1..]), None, "the chain is not this stack's");
        assert_eq!(callers(ELSEWHERE, Rule::FRAME_POINTER, &[]), None);
    }

    #[test]
    fn nonsense_ends_the_walk_and_is_never_a_root() {
        let end = |stack: &[u64], rule| walk(0x5000, &[], stack, &[rule]).1;
        assert_eq!(end(&[0], Rule::plain_frame(8)), Some(StackEnd::NullCaller));
        assert_eq!(end(&[u64::MAX], Rule::plain_frame(8)), Some(StackEnd::BadFrame));
        assert_eq!(end(&[0x5001], Rule::plain_frame(0)), Some(StackEnd::BadFrame));
        assert_eq!(end(&[0x5001], Rule::FRAME_POINTER), Some(StackEnd::Unreadable));
        assert_eq!(end(&[0x5001], Rule::plain_frame(1 << 23)), Some(StackEnd::UnsupportedRule));
    }
}
