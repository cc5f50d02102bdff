//! What goes with a sample whose stack is copied, so that user space can get past the copy's ends.

use hotspur_abi::arch::{Processor, Register, Registers};
use hotspur_abi::interpreters::TargetMemory;
use hotspur_abi::sections::SampleSection;

use crate::access::kernel::{EventContext, UserMemory};
use crate::access::maps::{self, Scratch, config};

#[inline(always)]
pub fn add_red_zone(scratch: &mut Scratch) {
    let sp = scratch.walk.cursor.sampled.sp();
    scratch.record.add(SampleSection::RedZone, |words| {
        let start = sp.wrapping_sub(size_of_val(words) as u64);
        UserMemory.read(start, bytemuck::cast_slice_mut(words)).map_or(0, |()| words.len())
    });
}

/// Frame pointers may lead on where the copy ends: at its size limit, or on another stack.
///
/// On arm64 the kernel follows them only upwards, while a goroutine's stack lies below its thread's. So they are
/// followed here, where that is safe. Go also keeps a frame's link below the stack pointer.
#[inline(always)]
pub fn add_chain<const HAS_RED_ZONE: bool>(context: EventContext, scratch: &mut Scratch) {
    let is_arm64 = Processor::NATIVE == Processor::Aarch64;
    if is_arm64 && config().walks_interpreters != 0 && scratch.walk.cursor.sampled.is_user_mode() {
        if !HAS_RED_ZONE {
            add_red_zone(scratch);
        }
        // SAFETY: this is a perf event program, and its caller fetches the scratch space anew.
        unsafe { add_own_chain() };
    } else {
        scratch.record.add(SampleSection::FramePointerChain, |frames| context.user_chain(frames));
    }
}

/// The verifier checks a global function by itself. It would otherwise follow the rest of the program once for each
/// length of the chain.
///
/// # Safety
/// As for [`maps::callers_scratch`].
#[cfg_attr(feature = "aarch64", unsafe(no_mangle))]
#[inline(never)]
pub unsafe extern "C" fn add_own_chain() -> u32 {
    // SAFETY: the caller's promise.
    let Some(Scratch { walk, record, .. }) = (unsafe { maps::callers_scratch() }) else { return 0 };
    record.add(SampleSection::FramePointerChain, |frames| follow(&walk.cursor.sampled, frames));
    1
}

/// Like the kernel's, the chain starts with the interrupted instruction. Returns its length.
#[inline(always)]
fn follow(registers: &Registers, frames: &mut [u64]) -> usize {
    let mut record = [registers.get(Register::X29), registers.ip()];
    for (index, frame) in frames.iter_mut().enumerate() {
        *frame = registers.unsigned(record[1]);
        if UserMemory.read(record[0], bytemuck::bytes_of_mut(&mut record)).is_none() {
            return index + 1;
        }
    }
    frames.len()
}
