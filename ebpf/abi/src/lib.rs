//! What the kernel programs and the agent share: record and map layouts, the unwind steps, and the
//! programs' arithmetic, which can be tested here without a kernel.
#![cfg_attr(not(test), no_std)]

pub mod arch;
pub mod interpreters;
pub mod jits;
mod layouts;
mod time;

pub use layouts::{config, deep_stack, exclusions, marks, sample, sections, tables};
pub use time::{thinning, timer, waits};

/// 2^64 over the golden ratio. The high bits of a product with it are a cheap and even hash.
pub const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
