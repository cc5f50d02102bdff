//! Each package from its installation to its removal, under its own package manager and systemd.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::CONFIGURATION;
use crate::deploy::deployed::{BriefJobs, DEFAULT_ADDRESS, FREQUENCY, stored_in};
use crate::deploy::{DEB, RPM};
use crate::guest::require_guest;
use crate::harness::{run, wait_until};

const STORAGE: &str = "/var/lib/hotspur";

fn shell(script: &str) -> String {
    run(Command::new("sh").args(["-ec", script]))
}

fn service(property: &str) -> String {
    shell(&format!("systemctl show --value -p {property} hotspur")).trim().into()
}

fn wait_until_ready() {
    wait_until("the service to be ready", || ureq::get(format!("http://{DEFAULT_ADDRESS}/readyz")).call().is_ok());
}

/// A Debian machine that has never had hotspur.
fn start_afresh() {
    require_guest();
    shell(
        "systemctl disable --now hotspur 2> /dev/null || true
        rm -rf /etc/hotspur /etc/sysctl.d /var/lib/* /var/cache/*
        sed -i /^hotspur:/d /etc/passwd /etc/group /etc/shadow /etc/gshadow 2> /dev/null || true
        echo 3 > /proc/sys/kernel/perf_event_paranoid
        mkdir -p /etc/sysctl.d /var/lib/dpkg /var/log",
    );
}

/// Installs, starts, upgrades and removes the package. The commands start with a path, or busybox would run its own.
fn live_through(install: &str, upgrade: &str, remove: &str) {
    start_afresh();
    let advice = shell(install);
    assert_eq!([service("ActiveState"), service("UnitFileState")], ["inactive", "disabled"]);

    // Brief jobs need more than the default 19 Hz. The change also shows whether the file is kept.
    shell(&format!("sed -i 's/frequency: 19 /frequency: {FREQUENCY} /' {CONFIGURATION}"));
    let changed = fs::read_to_string(CONFIGURATION).unwrap();
    assert!(changed.contains(&format!("frequency: {FREQUENCY} ")));
    let steps = advice.split_once("run as root:\n").unwrap_or_else(|| panic!("{advice}")).1;
    steps.lines().take_while(|line| line.starts_with("  ")).for_each(|step| _ = shell(step));
    wait_until_ready();
    let first = service("MainPID");
    assert_eq!(shell(&format!("stat -c %U /proc/{first}")).trim(), "hotspur");
    let jobs = BriefJobs::run(DEFAULT_ADDRESS);

    assert!(!shell(upgrade).contains("run as root"));
    assert_eq!(fs::read_to_string(CONFIGURATION).unwrap(), changed);
    wait_until_ready();
    assert!(service("MainPID") != first && service("UnitFileState") == "enabled");

    shell(remove);
    assert_eq!([service("ActiveState"), service("LoadState")], ["inactive", "not-found"]);
    assert!(!Path::new("/usr/bin/hotspur").exists());
    assert_eq!(shell("find /etc/systemd -name 'hotspur*'"), "");
    jobs.assert_named_in(&stored_in(Path::new(STORAGE)));
}

#[test]
#[ignore = "runs in a guest"]
fn the_deb_s_service_profiles_the_machine_and_outlives_an_upgrade() {
    let install = format!("/bin/dpkg --install /packages/{DEB}");
    live_through(&install, &install, "/bin/dpkg --remove hotspur");
    assert!(Path::new(CONFIGURATION).exists());
    shell("/bin/dpkg --purge hotspur");
    assert!(!Path::new("/etc/hotspur").exists() && !Path::new(STORAGE).exists());
}

#[test]
#[ignore = "runs in a guest"]
fn the_rpm_s_service_profiles_the_machine_and_outlives_an_upgrade() {
    // No package in the guest's database provides /bin/sh.
    let rpm = |action: &str| format!("/bin/rpm --dbpath /var/lib/rpm --nodeps {action}");
    let [install, upgrade] = ["--install", "--reinstall"].map(|action| rpm(&format!("{action} /packages/{RPM}")));
    live_through(&install, &upgrade, &rpm("--erase hotspur"));
    assert!(Path::new(&format!("{CONFIGURATION}.rpmsave")).exists());
}
