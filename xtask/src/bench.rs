//! Runs the benchmarks in `tests/bench`.

use anyhow::Result;
use xshell::Shell;

use crate::{cargo, interpreters, packages, test};

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    packages::install(shell, &[packages::BENCHMARKS, packages::INTERPRETER_TESTS].concat())?;
    interpreters::provide_for_ci(shell)?;
    let [benchmarks] = cargo::executables(shell, &cargo::SHIPPED, &["--bench", "bench"], ["bench"])?;
    test::run_live(shell, &benchmarks, arguments)
}
