//! What the kernel programs and the agent share: record and map layouts, and the unwind step.
#![cfg_attr(not(test), no_std)]

pub mod config;
pub mod sample;
pub mod tables;
pub mod x86_64;

/// The one seam for architecture-specific code.
pub use x86_64 as arch;
