//! The processors that hotspur is built for, and how to compile for one that is not this machine's.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::packages;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Platform {
    #[value(name = "x86-64", aliases = ["x86_64", "amd64"])]
    X86_64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Platform {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// As `uname`, compilers and rpm call it.
    pub fn linux_name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// As Debian and container images call it.
    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.linux_name())
    }

    /// Debian has a compiler of this name whether or not it is a cross compiler.
    pub fn cargo_flags(self) -> Vec<String> {
        let (target, name) = (self.rust_target(), self.linux_name());
        vec![format!("--target={target}"), format!("--config=target.{target}.linker='{name}-linux-gnu-gcc'")]
    }

    /// Installs what `cargo_flags` needs.
    pub fn provide_compilers(self, shell: &Shell) -> Result<()> {
        packages::install(shell, packages::compilers_for(self))?;
        let target = self.rust_target();
        if Path::new(&cmd!(shell, "rustc --print target-libdir --target {target}").read()?).exists() {
            return Ok(());
        }
        cmd!(shell, "rustup target add {target}").run().context(format!("install Rust's library for {target}"))
    }
}
