//! The tarball's binary and its systemd unit.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{RELEASE, documented_capabilities, in_dist};
use crate::harness::{Agent, Process, Program, run};

pub fn unpack() -> (TempDir, PathBuf) {
    unpack_for("x86_64")
}

pub fn unpack_for(processor: &str) -> (TempDir, PathBuf) {
    let (folder, release) = (TempDir::new().unwrap(), RELEASE.replace("x86_64", processor));
    run(Command::new("tar").arg("-xf").arg(in_dist(&format!("{release}.tar.gz"))).current_dir(&folder));
    let contents = folder.path().join(release);
    (folder, contents)
}

#[test]
fn the_completions_are_those_of_the_binary() {
    let (_folder, contents) = unpack();
    for (shell, file) in [("bash", "hotspur.bash"), ("zsh", "_hotspur"), ("fish", "hotspur.fish")] {
        let printed = run(Command::new(contents.join("hotspur")).args(["completions", shell]));
        assert_eq!(fs::read_to_string(contents.join("completions").join(file)).unwrap(), printed);
    }
}

#[test]
fn systemd_finds_no_fault_in_the_unit() {
    let (folder, contents) = unpack();
    let (unit, file) = (fs::read_to_string(contents.join("deploy/hotspur.service")).unwrap(), "./hotspur.service");
    fs::write(folder.path().join(file), unit.replace("/usr/local/bin", &contents.to_string_lossy())).unwrap();
    let mut verify = Process::spawn(Command::new("systemd-analyze").current_dir(&folder).args(["verify", file]));
    verify.finish();
    // An unknown key or value is only a warning.
    assert!(!verify.stderr().contains("hotspur"));

    let capabilities = Vec::from_iter(documented_capabilities().iter().map(|name| format!("CAP_{name}"))).join(" ");
    for key in ["AmbientCapabilities", "CapabilityBoundingSet"] {
        assert!(unit.contains(&format!("\n{key}={capabilities}\n")));
    }
}

#[test]
fn the_binary_profiles_root_as_an_ordinary_user_with_the_units_capabilities() {
    let (folder, contents) = unpack();
    std::os::unix::fs::chown(&folder, Some(65534), None).unwrap();
    let target = Process::spawn(&mut Program::new("split.c").command());
    let granted = String::from_iter(documented_capabilities().iter().map(|name| format!(",+{}", name.to_lowercase())));
    let mut command = Command::new("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]).current_dir(&folder);
    command.args(["inh-caps", "ambient-caps", "bounding-set"].map(|set| format!("--{set}=-all{granted}")));
    command.arg(contents.join("hotspur"));
    let keys = format!("targets: {{pids: [{}]}}\nstorage: {{directory: kept}}\n{}", target.pid(), Agent::FAST);
    let profile = Agent::start_with(command, &keys).profile(1);
    profile.assert_share(0.95, |stack| stack.is_whole() && stack.has_calls(&["main", "work"]));
}
