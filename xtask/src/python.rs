//! A Python that can write a perf map, which takes version 3.12.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::conda;

const PRINT_PATH_IF_ABLE: &str = "import sys; assert sys.version_info >= (3, 12); print(sys.executable)";

/// Links the system's, or else conda-forge's, to where the tests look for it.
pub fn provide(shell: &Shell) -> Result<()> {
    let python = match cmd!(shell, "python3 -c {PRINT_PATH_IF_ABLE}").ignore_stderr().read() {
        Ok(path) => PathBuf::from(path),
        Err(_) => conda::install(shell, "python", &["python=3.13"], &["python3"])
            .context("the tests need Python 3.12 or later, and `python3` is not that")?
            .join("python3"),
    };
    conda::link(shell, &python, "python3")
}
