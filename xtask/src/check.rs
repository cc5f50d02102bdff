//! The fast loop: what can be checked without root, a release build or a guest.

use anyhow::Result;
use xshell::Shell;

use crate::{lint, packages, unit_tests};

pub fn run(shell: &Shell, filter: &str) -> Result<()> {
    packages::install(shell, packages::UNIT_TESTS)?;
    lint::workspace(shell)?;
    unit_tests::run(shell, filter)
}
