//! A file mapping that survives the file being cut short.
//!
//! Reading a mapped page past a file's end raises SIGBUS. The handler here replaces the whole mapping
//! with zeros and marks it as damaged, so the read goes on and its result can be thrown away.
#![allow(unsafe_code, reason = "memory mapping and a signal handler")]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, mem, ptr};

use memmap2::{Mmap, UncheckedAdvice};
use rustix::mm::{MapFlags, ProtFlags};

const MAX_MAPS: usize = 8192;

/// The signal handler may take no lock, so it finds mappings in a fixed table of atomics.
static SLOTS: [Slot; MAX_MAPS] =
    [const { Slot { start: AtomicUsize::new(0), len: AtomicUsize::new(0), damaged: AtomicBool::new(false) } };
        MAX_MAPS];

struct Slot {
    start: AtomicUsize,
    len: AtomicUsize,
    damaged: AtomicBool,
}

pub struct GuardedMap {
    map: Mmap,
    slot: &'static Slot,
}

impl GuardedMap {
    pub fn new(file: &File) -> io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        // SAFETY: another process can change these bytes. They are only read as plain data through
        // bounds-checked parsers, and the handler covers pages that vanish.
        let map = unsafe { Mmap::map(file)? };
        let claim = |slot: &&Slot| slot.start.compare_exchange(0, map.as_ptr() as usize, SeqCst, SeqCst).is_ok();
        let slot = SLOTS.iter().find(claim).ok_or_else(|| io::Error::other("too many files are mapped"))?;
        slot.damaged.store(false, SeqCst);
        slot.len.store(map.len(), SeqCst);
        Ok(Self { map, slot })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn release_pages(&self) {
        // SAFETY: the mapping is never written, so its pages come back from the file as they were.
        let _best_effort = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// Whether the file was cut short under a read. If so, all bytes now read as zero.
    pub fn is_damaged(&self) -> bool {
        self.slot.damaged.load(SeqCst)
    }
}

impl Drop for GuardedMap {
    fn drop(&mut self) {
        self.slot.len.store(0, SeqCst);
        self.slot.start.store(0, SeqCst);
    }
}

fn install_handler() {
    // SAFETY: zeros are a valid `sigaction`, and the handler does only what a signal handler may.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes valid information to a handler installed with SA_SIGINFO.
    let address = unsafe { (*info).si_addr() } as usize;
    for slot in &SLOTS {
        let (start, len) = (slot.start.load(SeqCst), slot.len.load(SeqCst));
        if address.wrapping_sub(start) < len {
            slot.damaged.store(true, SeqCst);
            let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
            // SAFETY: the range is a live `GuardedMap`, which the faulting thread has borrowed.
            if unsafe { rustix::mm::mmap_anonymous(start as *mut c_void, len, ProtFlags::READ, flags) }.is_ok() {
                return;
            }
        }
    }
    // SAFETY: both calls are allowed in a handler. The signal is not ours, so it ends the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_cut_short_reads_as_zeros_and_is_marked() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 65536]).unwrap();
        let map = GuardedMap::new(&file).unwrap();
        assert_eq!((map.bytes()[40000], map.is_damaged()), (7, false));
        file.set_len(10).unwrap();
        assert_eq!(std::hint::black_box(map.bytes())[50000], 0);
        assert!(map.is_damaged());
    }
}
