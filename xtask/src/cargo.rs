//! How tasks build the workspace. End-to-end tests and benchmarks run as root or in a guest, and so not through cargo.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::platform::Platform;

/// Tests use the release build: `cargo install` makes it, guests need its speed, and CI compiles everything only once.
pub const TESTED: [&str; 2] = ["--release", "--locked"];
pub const SHIPPED: [&str; 2] = ["--profile=shipped", "--locked"];

/// Flags that turn the release build into the one that arm64 guests run.
pub fn arm64_guest_settings() -> Vec<String> {
    [Platform::Arm64.cargo_flags(), vec!["--config=.cargo/arm64-guests.toml".into()]].concat()
}

/// Flags that compile the workspace's own crates as a debug build would, over the release build's dependencies.
/// That takes a fraction of the time, and checks more.
pub fn quick_settings(shell: &Shell) -> Result<Vec<String>> {
    const SETTINGS: [&str; 4] = ["opt-level=0", "debug-assertions=true", "overflow-checks=true", "incremental=true"];
    let metadata: Value = serde_json::from_str(&cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?)?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let names = packages.iter().filter_map(|package| package["name"].as_str());
    let flags = |name| SETTINGS.map(|setting| format!("--config=profile.release.package.{name}.{setting}"));
    Ok(names.flat_map(flags).collect())
}

/// Removes what `cargo run` says about xtask from the environment. Some build scripts watch those variables, and
/// would have their crates rebuilt whenever cargo is run in turn by hand and by a task.
#[allow(unsafe_code, reason = "there is no safe way to change the environment")]
pub fn forget_own_package() {
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            // SAFETY: `main` calls this before any other thread exists.
            unsafe { std::env::remove_var(name) };
        }
    }
}

pub struct EndToEnd {
    pub tests: PathBuf,
    pub hotspur: PathBuf,
    pub platform: Platform,
}

impl EndToEnd {
    pub fn build(shell: &Shell) -> Result<Self> {
        Self::build_with(shell, &[], Platform::HOST)
    }

    pub fn build_for_arm64_guests(shell: &Shell) -> Result<Self> {
        Platform::Arm64.provide_compilers(shell)?;
        Self::build_with(shell, &arm64_guest_settings(), Platform::Arm64)
    }

    fn build_with(shell: &Shell, settings: &[String], platform: Platform) -> Result<Self> {
        let flags = Vec::from_iter(TESTED.into_iter().chain(settings.iter().map(String::as_str)));
        let [tests, hotspur] = executables(shell, &flags, &["--test", "e2e"], ["e2e", "hotspur"])?;
        Ok(Self { tests, hotspur, platform })
    }

    /// Runs the tests' binary on this machine. Under emulation it cannot profile, but can list tests and run compilers.
    pub fn command<'a>(&self, shell: &'a Shell) -> Cmd<'a> {
        let (tests, name) = (&self.tests, self.platform.linux_name());
        if self.platform == Platform::HOST {
            shell.cmd(tests)
        } else {
            cmd!(shell, "qemu-{name} -L /usr/{name}-linux-gnu {tests}")
        }
    }

    pub fn names(&self, shell: &Shell) -> Result<Vec<String>> {
        let list = self.command(shell).args(["--list", "--format", "terse"]).read()?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
    }
}

/// Builds the test or benchmark that `selection` names, and returns where cargo put the programs called `names`.
pub fn executables<const N: usize>(
    shell: &Shell,
    build: &[&str],
    selection: &[&str],
    names: [&str; N],
) -> Result<[PathBuf; N]> {
    // Only this package: other crates' tests turn on more features in dependencies, and `dist` would then compile
    // everything again.
    let build = cmd!(shell, "cargo test {build...} --package hotspur {selection...} --no-run")
        .args(["--message-format", "json-render-diagnostics"]);
    let messages = build.read()?.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let mut paths = names.map(|_| PathBuf::new());
    for (name, path) in names.into_iter().zip(&mut paths) {
        let mut of_target = messages.iter().filter(|message| message["target"]["name"] == name);
        let found = of_target.find_map(|message| message["executable"].as_str());
        *path = found.with_context(|| format!("cargo built no {name}"))?.into();
    }
    Ok(paths)
}
