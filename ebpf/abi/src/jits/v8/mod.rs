//! V8. Every tier keeps a frame pointer, and the function that is running in a slot below it.

mod leaf;
mod stamp;

use bytemuck::{Pod, Zeroable};

use self::leaf::LeafState;
pub use self::stamp::{V8Place, name_of, name_slot, stamp};
use super::{JitFrame, JitStep};
use crate::arch::{Cursor, Processor, Register};
use crate::interpreters::{Fields, Numbered, TargetMemory};
use crate::sample::StackEnd;

/// How far below the frame pointer a frame keeps these. Frames that are not JavaScript's have a marker for a context.
pub const CONTEXT_SLOT: u64 = 8;
pub const FUNCTION_SLOT: u64 = 16;
/// The interpreter and baseline code have this one.
pub const BYTECODE_SLOT: u64 = 32;
/// Only the interpreter has this one.
pub const BYTECODE_OFFSET_SLOT: u64 = 40;

/// In a `FeedbackVector`.
const FEEDBACK_SHARED: u8 = 24;

/// Offsets are from an object's start. A `shared` is a `SharedFunctionInfo`: what all closures of one function share.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct V8Plan {
    pub shared_type: u16,
    pub map_type: u8,
    pub function_shared: u8,
    /// Its bytecode, or baseline code that leads to it. A small integer for a built-in.
    pub shared_data: u8,
    pub shared_scope: u8,
    pub shared_script: u8,
    /// Its number within its script, which is 0 for the script's top level.
    pub shared_id: u8,
    pub shared_len: u8,
    pub script_name: u8,
    pub script_id: u8,
    pub script_len: u8,
    /// The bytecode of baseline code, and the deoptimisation data of optimised code.
    pub code_data: u8,
    pub scope_variables: u8,
    pub bytecode_start: u8,
    pub regexp_marker: u8,
    /// Where baseline code keeps its `FeedbackVector`, as the interpreter does from Node.js 22 on.
    pub feedback_slot: u8,
    pub padding: [u8; 7],
}

/// A reference to an object has its lowest bit set. Any other word is a small integer, in its upper half.
#[inline(always)]
pub fn is_object(word: u64) -> bool {
    word & 1 != 0
}

/// A stricter [`is_object`], for a word that may be anything.
#[inline(always)]
pub fn is_reference(word: u64) -> bool {
    word & 7 == 1 && (1 << 16..1 << 48).contains(&word)
}

/// A word of the object that `reference` leads to.
#[inline(always)]
pub fn member(memory: &impl TargetMemory, reference: u64, offset: impl Into<u64>) -> Option<u64> {
    is_object(reference).then(|| memory.field(reference.wrapping_sub(1), offset).ok())?
}

#[inline(always)]
pub(super) fn step(
    plan: &V8Plan,
    cursor: &mut Cursor,
    fields: &mut Fields,
    stack: &impl Fn(u64) -> Option<u64>,
    memory: &impl TargetMemory,
) -> JitStep {
    let (at, sp, processor) = (cursor.frame(), cursor.stack_pointer(), cursor.processor());
    // Where a callee finds its function, and how much the instruction that restores the frame pointer pops.
    let (function_register, popped) = match processor {
        Processor::X86_64 => (Register::DI, 8),
        Processor::Aarch64 => (Register::x(1), 16),
    };
    let state = if at.is_return() { Some(LeafState::Built) } else { leaf::state(cursor, fields, stack, memory) };
    let (Some(state), Ok(bp)) = (state, cursor.frame_pointer(stack)) else {
        return JitStep { frame: None, outcome: Err(StackEnd::Unreadable) };
    };
    let function = match state {
        LeafState::Built => match stack(bp.wrapping_sub(CONTEXT_SLOT)) {
            Some(context) if is_reference(context) => stack(bp.wrapping_sub(FUNCTION_SLOT)),
            Some(marker) if marker == plan.regexp_marker.into() => {
                return JitStep { frame: Some(V8Place::RegExp.alone()), ..JitStep::by_frame_pointer(cursor, stack) };
            }
            _ => None,
        },
        LeafState::Entered | LeafState::Pushed | LeafState::Linked => cursor.value_of(function_register, stack).ok(),
        // The frame's words are still there, below the stack pointer.
        LeafState::Left => stack(sp.wrapping_sub(popped + FUNCTION_SLOT)),
        LeafState::EnteredRegExp | LeafState::Returning | LeafState::ReturningBy(_) => None,
    };
    let base = if state == LeafState::Built { bp } else { 0 };
    let frame = function.filter(|function| is_reference(*function)).and_then(|function| {
        let lost = (state == LeafState::Built).then(|| V8Place::Lost.alone());
        name(plan, function, (processor, at.address(), base), fields, stack, memory).unwrap_or(lost)
    });
    let (caller, caller_sp) = match state {
        LeafState::Built | LeafState::Linked => return JitStep { frame, ..JitStep::by_frame_pointer(cursor, stack) },
        _ if processor == Processor::Aarch64 => (cursor.value_of(Register::X30, stack).ok(), sp),
        LeafState::Entered | LeafState::EnteredRegExp | LeafState::Left | LeafState::Returning => {
            (stack(sp), sp.wrapping_add(8))
        }
        LeafState::Pushed => (stack(sp.wrapping_add(8)), sp.wrapping_add(16)),
        LeafState::ReturningBy(register) => (cursor.value_of(register, stack).ok(), sp),
    };
    // Not `Option::or`, which copies the undefined words of a `None`. The verifier refuses that.
    let is_named = frame.is_some() || !matches!(state, LeafState::Entered | LeafState::Pushed);
    let frame = frame.unwrap_or(if state == LeafState::EnteredRegExp {
        V8Place::RegExp.alone()
    } else {
        V8Place::Return.alone()
    });
    let outcome = caller.ok_or(StackEnd::Unreadable).and_then(|caller| cursor.return_to(caller, caller_sp, bp));
    if processor == Processor::Aarch64 {
        // A regular expression may have saved registers on the stack, and its caller may be C++.
        cursor.doubt_stack_pointer();
    }
    JitStep { frame: is_named.then_some(frame), outcome }
}

/// Whether the 8 bytes before a return address are the interpreter's call of the handler of a function's first bytecode.
/// The interpreter is not recognised by its address, since V8 may copy it into each thread's code range.
#[inline(always)]
fn is_interpreter_call(processor: Processor, before: u64) -> bool {
    match processor {
        // `mov rcx, [r15 + r10 * 8]; call rcx`
        Processor::X86_64 => before >> 16 == 0xd1ff_d70c_8b4b,
        // `ldr x2, [x21, x1]; blr x2`
        Processor::Aarch64 => before == 0xd63f_0040_f861_6aa2,
    }
}

/// `None` if it is no function, and `Some(None)` for a built-in, which has a symbol. `base` is 0 unless the frame is built.
#[inline(always)]
fn name(
    plan: &V8Plan,
    function: u64,
    (processor, address, base): (Processor, u64, u64),
    fields: &mut Fields,
    stack: &impl Fn(u64) -> Option<u64>,
    memory: &impl TargetMemory,
) -> Option<Option<JitFrame>> {
    let slot = |distance: u64| base.checked_sub(distance).and_then(stack);
    let bytecode = slot(BYTECODE_SLOT).filter(|word| is_reference(*word));
    let runs_bytecode = |(_, data): &(u64, u64)| {
        bytecode.is_some_and(|it| it == *data || member(memory, *data, plan.code_data) == Some(it))
    };
    let mut found = shared_and_data(plan, function, plan.function_shared, memory);
    let mut has_bytecode = found.as_ref().is_some_and(runs_bytecode);
    // With a copied stack, the collector may have moved a young closure by now. Its `FeedbackVector` stays in place,
    // and leads to the same function.
    if found.is_none()
        && bytecode.is_some()
        && let Some(feedback) = slot(plan.feedback_slot.into())
        && let Some(fed) = shared_and_data(plan, feedback, FEEDBACK_SHARED, memory).filter(runs_bytecode)
    {
        (found, has_bytecode) = (Some(fed), true);
    }
    let (shared, data) = found?;
    if !is_object(data) {
        return Some(None);
    }
    let place = if !has_bytecode {
        V8Place::Compiled
    } else if is_interpreter_call(processor, memory.word(address.wrapping_sub(8)).ok()?) {
        let from_reference = slot(BYTECODE_OFFSET_SLOT)? >> 32;
        V8Place::Interpreted(from_reference.wrapping_add(1).saturating_sub(plan.bytecode_start.into()) as u32)
    } else {
        V8Place::Unoptimised
    };
    let object = Numbered::new(shared, place.number());
    Some(Some(JitFrame { stamp: stamp(plan, object, address, fields, memory)?, object }))
}

/// The `SharedFunctionInfo` that an object has at an offset, and its data.
#[inline(always)]
fn shared_and_data(plan: &V8Plan, holder: u64, offset: u8, memory: &impl TargetMemory) -> Option<(u64, u64)> {
    let mut shared = member(memory, holder, offset)?;
    let mut map = member(memory, shared, 0_u8)?;
    // The collector has just moved it, and left its new address in place of its map.
    if !is_object(map) {
        shared = map | 1;
        map = member(memory, shared, 0_u8)?;
    }
    (member(memory, map, plan.map_type)? as u16 == plan.shared_type).then_some(())?;
    Some((shared, member(memory, shared, plan.shared_data)?))
}
