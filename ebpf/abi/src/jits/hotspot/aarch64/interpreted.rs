//! An interpreted frame that may be half built or half torn down, on arm64.

use super::code::{ArmCode, Past};
use crate::arch::Register;
use crate::interpreters::TargetMemory;
use crate::jits::hotspot::{Caller, JavaFrame};
use crate::sample::StackEnd;

const RUNNING_BYTECODE: Register = Register::x(22);

/// `ldp x29, x30, [sp], #16`
const POP_RECORD: u32 = 0xa8c1_7bfd;
/// `mov x20, x9`
const FETCH_CALLERS_SP: u32 = 0xaa09_03f4;
/// `and sp, x20, #-16` and `mov sp, x20`
const RESET_STACK: [u32; 2] = [0x927c_ee9f, 0x9100_029f];

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    #[inline(always)]
    pub(in crate::jits::hotspot) fn leave_interpreted_aarch64(&mut self) -> Result<Caller, StackEnd> {
        let (plan, frame, fp) = (self.plan, self.cursor.frame(), self.register(Register::X29)?);
        let is_entering = plan.place_in_entries(frame.address()).is_some_and(|place| {
            !plan.framed_entries.iter().any(|[start, len]| place.wrapping_sub((*start).into()) < (*len).into())
        });
        let caller = if is_entering {
            self.leave_entry(fp)?
        } else if let Some(caller) = self.leave_exit(fp)? {
            caller
        } else {
            let running = if frame.is_return() { 0 } else { self.register(RUNNING_BYTECODE).unwrap_or(0) };
            self.leave_method(fp, running, false)?
        };
        // An interpreted caller's stack pointer leaves room for all operands, and a callee builds its frame in what is
        // free of that. Such a caller is found by its frame pointer alone.
        Ok(Caller { sp: caller.sp.max(self.cursor.stack_pointer()), ..caller })
    }

    /// For a method's entry before its frame is whole. Those of some intrinsics never have one.
    #[inline(always)]
    pub(super) fn leave_entry(&mut self, fp: u64) -> Result<Caller, StackEnd> {
        let sp = self.register(Register::x(self.plan.callers_sp_register.into()))?;
        let is_linked = ArmCode::load(self.fields, self.memory, self.cursor.frame().address())?.past() == Past::Linked;
        let caller = if is_linked { self.linked_at(fp)? } else { self.in_registers(sp)? };
        self.checked(Caller { sp, ..caller })
    }

    /// For the last instructions of a method, which pop the record and then reset the stack pointer. `None` elsewhere.
    #[inline(always)]
    pub(super) fn leave_exit(&mut self, fp: u64) -> Result<Option<Caller>, StackEnd> {
        if self.cursor.frame().is_return() {
            return Ok(None);
        }
        let code = ArmCode::load(self.fields, self.memory, self.cursor.frame().address())?;
        let Some(pop) = (-5..=0).find(|distance| code.at(*distance) == POP_RECORD) else { return Ok(None) };
        // A garbage collector's barrier pops a record too, but of its own.
        let Some(reset) = (pop + 1..pop + 5).find(|distance| RESET_STACK.contains(&code.at(*distance))) else {
            return Ok(None);
        };
        // One instruction after that is the return, and beyond lies other code.
        let holder = match reset {
            ..-1 => return Ok(None),
            -1 => Register::XSP,
            1.. if code.at(reset - 1) == FETCH_CALLERS_SP => Register::x(9),
            _ => Register::x(20),
        };
        let sp = self.register(holder)? & !15;
        let caller = if pop == 0 { self.linked_at(fp)? } else { self.in_registers(sp)? };
        Ok(Some(Caller { sp, ..caller }))
    }
}
