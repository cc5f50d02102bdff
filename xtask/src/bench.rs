//! Runs the benchmarks in `tests/bench`.

use anyhow::Result;
use xshell::Shell;

use crate::{cargo, packages, test};

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    packages::install(shell, packages::BENCHMARKS)?;
    let [benchmarks] = cargo::executables(shell, &["--bench", "bench"], ["bench"])?;
    test::run_live(shell, &benchmarks, arguments)
}
