//! Runs end-to-end tests in QEMU guests: for other kernels, and for what would disturb a whole machine.

mod initrd;
mod kernel;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::cargo::EndToEnd;
use crate::packages;
use kernel::Kernel;

/// A guest that takes longer has hung.
const TIME_LIMIT: &str = "10m";
/// What init.sh prints last if all went well.
const SUCCESS: &str = "guest: passed";

#[derive(clap::Args)]
pub struct Options {
    /// Boot only this kernel
    #[arg(long, value_parser = kernel::SERIES.map(|series| series.0))]
    kernel: Option<String>,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    packages::install(shell, packages::GUESTS)?;
    let built = EndToEnd::build(shell)?;
    let tests = guest_tests(shell, &built, options.filter.as_deref().unwrap_or_default())?;
    ensure!(!tests.is_empty(), "no test in a `portable` or `guest` module matches the filter");
    run_guests(shell, &built, &tests, options.kernel.as_deref())
}

/// Boots nothing if no guest test matches.
pub fn run_matching(shell: &Shell, built: &EndToEnd, filter: &str) -> Result<()> {
    let tests = guest_tests(shell, built, filter)?;
    if tests.is_empty() { Ok(()) } else { run_guests(shell, built, &tests, None) }
}

fn guest_tests(shell: &Shell, built: &EndToEnd, filter: &str) -> Result<Vec<String>> {
    let mut names = built.names(shell)?;
    names.retain(|name| name.contains(filter) && name.split("::").any(|part| part == "portable" || part == "guest"));
    Ok(names)
}

fn run_guests(shell: &Shell, built: &EndToEnd, tests: &[String], only: Option<&str>) -> Result<()> {
    let mut failed = Vec::new();
    for (series, suite) in kernel::SERIES.into_iter().filter(|series| only.is_none_or(|only| only == series.0)) {
        let kernel = Kernel::fetch(shell, series, suite)?;
        let initrd = initrd::pack(shell, built, &kernel, tests)?;
        eprintln!("booting Linux {series}");
        if !boot(shell, &kernel.image, initrd.path(), series)? {
            failed.push(series);
        }
    }
    ensure!(failed.is_empty(), "tests failed, or hung for {TIME_LIMIT}, on Linux {}", failed.join(" and "));
    Ok(())
}

/// Shows the guest's console, and returns whether its tests passed.
fn boot(shell: &Shell, kernel: &Path, initrd: &Path, series: &str) -> Result<bool> {
    // Emulation works the same everywhere, while a nested KVM may open and then hang.
    let qemu = cmd!(shell, "timeout --foreground {TIME_LIMIT} qemu-system-x86_64 -accel tcg -smp 2 -m 2048")
        .args(["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"])
        .args(["-kernel".as_ref(), kernel, "-initrd".as_ref(), initrd])
        .args(["-append", &format!("console=ttyS0 quiet panic=-1 HOTSPUR_GUEST={series}")]);
    let mut qemu = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut passed = false;
    for line in BufReader::new(qemu.stdout.take().context("the guest has no console")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        println!("{line}");
        passed |= line == SUCCESS;
    }
    Ok(qemu.wait()?.success() && passed)
}
