//! `deploy/hotspur.service`, installed by the manual's own commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{BriefJobs, DEFAULT_ADDRESS, FREQUENCY, SHIPPED, allow_perf_events, shipped_text, stored_in};
use crate::harness::{Program, run, wait_until};

const LOG: &str = "/run/hotspur.log";
const STORAGE: &str = "/var/lib/hotspur";
const WITH_DYNAMIC_USER: &str = include_str!("../../../fixtures/release/hotspur.service");

fn shell(script: &str) -> String {
    run(Command::new("sh").current_dir(SHIPPED).args(["-ec", script]))
}

fn log() -> String {
    fs::read_to_string(LOG).unwrap_or_default()
}

/// Dropping it removes the unit and what it stored.
struct DeployedUnit;

impl DeployedUnit {
    /// The guest has no journal, so a drop-in sends the log to a file. Brief jobs need more than the default 19 Hz.
    fn prepare() -> Self {
        allow_perf_events();
        shell(&format!(
            "sed -i 's/frequency: 19 /frequency: {FREQUENCY} /' config/defaults.yaml
            mkdir /etc/systemd/system/hotspur.service.d
            printf '[Service]\nStandardError=append:{LOG}\n' > /etc/systemd/system/hotspur.service.d/log.conf"
        ));
        Self
    }

    fn start_with(&self, script: &str) {
        fs::write(LOG, "").unwrap();
        shell(script);
        wait_until("the agent to sample", || log().contains("listening on"));
    }

    fn install(&self) {
        let manual = shipped_text("docs/deployment.md");
        let section = manual.split_once("## Under systemd").unwrap().1;
        self.start_with(section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap());
    }

    fn stop(&self) {
        assert_eq!(shell("systemctl stop hotspur; systemctl show --value -p Result hotspur").trim(), "success");
    }
}

impl Drop for DeployedUnit {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the service's log\n{}", log());
        }
        shell(
            "systemctl disable --now hotspur || true
            rm -rf /etc/systemd/system/hotspur.service* /var/lib/* /var/cache/*
            sed -i /^hotspur:/d /etc/passwd /etc/group /etc/shadow /etc/gshadow || true
            systemctl daemon-reload",
        );
    }
}

#[test]
#[ignore = "runs in the guests"]
fn it_names_brief_processes_and_reloads_as_a_confined_user() {
    let service = DeployedUnit::prepare();
    service.install();
    let pid = shell("systemctl show --value -p MainPID hotspur").trim().parse().unwrap();
    let status = procfs::process::Process::new(pid).unwrap().status().unwrap();
    assert!(status.euid != 0 && status.seccomp == Some(2), "{status:?}");

    let jobs = BriefJobs::run(DEFAULT_ADDRESS);
    shell("systemctl reload hotspur");
    wait_until("the reload", || log().contains("reloaded"));
    service.stop();
    jobs.assert_named_in(&stored_in(Path::new(STORAGE)));
    assert!(!log().contains("WARN"));
}

#[test]
#[ignore = "runs in the guests"]
fn a_unit_with_a_dynamic_user_is_warned_of_and_its_profiles_outlive_it() {
    let service = DeployedUnit::prepare();
    fs::write("/etc/systemd/system/hotspur.service", WITH_DYNAMIC_USER).unwrap();
    service.start_with(
        "install hotspur /usr/local/bin/; cp config/defaults.yaml /etc/hotspur.yaml; systemctl start hotspur",
    );
    assert!(log().lines().any(|line| line.contains("WARN") && line.contains("remove DynamicUser")));
    run(Program::new("split.c").command().arg("0.1"));
    service.stop();
    let earlier_work = || stored_in(Path::new(STORAGE)).filter(|stack| stack.label("thread") == "split").samples();
    let before = earlier_work();

    service.install();
    let jobs = BriefJobs::run(DEFAULT_ADDRESS);
    service.stop();
    jobs.assert_named_in(&stored_in(Path::new(STORAGE)));
    assert!(before > 0 && earlier_work() == before && !log().contains("WARN"));
}
