//! The frames of HotSpot's interpreter.

use super::{Caller, HotSpotPlan, JavaFrame};
use crate::interpreters::{Fields, Numbered, Stamp, Stamper, TargetMemory};
use crate::jits::JitFrame;
use crate::sample::StackEnd;

/// Distances below the frame pointer. The frame saves its caller's stack pointer, since a compiled caller's frame is extended for
/// the arguments.
const FRAME_CALLERS_SP: u64 = 8;
const FRAME_METHOD: u64 = 24;

/// Gives a method's stamp, the address of its bytecodes, and their number.
///
/// A new class can take over the addresses of an unloaded one, so `has_hash` adds the hash of the class's name. That is
/// left out where the process has never touched the name, as in the archive of shared classes.
#[inline(always)]
pub fn method_stamp(
    plan: &HotSpotPlan,
    method: u64,
    has_hash: bool,
    fields: &mut Fields,
    memory: &impl TargetMemory,
) -> Option<(Stamp, u64, u64)> {
    let constant = memory.field(method, plan.method_constant).ok()?;
    fields.load(memory, constant, plan.constant_len).ok()?;
    let (pool, bytes) = (fields.word(plan.constant_pool), fields.int(plan.constant_code_bytes) as u16);
    let hash = || {
        let symbol = memory.field(memory.field(pool, plan.pool_class).ok()?, plan.class_name).ok()?;
        Some(symbol ^ (memory.word(symbol).ok()? & !(0xffff << (plan.symbol_count_bit % 64))))
    };
    let name = u64::from(fields.int(plan.constant_name) as u16) << 16 | u64::from(bytes);
    let mut stamper = Stamper::new();
    for word in [method, constant, pool, name, if has_hash { hash().unwrap_or(0) } else { 0 }] {
        stamper.add(word);
    }
    Some((stamper.finish(), constant.wrapping_add(plan.constant_len.into()), bytes.into()))
}

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    /// Steps out of a frame that is fully built. `running` is the register that points to the running bytecode, except
    /// during a call or a return. With `must_be_running`, any other value in it ends the walk.
    #[inline(always)]
    pub(super) fn leave_method(&mut self, fp: u64, running: u64, must_be_running: bool) -> Result<Caller, StackEnd> {
        let method = self.word(fp.wrapping_sub(FRAME_METHOD))?;
        let (stamp, code, len) =
            method_stamp(self.plan, method, true, self.fields, self.memory).ok_or(StackEnd::BadFrame)?;
        let mut index = running.wrapping_sub(code);
        if index >= len {
            if must_be_running {
                return Err(StackEnd::UnsupportedRule);
            }
            index = self.word(fp.wrapping_sub(self.plan.frame_bytecode.into()))?.wrapping_sub(code);
        }
        self.named = Some(JitFrame {
            stamp,
            object: Numbered::new(method, if index < len { index } else { Numbered::UNKNOWN }),
        });
        Ok(Caller { sp: self.word(fp.wrapping_sub(FRAME_CALLERS_SP))?, ..self.linked_at(fp)? })
    }
}
