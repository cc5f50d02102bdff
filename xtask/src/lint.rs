//! Formatters and linters, for each language. Tests' workloads get a lighter check.

use std::thread;

use anyhow::{Result, anyhow};
use xshell::{Shell, cmd};

use crate::cargo::{TESTED, quick_settings};
use crate::{browser, demo, ebpf, folders, packages, peers, python};

pub fn run(shell: &Shell) -> Result<()> {
    packages::install(shell, packages::LINTERS)?;
    // The other linters take one core, and so does much of clippy's run.
    let own_shell = shell.clone();
    let others = thread::spawn(move || beside_the_workspace(&own_shell));
    let outcome = workspace(shell);
    outcome.and(others.join().map_err(|_| anyhow!("linting failed"))?)
}

fn beside_the_workspace(shell: &Shell) -> Result<()> {
    ebpf::lint(shell)?;
    peers::lint(shell)?;
    browser::lint(shell)?;
    interpreted_workloads(shell)?;

    let (workload, output) = (demo::WORKLOAD, shell.create_dir(folders::target().join("demo"))?);
    cmd!(shell, "rustfmt --check --edition 2024 {workload}").run()?;
    cmd!(shell, "clippy-driver --edition 2024 -D warnings --emit metadata --out-dir {output} {workload}").run()?;

    let scripts = cmd!(shell, "git ls-files *.sh .ci/run").read()?;
    Ok(cmd!(shell, "shellcheck").args(scripts.lines()).run()?)
}

fn interpreted_workloads(shell: &Shell) -> Result<()> {
    let ruff = python::install(shell, &["ruff==0.12.0"])?.join("bin/ruff");
    let settings = ["--no-cache", "--line-length=120", "--target-version=py39", "tests/programs"];
    cmd!(shell, "{ruff} check {settings...}").run()?;
    cmd!(shell, "{ruff} format --check {settings...}").run()?;
    for (pattern, check) in [("*.rb", ["ruby", "-wc"]), ("*.ru", ["ruby", "-wc"]), ("*.php", ["php", "-l"])] {
        for file in cmd!(shell, "git ls-files {pattern}").read()?.lines() {
            shell.cmd(check[0]).args([check[1], file]).quiet().read()?;
        }
    }
    Ok(())
}

pub fn workspace(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    // The tests' profile, so that macros and build scripts are compiled once for both.
    let settings = &quick_settings(shell)?;
    // `--all-targets` leaves out `e2e`, which is not in the default set of tests.
    for targets in ["--all-targets", "--test=e2e"] {
        cmd!(shell, "cargo clippy {TESTED...} {settings...} --workspace {targets} -- -D warnings").quiet().run()?;
    }
    Ok(())
}
