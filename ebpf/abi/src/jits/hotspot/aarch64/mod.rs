//! Steps out of HotSpot's blobs on arm64.
//!
//! A call leaves its return address in x30. Code that has a frame saves that and x29 at the frame's top, as its record.

mod code;
mod effect;
mod interpreted;
#[cfg(test)]
mod tests;

use self::code::{AHEAD, Ahead, ArmCode, Past};
use self::effect::{is_call, is_direct_call};
use super::{ADAPTERS, Blob, Caller, JavaFrame};
use crate::arch::Register;
use crate::interpreters::TargetMemory;
use crate::sample::StackEnd;

/// How the names start of other blobs that only pass a call on.
const VIRTUAL_CALLS: u64 = u64::from_le_bytes(*b"vtable c");
const INLINE_CACHES: u64 = u64::from_le_bytes(*b"InlineCa");
const HANDLE_ADAPTERS: u64 = u64::from_le_bytes(*b"MethodHa");
/// `stp xzr, x9, [sp, #-16]!`, which some versions put before a call of the JVM's own code.
const PUSH_RETURN_ADDRESS: u32 = 0xa9bf_27ff;
const SKIP_TABLE_BYTES: u64 = 256;

#[inline(always)]
fn instruction_before(memory: &impl TargetMemory, address: u64) -> u32 {
    memory.word(address.wrapping_sub(4)).unwrap_or(0) as u32
}

#[inline(always)]
pub(super) fn follows_a_call(memory: &impl TargetMemory, address: u64) -> bool {
    is_call(instruction_before(memory, address))
}

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    /// For code that has not saved its record, or has restored it. `sp` is the caller's.
    #[inline(always)]
    fn in_registers(&mut self, sp: u64) -> Result<Caller, StackEnd> {
        let address = self.register(Register::X30)?;
        Ok(Caller { address: self.cursor.sampled.unsigned(address), sp, fp: self.register(Register::X29)? })
    }

    #[inline(always)]
    fn checked(&mut self, caller: Caller) -> Result<Caller, StackEnd> {
        if self.could_return_to(caller.address) { Ok(caller) } else { Err(StackEnd::BadFrame) }
    }

    #[inline(always)]
    pub(super) fn leave_blob_aarch64(&mut self, blob: &Blob) -> Result<Caller, StackEnd> {
        let (is_return, sp) = (self.cursor.frame().is_return(), self.cursor.stack_pointer());
        if is_return && blob.frame_bytes == 0 {
            return self.leave_calling_stub(blob);
        }
        // Java's methods are called directly. Only around the other calls does code push anything.
        if is_return && is_direct_call(instruction_before(self.memory, blob.place)) {
            return self.leave_whole(blob, sp);
        }
        let (kind, fp) = (self.kind_of(blob), self.register(Register::X29)?);
        if matches!(kind, VIRTUAL_CALLS | INLINE_CACHES | ADAPTERS | HANDLE_ADAPTERS) {
            let caller = self.in_registers(sp)?;
            // Adapters move the stack pointer, which only an interpreted caller can do without.
            let is_sure = matches!(kind, VIRTUAL_CALLS | INLINE_CACHES) || self.plan.is_in_interpreter(caller.address);
            return if is_sure { self.checked(caller) } else { Err(StackEnd::UnsupportedRule) };
        }
        let code = ArmCode::load(self.fields, self.memory, blob.place)?;
        if is_return && !blob.is_compiled {
            // Some of these go on to pop their whole frame, so what follows the call does not tell what was pushed.
            let pushed = if code.at(-2) == PUSH_RETURN_ADDRESS { 16 } else { 0 };
            return self.leave_whole(blob, sp.wrapping_add(pushed));
        }
        let is_whole = is_return || (blob.is_past_prologue && blob.frame_bytes != 0);
        let past = if is_return { Past::Built } else { code.past() };
        let caller = match (code.ahead(sp, AHEAD, is_return), past) {
            (Ahead::Record(link), _) => self.linked_at(link),
            (Ahead::Linked, _) => self.linked_at(fp),
            (Ahead::Unsaved(sp) | Ahead::Returns(sp), _) | (Ahead::Open { highest: sp, .. }, Past::Restored) => {
                self.in_registers(sp)
            }
            // What the code is about to pop is not part of the frame.
            (Ahead::Open { highest, .. }, _) if is_whole => {
                let caller = self.linked_at(blob.link(highest));
                let is_lost = !caller.is_ok_and(|caller| self.plan.heap_of(caller.address).is_some());
                if is_lost && self.is_searching_text(sp) {
                    self.linked_at(blob.link(sp.wrapping_add(SKIP_TABLE_BYTES)))
                } else {
                    caller
                }
            }
            (_, Past::Pushed) => self.linked_at(sp),
            (_, Past::Linked) => self.linked_at(fp),
            _ if !blob.is_compiled => return self.leave_running_stub(blob, fp),
            (_, Past::Built) if blob.frame_bytes != 0 => self.linked_at(blob.link(sp)),
            _ => self.in_registers(sp),
        }?;
        self.checked(caller)
    }

    /// Whether the table of an inlined `String.indexOf` is on top of the stack. It has a byte for each character, and
    /// for those that are not sought, such as the first eight, that is the sought text's length.
    #[inline(always)]
    fn is_searching_text(&self, sp: u64) -> bool {
        self.word(sp).is_ok_and(|bytes| bytes != 0 && bytes == bytes.rotate_left(8))
    }

    /// For a frame that surely starts at `sp`. Its caller may have been deoptimised or stopped at a safepoint, so the
    /// return address need not follow a call.
    #[inline(always)]
    fn leave_whole(&self, blob: &Blob, sp: u64) -> Result<Caller, StackEnd> {
        let caller = self.linked_at(blob.link(sp))?;
        self.plan.heap_of(caller.address).map(|_| caller).ok_or(StackEnd::BadFrame)
    }

    /// Where the call that returns to `address` has entered the blob, if it has.
    #[inline(always)]
    fn entry_called_from(&mut self, blob: &Blob, address: u64) -> Result<u64, StackEnd> {
        let callee = ArmCode::load(self.fields, self.memory, address)?.callee(address, self.memory);
        callee.filter(|callee| blob.contains(*callee)).ok_or(StackEnd::UnsupportedRule)
    }

    /// Nearly all stubs that make a call keep a frame pointer. To be sure, the caller must have a call of this blob.
    #[inline(always)]
    fn leave_calling_stub(&mut self, blob: &Blob) -> Result<Caller, StackEnd> {
        let fp = self.register(Register::X29)?;
        let caller = self.linked_at(fp)?;
        if blob.place != self.plan.call_stub_return {
            self.entry_called_from(blob, caller.address)?;
        }
        Ok(caller)
    }

    /// For the middle of a stub, where the nearby code does not tell whether it has a record.
    #[inline(always)]
    fn leave_running_stub(&mut self, blob: &Blob, fp: u64) -> Result<Caller, StackEnd> {
        let unlinked = self.in_registers(self.cursor.stack_pointer())?;
        // No stub calls itself, so a record that has its return address is its own.
        match self.linked_at(fp) {
            Ok(linked) if linked.address == unlinked.address => return Ok(linked),
            linked if unlinked.address == self.plan.call_stub_return && blob.contains(unlinked.address) => {
                return linked;
            }
            // It has made a call, so it must have a record.
            linked if blob.contains(unlinked.address) => return self.checked(linked?),
            _ if self.plan.is_in_interpreter(unlinked.address) => return Ok(unlinked),
            _ => {}
        }
        // A stub without a record pushes what it must at its start.
        let entry = self.entry_called_from(blob, unlinked.address)?;
        let passed = blob.place.saturating_sub(entry) / 4;
        match ArmCode::load(self.fields, self.memory, entry)?.ahead(unlinked.sp, passed, false) {
            Ahead::Open { last, .. } | Ahead::Returns(last) => {
                let pushed = unlinked.sp.wrapping_sub(last);
                Ok(Caller { sp: unlinked.sp.wrapping_add(pushed), ..unlinked })
            }
            _ => Err(StackEnd::UnsupportedRule),
        }
    }
}
