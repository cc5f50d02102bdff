//! The collectors in `tests/peers`, which are built from Go modules.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::folders;

const SOURCES: &str = "tests/peers";
/// Without optimisation and debug information they build sooner, and no test needs either.
const QUICK: [&str; 2] = ["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"];

/// Builds them where the tests look for them. Go's own cache, which all checkouts share, makes a repeat quick.
pub fn provide(shell: &Shell) -> Result<()> {
    let built = shell.create_dir(folders::target().join("tmp/peers"))?;
    let build =
        cmd!(shell, "go build -C {SOURCES} -buildvcs=false {QUICK...} -o {built} ./...").env("CGO_ENABLED", "0");
    build.run().context(format!("the tests need the version of Go that {SOURCES}/go.mod names"))
}

pub fn lint(shell: &Shell) -> Result<()> {
    let unformatted = cmd!(shell, "gofmt -l {SOURCES}").read()?;
    anyhow::ensure!(unformatted.is_empty(), "run gofmt -w on {unformatted}");
    Ok(())
}
