//! `hotspur doctor` and sampling, with all privileges and with fewer.

use std::process::Command;

use crate::harness::{DecodedProfile, HOTSPUR, Process, Program};

/// The exit code and the findings, with only these capabilities.
fn doctor_with(capabilities: &str) -> (Option<i32>, String) {
    let mut command = Command::new("setpriv");
    let mut process = Process::spawn(command.args(["--bounding-set", capabilities, HOTSPUR, "doctor"]));
    (process.wait().code(), process.stdout())
}

fn finding<'a>(findings: &'a str, topic: &str) -> &'a str {
    findings.lines().find(|line| line[9..].starts_with(&format!("{topic}  "))).unwrap_or_else(|| panic!("{findings}"))
}

#[test]
fn root_can_do_everything() {
    let (code, findings) = doctor_with("-net_raw");
    assert_eq!(code, Some(0), "{findings}");
    for topic in
        ["sampling", "stacks", "other users", "private files", "deleted files", "files by path", "kernel names"]
    {
        assert!(finding(&findings, topic).starts_with("ok"), "{findings}");
    }
}

#[test]
fn two_capabilities_suffice_and_the_others_are_named() {
    let (code, findings) = doctor_with("-all,+bpf,+perfmon");
    assert_eq!(code, Some(0), "{findings}");
    assert!(finding(&findings, "sampling").starts_with("ok"), "{findings}");
    for (topic, capability) in [
        ("other users", "CAP_SYS_PTRACE"),
        ("private files", "CAP_DAC_READ_SEARCH"),
        ("deleted files", "CAP_CHECKPOINT_RESTORE"),
    ] {
        let line = finding(&findings, topic);
        assert!(line.starts_with("limited") && line.contains(capability), "{findings}");
    }
}

#[test]
fn a_missing_capability_fails_with_its_name() {
    let (code, findings) = doctor_with("-all,+bpf");
    let line = finding(&findings, "sampling");
    assert_eq!(code, Some(1));
    assert!(line.starts_with("FAILED") && line.contains("needs CAP_PERFMON,") && line.contains("sudo"), "{findings}");
}

#[test]
fn without_locked_memory_rings_shrink_and_stacks_stay_whole() {
    let (folder, mut command) = (tempfile::TempDir::new().unwrap(), Command::new("prlimit"));
    let file = folder.path().join("profile.pb.gz");
    // Each user has a small allowance besides the limit, and root's may be in use.
    let capabilities = "+bpf,+perfmon,+dac_override";
    command.args([
        "--memlock=0",
        "setpriv",
        "--reuid=54321",
        "--inh-caps",
        capabilities,
        "--ambient-caps",
        capabilities,
    ]);
    command.args([HOTSPUR, "record", "-F", "199", "-o"]);
    let mut process = Process::spawn(command.arg(&file).arg("--").arg(Program::new("split.c").build()).arg("1"));
    process.finish();
    assert!(process.stderr().contains("CAP_IPC_LOCK"), "{}", process.stderr());
    DecodedProfile::read(&file).assert_share(0.8, |stack| stack.is_whole() && stack.has(&["main", "work"]));
}
