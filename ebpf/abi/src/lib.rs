//! What the kernel programs and the agent share: record and map layouts, the unwind step, and the
//! programs' arithmetic, which can be tested here without a kernel.
#![cfg_attr(not(test), no_std)]

pub mod config;
pub mod sample;
pub mod sections;
pub mod tables;
pub mod timer;
pub mod waits;
pub mod x86_64;

/// The one seam for architecture-specific code.
pub use x86_64 as arch;
