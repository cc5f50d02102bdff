//! A thread's pointer on arm64.
//!
//! A program sets that register itself, and the kernel notes its value only when the thread leaves a CPU. So after an
//! exec, a thread that has a CPU to itself goes on with the previous program's pointer on record, often for a second.

use super::TargetMemory;

/// The C library's structure for a thread, to which a `pthread_t` points, lies just below the thread pointer and is
/// smaller than this. Another thread's is farther away, since a stack lies between.
pub const ARM64_THREAD_BYTES: u16 = 4096;

/// How far above its robust list glibc's structure may end. It is about 1,600 bytes.
const DISTANCES: core::ops::Range<u64> = 1024..3072;
const ALIGNMENT: u64 = 16;
/// Where glibc's table of thread-local storage has the address of the first module's.
const FIRST_MODULE: u64 = 16;

/// `noted` is the kernel's record. `robust_list` is 0, or a field of the thread's structure that the C library has told
/// the kernel of, as glibc does at once.
#[inline(always)]
pub fn arm64_thread_pointer(noted: u64, robust_list: u64, memory: &impl TargetMemory) -> u64 {
    let is_just_above = |address: u64, other: u64| address.wrapping_sub(other) < ARM64_THREAD_BYTES.into();
    if robust_list == 0 || is_just_above(noted, robust_list) {
        return noted;
    }
    // The thread pointer points to the table's address, and the first module's storage follows two words later.
    let leads_back = |pointer: &u64| {
        let storage = memory.word(*pointer).and_then(|table| memory.field(table, FIRST_MODULE));
        storage.is_ok_and(|storage| is_just_above(storage, pointer.wrapping_add(16)))
    };
    let steps = DISTANCES.start / ALIGNMENT..DISTANCES.end / ALIGNMENT;
    steps.map(|step| (robust_list & !(ALIGNMENT - 1)).wrapping_add(step * ALIGNMENT)).find(leads_back).unwrap_or(noted)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any other word is 0.
    struct Words<'a>(&'a [(u64, u64)]);

    impl TargetMemory for Words<'_> {
        fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
            let word = self.0.iter().find(|(place, _)| *place == address).map_or(0, |(_, word)| *word);
            (address >= 4096).then(|| into.copy_from_slice(&word.to_le_bytes()))
        }
    }

    #[test]
    fn a_pointer_from_before_an_exec_is_replaced_only_by_one_that_leads_back_to_itself() {
        let (stale, list, real, table) = (0x9000_0000, 0x5000_00e0, 0x5000_0740, 0x5000_0f00);
        let memory = Words(&[(real - 32, table + 64), (real, table), (table + 16, real + 16)]);
        assert_eq!(arm64_thread_pointer(stale, list, &memory), real);
        assert_eq!(arm64_thread_pointer(real, list, &Words(&[])), real);
        assert_eq!(arm64_thread_pointer(stale, 0, &memory), stale);
        assert_eq!(arm64_thread_pointer(stale, list, &Words(&[(real, table)])), stale);
    }
}
