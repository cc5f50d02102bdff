//! An interpreted frame that may be half built or half torn down, on x86-64.

use super::leaf::NearbyCode;
use crate::arch::Register;
use crate::interpreters::TargetMemory;
use crate::jits::hotspot::{Caller, JavaFrame};
use crate::sample::StackEnd;

/// A method has at most 65,535 locals.
const MAX_FRAME_BYTES: u64 = 1 << 20;

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    #[inline(always)]
    pub(in crate::jits::hotspot) fn leave_interpreted_x86_64(&mut self) -> Result<Caller, StackEnd> {
        let (plan, frame, bp) = (self.plan, self.cursor.frame(), self.register(Register::BP)?);
        // `r13` points to the running bytecode, except during a call or a return.
        let r13 = if frame.is_return() { 0 } else { self.register(Register::R13)? };
        let is_entering = plan.place_in_entries(frame.address()).is_some();
        if !frame.is_return() {
            if is_entering && r13.wrapping_sub(self.cursor.stack_pointer()).wrapping_add(8) < MAX_FRAME_BYTES {
                return self.leave_new(r13, bp);
            }
            let is_popping = NearbyCode::load(self.fields, self.memory, frame.address())?.is_popping_return();
            if is_popping || plan.heap_of(r13).is_some() {
                let address = if is_popping { self.word(self.cursor.stack_pointer())? } else { r13 };
                // The way out of a native method keeps the caller's stack pointer elsewhere.
                return if is_entering {
                    Err(StackEnd::UnsupportedRule)
                } else {
                    Ok(Caller { address, sp: self.register(Register::BX)?, fp: bp })
                };
            }
        }
        self.leave_method(bp, r13, is_entering && !frame.is_return())
    }

    /// Steps out of a frame that is still being built. A method's entry moves the return address to `rax`, makes room
    /// for the locals, and then builds the frame.
    #[inline(always)]
    fn leave_new(&mut self, callers_sp: u64, bp: u64) -> Result<Caller, StackEnd> {
        let (sp, mut address) = (self.cursor.stack_pointer(), self.register(Register::AX)?);
        let is_linked = (sp..callers_sp).contains(&bp);
        let caller = if is_linked {
            self.linked_at(bp)?
        } else {
            if self.plan.heap_of(address).is_none() {
                address = self.word(sp)?;
            }
            Caller { address, sp, fp: bp }
        };
        if self.could_return_to(caller.address) {
            Ok(Caller { sp: callers_sp, ..caller })
        } else {
            Err(StackEnd::BadFrame)
        }
    }
}
