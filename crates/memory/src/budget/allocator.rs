//! Tunes the C library's allocator, so that it hands freed memory back to the kernel.
#![allow(unsafe_code, reason = "it calls into glibc")]

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Call it before any thread starts.
pub fn configure_allocator() {
    // With one arena, what a thread frees is of use to the others. The thresholds are fixed, or glibc would raise them
    // to the largest block that it has seen, and then keep such blocks. The mmap threshold is low enough for a
    // compressor's state: that is aligned, so the hole that one leaves in the heap is too small for the next.
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 128 << 10), (libc::M_TRIM_THRESHOLD, 2 << 20)]
    {
        // SAFETY: the call has no preconditions.
        unsafe { libc::mallopt(setting, value) };
    }
}

pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// In bytes.
pub struct Resident {
    pub anonymous: usize,
    pub files: usize,
}

/// `/proc/self/statm`. It is kept open, since it is read often, and must be readable when descriptors have run out.
#[derive(Debug)]
pub struct ResidentPages(pub(super) File);

impl ResidentPages {
    pub fn open() -> Option<Self> {
        File::open("/proc/self/statm").ok().map(Self)
    }

    pub fn read(&self) -> Option<Resident> {
        let mut text = [0; 128];
        let len = self.0.read_at(&mut text, 0).ok()?;
        let mut pages = str::from_utf8(&text[..len]).ok()?.split(' ').skip(1);
        let mut bytes = || Some(pages.next()?.parse::<usize>().ok()? * rustix::param::page_size());
        let (all, files) = (bytes()?, bytes()?);
        Some(Resident { anonymous: all.saturating_sub(files), files })
    }
}
