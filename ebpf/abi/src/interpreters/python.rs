//! CPython. A frame's object is its code object, and its number the instruction.
//!
//! Each interpreter in the process has a list of thread states, and each of those has its thread's `pthread_t`. In
//! every C library, that is the thread pointer on x86-64, and lies just below it on arm64. Unlike the thread-local
//! variable that CPython itself uses, the list also has the threads that have released the lock.

use bytemuck::{Pod, Zeroable};

use super::frame::send;
use super::memory::PAGE_BYTES;
use super::stamp::{digest, long_digest, short_digest};
use super::{Fields, InterpreterWalk, Numbered, Stamp, Stamper, Stepped, TargetMemory, WalkEnd};
use crate::GOLDEN_RATIO;

/// From 3.14 on, the low bits of a reference are tags for reference counting.
const REFERENCE_TAGS: u64 = 7;
/// Most names and most paths are shorter.
const NAME_BYTES: u8 = 32;
const PATH_BYTES: u8 = 160;

/// Offsets are in bytes, and 0 where a version lacks the field. Each `_len` covers the fields that are read.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PythonPlan {
    /// The address of the pointer to the first interpreter.
    pub interpreters: u64,
    pub next_interpreter: u16,
    pub first_thread: u16,
    pub collector_is_running: u16,
    pub text_ascii_bit: u16,

    pub thread_len: u8,
    pub thread_next: u8,
    pub thread_interpreter: u8,
    pub thread_id: u8,
    pub thread_frame: u8,
    /// 3.10 to 3.12 keep a `CFrame` on the native stack. In 3.11 and 3.12, that holds the current frame.
    pub thread_c_frame: u8,
    pub c_frame_frame: u8,
    /// From 3.15 on, every stack ends at a frame of no function.
    pub thread_base_frame: u8,

    pub frame_len: u8,
    pub frame_caller: u8,
    pub frame_code: u8,
    pub frame_instruction: u8,
    /// The field that tells whether native code called the frame. Before 3.11 there is none, since native code calls
    /// every frame.
    pub frame_mark: u8,
    /// From 3.12 on, a frame with this mark or a higher is on the native stack, and stands for a call from there.
    pub first_native_owner: u8,
    /// In a free-threaded build, each thread runs its own copy of the bytecode. This field says which.
    pub frame_copy_index: u8,
    pub copies_first: u8,

    pub code_len: u8,
    pub code_copies: u8,
    /// Before 3.11 this is 0: a frame then has the instruction's index, shifted by `index_shift`, in place of its
    /// address.
    pub code_instructions: u8,
    pub index_shift: u8,
    pub code_name: u8,
    pub code_file: u8,
    pub code_lines: u8,
    pub code_first_line: u8,
    pub code_version: u8,
    /// The lowest offset of the fields that a stamp covers.
    pub code_start: u8,

    pub text_len: u8,
    pub text_state: u8,
    pub ascii_data: u8,
    pub wide_data: u8,
    /// How far below its thread pointer a thread's `pthread_t` may be.
    pub thread_id_reach: u16,
}

/// One step of the search for the sampled thread's state. The state that the last walk found is tried first.
#[inline(always)]
pub(super) fn seek_thread(walk: &mut InterpreterWalk, memory: &impl TargetMemory) -> Stepped {
    let InterpreterWalk { plan, fields, next, interpreter, summary, .. } = walk;
    let plan = &plan.python;
    if *next == 0 {
        let link = if *interpreter == 0 { plan.interpreters } else { *interpreter + u64::from(plan.next_interpreter) };
        *interpreter = Some(memory.word(link)?).filter(|found| *found != 0).ok_or(WalkEnd::Root)?;
        *next = memory.field(*interpreter, plan.first_thread)?;
        return Ok(());
    }
    let (thread, is_from_list) = (core::mem::take(next), *interpreter != 0);
    if let Err(end) = fields.load(memory, thread, plan.thread_len) {
        return if is_from_list { Err(end) } else { Ok(()) };
    }
    if is_from_list {
        *next = fields.word(plan.thread_next);
    }
    if summary.thread_pointer.wrapping_sub(fields.word(plan.thread_id)) > plan.thread_id_reach.into() {
        return Ok(());
    }
    let optional = |offset| if offset == 0 { 0 } else { fields.word(offset) };
    let (c_frame, base_frame) = (optional(plan.thread_c_frame), optional(plan.thread_base_frame));
    let frame = match plan.thread_frame {
        0 => memory.field(c_frame, plan.c_frame_frame).unwrap_or(0),
        offset => fields.word(offset),
    };
    // A state without frames may be a freed one, or that of another interpreter.
    if frame != 0 && frame != base_frame {
        let collector = memory.field(fields.word(plan.thread_interpreter), plan.collector_is_running);
        (summary.anchor, summary.is_collecting) = (c_frame, collector.unwrap_or(0) as u32);
        (walk.thread, walk.next, walk.last, walk.is_at_frames) = (thread, frame, base_frame, 1);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn next_frame(
    walk: &mut InterpreterWalk,
    memory: &impl TargetMemory,
    push: &mut impl FnMut(&[u64]) -> Option<()>,
) -> Stepped {
    let InterpreterWalk { plan, fields, window, next, last, paths, summary, .. } = walk;
    let (plan, frame) = (&plan.python, *next);
    if frame == 0 || frame == *last {
        return Err(WalkEnd::Root);
    }
    // From 3.11 on, a caller's frame is mostly just below.
    window.cover(memory, frame, plan.frame_len, plan.frame_mark != 0)?;
    *next = window.word(frame, plan.frame_caller);
    let mark = window.int(frame, plan.frame_mark) as u8;
    if plan.first_native_owner != 0 && mark >= plan.first_native_owner {
        if summary.anchor == 0 {
            summary.anchor = frame;
        }
        return send(Stamp(0), true, [Numbered::default()], push);
    }
    let is_entry = plan.frame_mark == 0 || (plan.first_native_owner == 0 && mark != 0);
    let code = window.word(frame, plan.frame_code) & !REFERENCE_TAGS;
    let copy = if plan.frame_copy_index == 0 { 0 } else { window.int(frame, plan.frame_copy_index) };

    let mut start = code.wrapping_add(plan.code_instructions.into());
    if copy != 0 {
        start =
            memory.field(memory.field(code, plan.code_copies)?, u64::from(plan.copies_first) + 8 * u64::from(copy))?;
    }
    // A function that has not begun is just before its first instruction.
    let index = match plan.code_instructions {
        0 => i64::from(window.int(frame, plan.frame_instruction) as i32) >> (plan.index_shift % 8),
        _ => window.word(frame, plan.frame_instruction).wrapping_sub(start) as i64 >> 1,
    };
    let object = Numbered::new(code, index.max(0) as u64);
    send(stamp(plan, code, Stamper::new(), (fields, paths), memory)?, is_entry, [object], push)
}

/// The paths that one walk has read, each as its address and its digest. A stack passes through few files, some of
/// them again and again.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PathDigests([[u64; 2]; 8]);

impl PathDigests {
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(|[address, _]| *address = 0);
    }

    #[inline(always)]
    fn get_or_read(&mut self, path: u64, read: impl FnOnce() -> Result<u64, WalkEnd>) -> Result<u64, WalkEnd> {
        let known = &mut self.0[(path.wrapping_mul(GOLDEN_RATIO) >> 61) as usize];
        if known[0] != path {
            *known = [path, read()?];
        }
        Ok(known[1])
    }
}

#[inline(always)]
pub fn stamp(
    plan: &PythonPlan,
    code: u64,
    mut stamper: Stamper,
    (fields, paths): (&mut Fields, &mut PathDigests),
    memory: &impl TargetMemory,
) -> Result<Stamp, WalkEnd> {
    fields.load_part(memory, code, plan.code_start, plan.code_len)?;
    let (name, file) = (fields.word(plan.code_name), fields.word(plan.code_file));
    let version = if plan.code_version == 0 { 0 } else { fields.int(plan.code_version) };
    stamper.add(u64::from(version) << 32 | u64::from(fields.int(plan.code_first_line)));
    for word in [code, name, file, fields.word(plan.code_lines)] {
        stamper.add_address(word);
    }
    stamper.add_text(0, name, || string_digest::<NAME_BYTES>(plan, name, fields, memory));
    stamper.add_text(1, file, || paths.get_or_read(file, || string_digest::<PATH_BYTES>(plan, file, fields, memory)));
    Ok(stamper.finish())
}

/// A read costs far more than its bytes, so up to `AHEAD` bytes of the text come with its header. Only a longer text
/// takes a second read.
#[inline(always)]
fn string_digest<const AHEAD: u8>(
    plan: &PythonPlan,
    string: u64,
    fields: &mut Fields,
    memory: &impl TargetMemory,
) -> Result<u64, WalkEnd> {
    let left_in_page = string.wrapping_add(plan.ascii_data.into()).wrapping_neg() % PAGE_BYTES;
    let ahead = left_in_page.min(AHEAD.into());
    fields.load_part(memory, string, plan.text_len, plan.ascii_data.wrapping_add(ahead as u8))?;
    let (len, is_ascii) = (fields.word(plan.text_len), fields.int(plan.text_state) as u16 & plan.text_ascii_bit != 0);
    if is_ascii && len < ahead {
        return Ok(if AHEAD <= NAME_BYTES { short_digest } else { long_digest }(fields, plan.ascii_data, len));
    }
    digest(fields, memory, string.wrapping_add(if is_ascii { plan.ascii_data } else { plan.wide_data }.into()), len)
}
