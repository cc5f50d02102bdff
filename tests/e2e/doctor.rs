//! `hotspur doctor`, with all privileges and with fewer.

use std::process::Command;

use crate::harness::{HOTSPUR, Process};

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
    for topic in ["sampling", "stacks", "other users", "private files", "deleted files", "kernel names"] {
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
