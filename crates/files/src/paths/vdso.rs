//! The code that the kernel maps into every process.

use std::fs;

use hotspur_binary::Image;
use hotspur_memory::MemoryBudget;

/// The agent's own vDSO, which is that of every 64-bit process.
#[allow(unsafe_code, reason = "the vDSO is in no file")]
pub fn own_vdso(budget: &MemoryBudget) -> Option<Image> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.split_whitespace().nth(5) == Some("[vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
    // SAFETY: the kernel keeps this range mapped, readable and constant for the life of the process.
    Image::from_bytes(unsafe { std::slice::from_raw_parts(start as *const u8, end - start) }.to_vec(), budget).ok()
}
