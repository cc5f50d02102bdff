//! Safe forms of the kernel helpers.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_USER_STACK, bpf_perf_event_data, bpf_perf_event_value};
use aya_ebpf::helpers::generated as helpers;
use bytemuck::Pod;
use hotspur_abi::arch::Registers;
use hotspur_abi::interpreters::TargetMemory;

/// What a perf event program is called with.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct EventContext(*mut bpf_perf_event_data);

/// What the context points to as the kernel sees it: `struct bpf_perf_event_data_kern`.
#[derive(Clone, Copy)]
pub struct ContextPointers {
    pub registers: u64,
    pub data: u64,
    pub event: u64,
}

impl EventContext {
    #[inline(always)]
    pub fn pointers(self) -> Option<ContextPointers> {
        let [registers, data, event] = read::<[u64; 3]>(self.0 as u64)?;
        Some(ContextPointers { registers, data, event })
    }

    /// Fills in the branch records, and returns how many words they take.
    #[inline(always)]
    pub fn branch_records(self, words: &mut [u64]) -> usize {
        let size = size_of_val(words) as u32;
        // SAFETY: the size is that of the buffer.
        let bytes = unsafe { helpers::bpf_read_branch_records(self.0, words.as_mut_ptr().cast(), size, 0) };
        bytes.max(0) as usize / 8
    }

    /// Nanoseconds for which the event has been counting.
    #[inline(always)]
    pub fn running_time(self) -> Option<u64> {
        let mut value = bpf_perf_event_value { counter: 0, enabled: 0, running: 0 };
        // SAFETY: the size is that of the buffer.
        let status = unsafe { helpers::bpf_perf_prog_read_value(self.0, &raw mut value, size_of_val(&value) as u32) };
        (status == 0).then_some(value.running)
    }

    /// Fills in the kernel stack, and returns its depth.
    #[inline(always)]
    pub fn kernel_stack(self, frames: &mut [u64]) -> usize {
        self.stack(frames, 0)
    }

    /// The same for the user stack, by frame pointers. perf's own code reads it, which is safe on every kernel.
    #[inline(always)]
    pub fn user_chain(self, frames: &mut [u64]) -> usize {
        self.stack(frames, BPF_F_USER_STACK.into())
    }

    #[inline(always)]
    fn stack(self, frames: &mut [u64], flags: u64) -> usize {
        let size = size_of_val(frames) as u32;
        // SAFETY: the size is that of the buffer.
        let bytes = unsafe { helpers::bpf_get_stack(self.0.cast(), frames.as_mut_ptr().cast(), size, flags) };
        bytes.max(0) as usize / 8
    }

    #[inline(always)]
    pub fn for_aya(self) -> aya_ebpf::programs::PerfEventContext {
        aya_ebpf::programs::PerfEventContext::new(self.0)
    }
}

/// Reads kernel memory; a bad address only makes it fail.
#[inline(always)]
pub fn read<T: Pod>(address: u64) -> Option<T> {
    // SAFETY: the helper checks the address, and any bytes are a valid `T`.
    unsafe { aya_ebpf::helpers::bpf_probe_read_kernel(address as *const T).ok() }
}

#[inline(always)]
pub fn read_registers(registers: &mut Registers, address: u64) -> Option<()> {
    let bytes = bytemuck::cast_slice_mut(registers.words_mut());
    // SAFETY: as for `read`.
    unsafe { aya_ebpf::helpers::bpf_probe_read_kernel_buf(address as *const u8, bytes).ok() }
}

#[inline(always)]
pub fn read_user(address: u64) -> Option<u64> {
    // SAFETY: as for `read`.
    unsafe { aya_ebpf::helpers::bpf_probe_read_user(address as *const u64).ok() }
}

/// The memory of the current process.
pub struct UserMemory;

impl TargetMemory for UserMemory {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: the helper checks the address.
        unsafe { aya_ebpf::helpers::bpf_probe_read_user_buf(address as *const u8, into).ok() }
    }
}

/// Writes the name of the kernel's function at an address, and a zero after it. Linux 5.13 on.
#[inline(always)]
pub fn write_symbol(mut address: u64, into: &mut [u8]) {
    static FORMAT: [u8; 4] = *b"%ps\0";
    // SAFETY: the sizes are those of the buffer and of the one argument.
    unsafe {
        helpers::bpf_snprintf(into.as_mut_ptr().cast(), into.len() as u32, FORMAT.as_ptr().cast(), &raw mut address, 8)
    };
}

#[inline(always)]
pub fn monotonic_time() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { helpers::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { helpers::bpf_get_prandom_u32() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { helpers::bpf_get_current_task() }
}

/// As the first pid namespace has them.
#[inline(always)]
pub fn current_pid_and_tid() -> (u32, u32) {
    let both = aya_ebpf::helpers::bpf_get_current_pid_tgid();
    ((both >> 32) as u32, both as u32)
}

#[inline(always)]
pub fn current_thread_name(name: &mut [u8; 16]) {
    // SAFETY: the size is that of the buffer.
    unsafe { helpers::bpf_get_current_comm(name.as_mut_ptr().cast(), 16) };
}

/// The address of the registers that the current task had when it entered the kernel. Linux 5.15 on.
#[inline(always)]
pub fn saved_user_registers() -> u64 {
    // SAFETY: it is given the kind of pointer that it asks for.
    unsafe { helpers::bpf_task_pt_regs(helpers::bpf_get_current_task_btf()) as u64 }
}

/// Calls `body` until it returns 1, at most `times` times; the verifier checks it only once. Linux 5.17 on.
#[inline(always)]
pub fn repeat<T>(times: u32, state: &mut T, body: extern "C" fn(u64, &mut T) -> u64) {
    // SAFETY: the kernel calls `body` with `state`, and only before it returns.
    unsafe { helpers::bpf_loop(times, body as *mut c_void, core::ptr::from_mut(state).cast(), 0) };
}
