//! What the kernel programs and the agent share: record and map layouts, the unwind step, and the
//! programs' arithmetic, which can be tested here without a kernel.
#![cfg_attr(not(test), no_std)]

mod layouts;
mod time;
pub mod x86_64;

pub use layouts::{config, sample, sections, tables};
pub use time::{timer, waits};
/// The one seam for architecture-specific code.
pub use x86_64 as arch;
