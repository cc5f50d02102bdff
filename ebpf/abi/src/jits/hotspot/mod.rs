//! HotSpot. All of its generated code lies in the code cache, in blobs that each start with a header.
//!
//! A compiled method's frame has the size that its header states, and keeps no frame pointer. Its object is the blob,
//! numbered with the instruction's offset. An interpreted frame hangs on the frame pointer. Its object is the `Method`,
//! numbered with the bytecode's index.

mod aarch64;
mod interpreted;
mod x86_64;

use bytemuck::{Pod, Zeroable};
pub use interpreted::method_stamp;

use super::{JitFrame, JitStep};
use crate::arch::{Cursor, Processor, Register};
use crate::interpreters::{Fields, Numbered, Stamp, Stamper, TargetMemory};
use crate::sample::{Frame, StackEnd};

/// Hops through the segment map to a blob's start. Each goes back up to 254 segments, so this is enough for the largest
/// blobs.
const MAX_HOPS: usize = 24;
const FREE_SEGMENT: u8 = 0xff;
/// How the name of the blobs between interpreted and compiled code starts.
const ADAPTERS: u64 = u64::from_le_bytes(*b"I2C/C2I ");

/// A part of the code cache.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodeHeap {
    pub start: u64,
    pub len: u64,
    /// A byte for each segment: how many segments to go back towards the start of its blob.
    pub segment_map: u64,
}

/// Offsets are in bytes. Each `_len` covers the fields that are read.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct HotSpotPlan {
    pub heaps: [CodeHeap; 3],
    /// Where Java code returns to when native code has called it.
    pub call_stub_return: u64,
    pub interpreter: u64,
    pub interpreter_len: u32,
    /// From the interpreter's start: the code that builds a method's frame.
    pub method_entries: u32,
    pub method_entries_len: u32,

    /// The size of the header tells a compiled method from the other blobs.
    pub compiled_header_bytes: u16,
    pub compiled_id: u16,
    pub compiled_original_pc: u16,
    pub segment_bits: u8,
    pub block_header_bytes: u8,

    pub blob_len: u8,
    pub blob_name: u8,
    pub blob_bytes: u8,
    pub blob_header_bytes: u8,
    pub blob_frame_words: u8,
    pub blob_frame_complete: u8,
    pub blob_code: u8,
    pub compiled_deoptimizer: u8,
    /// Whether `blob_code` and the two deoptimizer fields hold distances from the blob, and not addresses.
    pub has_distances: u8,

    /// How far below the frame pointer an interpreted frame saves its bytecode pointer.
    pub frame_bytecode: u8,
    pub method_constant: u8,
    pub constant_len: u8,
    pub constant_pool: u8,
    pub constant_code_bytes: u8,
    pub constant_name: u8,
    pub pool_class: u8,
    pub class_name: u8,
    /// Where the reference count starts in a symbol's first word. Those 16 bits change, so stamps leave them out.
    pub symbol_count_bit: u8,
    /// Like `compiled_deoptimizer`, for calls through method handles.
    pub compiled_handle_deoptimizer: u8,

    /// On arm64, the number of the register in which a method's entry is given its caller's stack pointer.
    pub callers_sp_register: u8,
    /// On arm64, the parts of the method entries that run with a whole frame, as a start and a length. There is one
    /// each for plain and native methods, synchronized or not.
    pub framed_entries: [[u16; 2]; 4],
}

impl HotSpotPlan {
    #[inline(always)]
    pub fn is_in_interpreter(&self, address: u64) -> bool {
        address.wrapping_sub(self.interpreter) < self.interpreter_len.into()
    }

    /// The address's distance from the start of the method entries, if it lies in them.
    #[inline(always)]
    fn place_in_entries(&self, address: u64) -> Option<u64> {
        let place = address.wrapping_sub(self.interpreter).wrapping_sub(self.method_entries.into());
        (place < self.method_entries_len.into()).then_some(place)
    }

    #[inline(always)]
    fn heap_of(&self, address: u64) -> Option<&CodeHeap> {
        self.heaps.iter().find(|heap| address.wrapping_sub(heap.start) < heap.len)
    }

    /// The address that a field of the header gives, directly or as a distance from the blob. `fields` has the header.
    #[inline(always)]
    pub fn address_in(&self, blob: u64, fields: &Fields, field: u8) -> u64 {
        if self.has_distances != 0 { blob.wrapping_add(fields.int(field).into()) } else { fields.word(field) }
    }

    /// Loads the blob's header, and tells whether it is a compiled method.
    #[inline(always)]
    pub fn load_blob(&self, blob: u64, fields: &mut Fields, memory: &impl TargetMemory) -> Option<bool> {
        fields.load(memory, blob, self.blob_len).ok()?;
        Some(fields.int(self.blob_header_bytes) as u16 == self.compiled_header_bytes)
    }

    /// A number for the stamp, which tells a frame from others in its blob. In a compiled method it is odd, and has the
    /// offset and whether that is a return address, since the lines depend on both.
    #[inline(always)]
    pub fn place(&self, is_compiled: bool, offset: u64, frame: Frame) -> u64 {
        let compiled = offset.min(Numbered::UNKNOWN) << 2 | u64::from(frame.is_return()) << 1 | 1;
        if is_compiled { compiled } else { u64::from(frame.address() == self.call_stub_return) << 1 }
    }

    /// Tells a blob from a later one at its address: a compiled method by its compile id, which is never reused, and
    /// any other by its name.
    #[inline(always)]
    pub fn blob_stamp(&self, blob: u64, place: u64, fields: &Fields, memory: &impl TargetMemory) -> Stamp {
        let mut stamper = Stamper::new();
        let number = if place & 1 == 0 { 0 } else { memory.field(blob, self.compiled_id).unwrap_or(0) as u32 };
        for word in [blob, fields.word(self.blob_name), place << 32 | u64::from(number)] {
            stamper.add(word);
        }
        stamper.finish()
    }
}

/// One frame, and the ways to read around it.
struct JavaFrame<'a, Stack, Memory> {
    plan: &'a HotSpotPlan,
    cursor: &'a mut Cursor,
    fields: &'a mut Fields,
    stack: &'a Stack,
    memory: &'a Memory,
    named: Option<JitFrame>,
}

/// What a step found.
#[derive(Clone, Copy)]
struct Caller {
    address: u64,
    sp: u64,
    /// The frame pointer.
    fp: u64,
}

/// What a blob's header says about a frame in its code.
struct Blob {
    start: u64,
    bytes: u32,
    /// The address of its name.
    name: u64,
    is_compiled: bool,
    /// With the return address. It is 0 if the code has no frame, or none of a fixed size.
    frame_bytes: u64,
    is_past_prologue: bool,
    /// The frame's address. For a deoptimised frame, it is the original one.
    place: u64,
}

impl Blob {
    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.into()
    }

    /// Where a whole frame that starts at `sp` has its caller's frame pointer.
    #[inline(always)]
    fn link(&self, sp: u64) -> u64 {
        sp.wrapping_add(self.frame_bytes).wrapping_sub(16)
    }
}

#[inline(always)]
pub(super) fn step(
    plan: &HotSpotPlan,
    cursor: &mut Cursor,
    fields: &mut Fields,
    stack: &impl Fn(u64) -> Option<u64>,
    memory: &impl TargetMemory,
) -> JitStep {
    let address = cursor.frame().address();
    let Some(heap) = plan.heap_of(address) else { return JitStep::by_frame_pointer(cursor, stack) };
    let mut frame = JavaFrame { plan, cursor, fields, stack, memory, named: None };
    let caller = if plan.is_in_interpreter(address) { frame.leave_interpreted() } else { frame.leave_blob(heap) };
    JitStep { frame: frame.named, outcome: caller.and_then(|it| cursor.return_to(it.address, it.sp, it.fp)) }
}

impl<Stack: Fn(u64) -> Option<u64>, Memory: TargetMemory> JavaFrame<'_, Stack, Memory> {
    #[inline(always)]
    fn word(&self, address: u64) -> Result<u64, StackEnd> {
        (self.stack)(address).ok_or(StackEnd::Unreadable)
    }

    #[inline(always)]
    fn register(&mut self, register: Register) -> Result<u64, StackEnd> {
        self.cursor.value_of(register, self.stack)
    }

    /// For a frame that has the frame pointer saved at `link`, and the return address above that.
    #[inline(always)]
    fn linked_at(&self, link: u64) -> Result<Caller, StackEnd> {
        let address = self.cursor.sampled.unsigned(self.word(link.wrapping_add(8))?);
        Ok(Caller { address, sp: link.wrapping_add(16), fp: self.word(link)? })
    }

    #[inline(always)]
    fn leave_interpreted(&mut self) -> Result<Caller, StackEnd> {
        // By default the frame is named after the interpreter itself: one that is half built or half torn down has no
        // method.
        self.named = Some(JitFrame { stamp: Stamper::new().finish(), object: Numbered::default() });
        match self.cursor.processor() {
            Processor::X86_64 => self.leave_interpreted_x86_64(),
            Processor::Aarch64 => self.leave_interpreted_aarch64(),
        }
    }

    #[inline(always)]
    fn leave_blob(&mut self, heap: &CodeHeap) -> Result<Caller, StackEnd> {
        let blob = self.name_blob(heap)?;
        match self.cursor.processor() {
            Processor::X86_64 => self.leave_blob_x86_64(&blob),
            Processor::Aarch64 => self.leave_blob_aarch64(&blob),
        }
    }

    #[inline(always)]
    fn find_blob(&self, heap: &CodeHeap) -> Option<u64> {
        let bits = self.plan.segment_bits % 32;
        let mut segment = self.cursor.frame().instruction().wrapping_sub(heap.start) >> bits;
        for _ in 0..MAX_HOPS {
            let mut hop = [0];
            self.memory.read(heap.segment_map.wrapping_add(segment), &mut hop)?;
            match hop {
                [0] => {
                    return Some(
                        heap.start.wrapping_add(segment << bits).wrapping_add(self.plan.block_header_bytes.into()),
                    );
                }
                [FREE_SEGMENT] => break,
                [hop] => segment = segment.wrapping_sub(hop.into()),
            }
        }
        None
    }

    #[inline(always)]
    fn name_blob(&mut self, heap: &CodeHeap) -> Result<Blob, StackEnd> {
        let (plan, frame, sp) = (self.plan, self.cursor.frame(), self.cursor.stack_pointer());
        let blob = self.find_blob(heap).ok_or(StackEnd::NoUnwindInfo)?;
        let is_compiled = plan.load_blob(blob, self.fields, self.memory).ok_or(StackEnd::NoUnwindInfo)?;
        let (code, mut address) = (plan.address_in(blob, self.fields, plan.blob_code), frame.address());
        // A deoptimised frame returns to a handler instead, and keeps its original return address in a slot.
        let is_handler = address == plan.address_in(blob, self.fields, plan.compiled_deoptimizer)
            || address == plan.address_in(blob, self.fields, plan.compiled_handle_deoptimizer);
        if is_compiled && frame.is_return() && is_handler {
            let slot = self.memory.field(blob, plan.compiled_original_pc).unwrap_or(0) as u32;
            address = self.word(sp.wrapping_add(slot.into()))?;
        }
        let offset = address.wrapping_sub(code);
        let stamp = plan.blob_stamp(blob, plan.place(is_compiled, offset, frame), self.fields, self.memory);
        self.named = Some(JitFrame { stamp, object: Numbered::new(blob, offset) });

        let frame_bytes = 8 * u64::from((self.fields.int(plan.blob_frame_words) as i32).max(0) as u32);
        Ok(Blob {
            start: blob,
            bytes: self.fields.int(plan.blob_bytes),
            name: self.fields.word(plan.blob_name),
            is_compiled,
            frame_bytes,
            is_past_prologue: offset >= u64::from(self.fields.int(plan.blob_frame_complete) as u16),
            place: address,
        })
    }

    /// The first eight bytes of the blob's name. Only code that states no frame size is told apart by that.
    #[inline(always)]
    fn kind_of(&self, blob: &Blob) -> u64 {
        if blob.is_compiled || blob.frame_bytes != 0 { 0 } else { self.memory.word(blob.name).unwrap_or(0) }
    }

    #[inline(always)]
    fn could_return_to(&mut self, address: u64) -> bool {
        self.plan.is_in_interpreter(address)
            || (self.plan.heap_of(address).is_some()
                && match self.cursor.processor() {
                    Processor::X86_64 => x86_64::follows_a_call(self.fields, self.memory, address),
                    Processor::Aarch64 => aarch64::follows_a_call(self.memory, address),
                })
    }
}
