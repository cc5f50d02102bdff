//! Tells the kernel which processes the rules leave out, so that it takes no stacks of them.
//!
//! Their samples still come, and each is judged by the rules. So an exclusion that no longer holds ends by itself.

use std::sync::atomic::Ordering::Relaxed;

use hotspur_abi::exclusions::exclusion_slot;

use crate::SharedMemory;

/// A new program's command line may not be there yet, so its first samples are judged on too little.
const SETTLING_NANOS: u64 = 100_000_000;

/// The slots of [`hotspur_abi::exclusions`].
pub struct KernelExclusions(pub SharedMemory);

impl KernelExclusions {
    /// Takes in the rules' verdict on a sample. One from before the process's last exec says nothing of its program now.
    pub(super) fn note(&self, pid: u32, sampled_at: u64, is_excluded: bool) {
        let change = |known: u64| match (known == u64::from(pid), is_excluded) {
            (true, false) => Some(0),
            (false, true) => (known.saturating_add(SETTLING_NANOS) <= sampled_at).then_some(pid.into()),
            _ => None,
        };
        if let Some(slot) = self.0.words().get(exclusion_slot(pid) as usize) {
            _ = slot.fetch_update(Relaxed, Relaxed, change);
        }
    }
}

#[cfg(test)]
mod tests {
    use hotspur_abi::exclusions::EXCLUSION_SLOTS;

    use super::*;

    #[test]
    fn only_a_verdict_on_the_settled_program_of_a_slots_own_pid_counts() {
        let (exec, pid, neighbour) = (9 * SETTLING_NANOS, 7, 7 + EXCLUSION_SLOTS);
        let exclusions = KernelExclusions(SharedMemory::private(4096).unwrap());
        exclusions.0.words()[7].store(exec, Relaxed);
        let after = |pid, sampled_at, is_excluded| {
            exclusions.note(pid, sampled_at, is_excluded);
            exclusions.0.words()[7].load(Relaxed)
        };
        assert_eq!([after(pid, exec - 1, true), after(pid, exec + 1, true), after(pid, 2 * exec, false)], [exec; 3]);
        assert_eq!([after(pid, 2 * exec, true), after(neighbour, 2 * exec, false)], [7, 7]);
        assert_eq!(after(pid, 2 * exec, false), 0);
    }
}
