//! The npm packages in `tests/browser`, which drive a browser and check the page's files.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::packages;

const TESTS: &str = "tests/browser";
const ASSETS: &str = "agent/src/server/page/assets";

pub fn provide(shell: &Shell) -> Result<()> {
    packages::install(shell, packages::NODE)?;
    let _there = shell.push_dir(TESTS);
    let install = cmd!(shell, "npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --engine-strict");
    install.run().context("the browser tests and the page's linters need Node.js 18.18 or later")
}

pub fn lint(shell: &Shell) -> Result<()> {
    provide(shell)?;
    let tools = format!("{TESTS}/node_modules/.bin");
    let formatted = cmd!(shell, "{tools}/prettier --print-width 120 --check {ASSETS} {TESTS}").run();
    formatted.context(format!("run {tools}/prettier --print-width 120 --write {ASSETS} {TESTS}"))?;
    cmd!(shell, "{tools}/eslint --config {TESTS}/eslint.config.js --max-warnings 0 {ASSETS} {TESTS}").run()?;
    Ok(cmd!(shell, "{tools}/tsc --project {TESTS}").run()?)
}
