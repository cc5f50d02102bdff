//! Runs every test.

use std::path::Path;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Shell, cmd};

use crate::cargo::EndToEnd;
use crate::platform::Platform;
use crate::privilege::{as_root, ordinary_user};
use crate::{browser, conda, dist, folders, interpreters, packages, peers, python, unit_tests, vm};

pub fn run(shell: &Shell, filter: &str) -> Result<()> {
    ensure!(Platform::HOST == Platform::X86_64, "this needs an x86-64 machine: try `cargo xtask vm --arch arm64`");
    // apt may replace the linker, so it runs before the build. The other tools are fetched while the build runs.
    let needs = [packages::UNIT_TESTS, packages::LIVE_TESTS, packages::GUESTS, packages::DIST, packages::NODE];
    let for_arm64 = [packages::ARM64_GUESTS, packages::compilers_for(Platform::Arm64)];
    let for_interpreters = [packages::INTERPRETERS, packages::INTERPRETER_TESTS];
    packages::install(shell, &[needs.concat(), for_arm64.concat(), for_interpreters.concat()].concat())?;
    let own_shell = shell.clone();
    let tools = thread::spawn(move || provide_tools(&own_shell));
    let builds = EndToEnd::build(shell).and_then(|own| Ok([own, EndToEnd::build_for_arm64_guests(shell)?]));
    tools.join().map_err(|_| anyhow!("installing the tools failed"))??;
    let builds = builds?;

    unit_tests::run(shell, filter)?;
    dist::pack_tested(shell, &Platform::ALL)?;
    run_live(shell, &builds[0].tests, &[filter.into()])?;
    vm::run_matching(shell, &builds, filter)?;
    Ok(cmd!(shell, "cargo test --locked --package xtask -- {filter}").run()?)
}

fn provide_tools(shell: &Shell) -> Result<()> {
    python::provide(shell)?;
    conda::provide(shell)?;
    interpreters::provide_for_ci(shell)?;
    browser::provide(shell)?;
    vm::provide(shell)?;
    peers::provide(shell)
}

/// Runs a command, then gives its folder back to the user. Both happen within one sudo, so that the second also happens
/// after Ctrl-C, and no password is asked for at the end of a long run.
const RUN_AND_HAND_BACK: &str = r#"
    owner=$1 folder=$2
    shift 2
    trap 'chown -R "$owner" "$folder"' EXIT
    trap 'exit 130' HUP INT TERM
    "$@"
"#;

/// Runs a program that profiles and compiles, as root.
pub fn run_live(shell: &Shell, program: &Path, arguments: &[String]) -> Result<()> {
    let Some((user, group)) = ordinary_user()? else {
        return Ok(as_root(shell, program)?.args(arguments).run()?);
    };
    // What root's compilers cache stays out of the user's home, and is handed to the user afterwards.
    let scratch = folders::target().join("tmp");
    let (home, own_home) = (shell.create_dir(scratch.join("home"))?, env::home_dir().unwrap_or_default());
    let mut tests = as_root(shell, "env")?.arg(format!("HOME={}", home.display())).env_remove("XDG_CACHE_HOME");
    for (variable, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        tests = tests.env(variable, env::var_os(variable).unwrap_or_else(|| own_home.join(default).into()));
    }
    let hand_back = ["sh", "-c", RUN_AND_HAND_BACK, "sh", &format!("{user}:{group}")];
    let outcome = tests.args(hand_back).arg(scratch).arg(program).args(arguments).secret().run();
    outcome.with_context(|| format!("{} failed", program.display()))
}
