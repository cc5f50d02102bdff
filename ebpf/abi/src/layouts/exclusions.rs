//! Which processes the agent's rules leave out. The kernel sends their samples without stacks, only to be counted.
//!
//! Pids share a few slots. The agent writes an excluded pid to its slot. At a fork or an exec, the kernel writes the
//! time instead, which ends the exclusion. A time is greater than any pid.

pub const EXCLUSION_SLOTS: u32 = 4096;

#[inline(always)]
pub fn exclusion_slot(pid: u32) -> u32 {
    pid % EXCLUSION_SLOTS
}
