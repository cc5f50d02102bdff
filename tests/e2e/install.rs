//! What the README's `cargo install` makes of the last commit works on its own.

use std::path::Path;
use std::process::Command;

use crate::harness::{DecodedProfile, Process, Program, run, take_turn};
use crate::manual::quick_start;

/// Under sudo, cargo runs as the user, whose folders it writes to.
fn cargo(output: &Path) -> Command {
    let (Ok(user), Ok(group)) = (std::env::var("SUDO_UID"), std::env::var("SUDO_GID")) else {
        return Command::new("cargo");
    };
    std::os::unix::fs::chown(output, user.parse().ok(), group.parse().ok()).unwrap();
    let mut command = Command::new("setpriv");
    command.args(["--reuid", &user, "--regid", &group, "--init-groups", "cargo"]);
    command
}

#[test]
fn the_installed_binary_profiles_a_command_outside_the_checkout() {
    take_turn();
    let elsewhere = tempfile::tempdir().unwrap();
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut install = cargo(elsewhere.path());
    let (command, package) = quick_start("cargo install")[0].0.split_once(" --path ").unwrap();
    assert_eq!(checkout.join(package), Path::new(env!("CARGO_MANIFEST_DIR")));
    install.args(command.split(' ').skip(1)).args(["--git", &format!("file://{}", checkout.display()), "hotspur"]);
    install.args(["--root", ".", "--target-dir", "target"]).args(cfg!(debug_assertions).then_some("--debug"));
    // The compiled dependencies are shared, while the binary that other tests run stays as it is.
    install.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    // With the checkout's settings, the commit's build would pass for the checkout's there, and hide its changes.
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    for package in ["hotspur", "hotspur-abi"] {
        let settings = ["opt-level=0", "codegen-units=64"];
        install.args(settings.map(|setting| format!("--config=profile.{profile}.package.{package}.{setting}")));
    }
    // Some build scripts would run again on seeing what `cargo test` says about this package.
    let is_about_package = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars().map(|(name, _)| name).filter(is_about_package) {
        install.env_remove(name);
    }
    run(install.current_dir(&elsewhere));

    let mut record = Command::new(elsewhere.path().join("bin/hotspur"));
    record.env_clear().current_dir(&elsewhere).args(["record", "-F", "997", "-o", "split.pb.gz", "--"]);
    Process::spawn(record.arg(Program::new("split.c").build()).arg("0.5")).finish();
    let profile = DecodedProfile::read(&elsewhere.path().join("split.pb.gz"));
    profile.assert_share(0.95, |stack| stack.is_whole() && stack.has_calls(&["main", "work"]));
}
