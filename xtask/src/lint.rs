//! Formatters and linters, for each language that is not only a test's workload.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{browser, demo, ebpf, folders, packages, peers};

pub fn run(shell: &Shell) -> Result<()> {
    packages::install(shell, packages::LINTERS)?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    // The tests' profile, so that macros and build scripts are compiled once for both.
    cmd!(shell, "cargo clippy --release --locked --workspace --all-targets -- -D warnings").run()?;
    ebpf::lint(shell)?;
    peers::lint(shell)?;
    browser::lint(shell)?;

    let (workload, output) = (demo::WORKLOAD, shell.create_dir(folders::target().join("demo"))?);
    cmd!(shell, "rustfmt --check --edition 2024 {workload}").run()?;
    cmd!(shell, "clippy-driver --edition 2024 -D warnings --emit metadata --out-dir {output} {workload}").run()?;

    let scripts = cmd!(shell, "git ls-files *.sh .ci/run").read()?;
    Ok(cmd!(shell, "shellcheck").args(scripts.lines()).run()?)
}
