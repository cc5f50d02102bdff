//! A Python that can write a perf map, which takes version 3.12.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::folders;

const PRINT_PATH_IF_ABLE: &str = "import sys; assert sys.version_info >= (3, 12); print(sys.executable)";

/// Links the system's, or else conda-forge's, to where the tests look for it.
pub fn provide(shell: &Shell) -> Result<()> {
    let python = match cmd!(shell, "python3 -c {PRINT_PATH_IF_ABLE}").ignore_stderr().read() {
        Ok(path) => PathBuf::from(path),
        Err(_) => {
            let prefix = folders::cache()?.join("python");
            if !prefix.join("bin/python3").exists() {
                cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge python=3.13")
                    .run()
                    .context("the tests need Python 3.12 or later: make it `python3`, or install micromamba")?;
            }
            prefix.join("bin/python3")
        }
    };
    let link = shell.create_dir(folders::target().join("tmp"))?.join("python3");
    let _none_yet = fs::remove_file(&link);
    Ok(symlink(python, link)?)
}
