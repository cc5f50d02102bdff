//! Unwinding. It does no I/O, so the kernel and the agent run the very same step.
//!
//! A stack's registers say which processor it is from, so any machine can unwind any recording. Only a kernel program
//! is built for one processor.

mod aarch64;
mod cursor;
mod registers;
mod rule;
mod x86_64;

pub use aarch64::{ArmFrame, Kept};
pub use cursor::Cursor;
pub use registers::{Register, Registers};
pub use rule::{Cfa, PackedRule, Rule, Saved};

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    X86_64,
    Aarch64,
}

impl Processor {
    /// The one that this code is built for.
    pub const NATIVE: Self = if cfg!(any(target_arch = "aarch64", all(target_arch = "bpf", feature = "aarch64"))) {
        Self::Aarch64
    } else {
        Self::X86_64
    };

    /// By its name in `uname -m`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }
}
