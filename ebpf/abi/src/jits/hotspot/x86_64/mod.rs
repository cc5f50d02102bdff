//! Steps out of HotSpot's blobs on x86-64.

mod interpreted;
mod leaf;

use self::leaf::{FrameState, NearbyCode};
use super::{ADAPTERS, Blob, Caller, JavaFrame};
use crate::arch::Register;
use crate::interpreters::{Fields, TargetMemory};
use crate::sample::StackEnd;

/// How the name of their blobs starts.
const STUB_ROUTINES: u64 = u64::from_le_bytes(*b"StubRout");

#[inline(always)]
pub(super) fn follows_a_call(fields: &mut Fields, memory: &impl TargetMemory, address: u64) -> bool {
    NearbyCode::load(fields, memory, address).is_ok_and(|near| near.follows_a_call())
}

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    /// For code that has not changed `rbp`, or has restored it.
    #[inline(always)]
    fn returning_from(&mut self, slot: u64) -> Result<Caller, StackEnd> {
        Ok(Caller { address: self.word(slot)?, sp: slot.wrapping_add(8), fp: self.register(Register::BP)? })
    }

    #[inline(always)]
    pub(super) fn leave_blob_x86_64(&mut self, blob: &Blob) -> Result<Caller, StackEnd> {
        let (frame, sp) = (self.cursor.frame(), self.cursor.stack_pointer());
        let link = blob.link(sp);
        if frame.is_return() && blob.frame_bytes != 0 {
            return self.linked_at(link);
        }
        let kind = self.kind_of(blob);
        if kind == STUB_ROUTINES || frame.is_return() {
            return self.leave_stub(blob);
        }
        if kind == ADAPTERS {
            // Adapters move the return address and the arguments about, so the caller cannot be found.
            return Err(StackEnd::UnsupportedRule);
        }
        let near = NearbyCode::load(self.fields, self.memory, frame.address())?;
        let caller = match near.frame_state(blob.is_past_prologue && blob.frame_bytes != 0) {
            FrameState::Absent => self.returning_from(sp),
            FrameState::OnlyLink => self.linked_at(sp),
            FrameState::Unlinked => self.returning_from(link.wrapping_add(8)),
            // A compiled method keeps `rsp` aligned to 16 bytes. If it is not, one more word is pushed, as when strings
            // are compared.
            FrameState::Complete => self.linked_at(link.wrapping_add(u64::from(blob.is_compiled) * (sp & 8))),
        }?;
        // Some slow paths push several registers, which makes the result wrong. So check it.
        if self.could_return_to(caller.address) { Ok(caller) } else { Err(StackEnd::BadFrame) }
    }

    /// Steps out of a stub routine. Most keep a frame pointer, and the others have no frame. Both are tried, and the
    /// caller must have a call of this blob.
    #[inline(always)]
    fn leave_stub(&mut self, blob: &Blob) -> Result<Caller, StackEnd> {
        let (frame, sp, bp) = (self.cursor.frame(), self.cursor.stack_pointer(), self.register(Register::BP)?);
        if frame.address() == self.plan.call_stub_return {
            return self.linked_at(bp);
        }
        let state = NearbyCode::load(self.fields, self.memory, frame.address())?.stub_state();
        let caller = match if frame.is_return() { FrameState::Complete } else { state } {
            FrameState::Absent => self.returning_from(sp),
            FrameState::OnlyLink => self.linked_at(sp),
            _ => self.linked_at(bp),
        };
        let mut calls_this = |caller: &Caller| {
            let callee = NearbyCode::load(self.fields, self.memory, caller.address)
                .ok()
                .and_then(|near| near.callee(caller.address));
            callee.is_some_and(|callee| blob.contains(callee))
        };
        if let Some(caller) = caller.ok().filter(&mut calls_this) {
            return Ok(caller);
        }
        let frameless = (self.stack)(sp).map(|address| Caller { address, sp: sp.wrapping_add(8), fp: bp });
        frameless.filter(|caller| !frame.is_return() && calls_this(caller)).ok_or(StackEnd::UnsupportedRule)
    }
}
