//! Hardware counters, against what a program counts for itself. arm64 guests have emulated ones.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::events::has_hardware;
use crate::harness::{Cgroup, Process, Program, assert_near, hotspur, run, take_turn};

pub fn program() -> PathBuf {
    Program::new("counted.c").build()
}

enum TargetedBy {
    Pid,
    Cgroup,
}

fn check(target: TargetedBy, rate: [&str; 2]) {
    take_turn();
    let (cgroup, folder) = (Cgroup::new(), TempDir::new().unwrap());
    let mut workload = Process::spawn(&mut cgroup.command(program()));
    workload.wait_for_line("ready");

    let (file, mut record) = (folder.path().join("profile.pb.gz"), hotspur());
    record.args(["record", "-e", "cpu,cycles,instructions", "-o"]).arg(&file).args(rate);
    match target {
        TargetedBy::Pid => record.args(["-p", &workload.pid().to_string()]),
        TargetedBy::Cgroup => record.arg("--cgroup").arg(&cgroup.path),
    };
    let mut record = Process::spawn(&mut record);
    record.wait_for_line("unwinding in");
    workload.send_line("go");
    workload.wait_for_line("done");
    record.signal(Signal::INT);
    record.finish();

    let report: Value = serde_json::from_str(&run(hotspur().args(["report", "--json"]).arg(&file))).unwrap();
    let events = report["events"].as_array().unwrap();
    assert_eq!(events.len(), 3, "{report}");
    for event in events {
        let (name, all) = (event["name"].as_str().unwrap(), event["period"].as_f64().unwrap());
        for (function, share) in [("seventy", 0.7), ("thirty", 0.3), ("_start", 1.0)] {
            let row = event["rows"].as_array().unwrap().iter().find(|row| row["function"] == function).unwrap();
            assert_near(&format!("{name} in {function}"), row["total"].as_f64().unwrap() / all, share, 0.03);
        }
        if name != "cpu" {
            let counted: f64 = workload.wait_for_line(name).rsplit(' ').next().unwrap().parse().unwrap();
            assert_near(&format!("the sum of the periods of {name} over the count"), all / counted, 1.0, 0.05);
        }
    }
}

const BY_FREQUENCY: [&str; 2] = ["-F", "997"];
const BY_PERIOD: [&str; 2] = ["-c", "500009"];

#[test]
fn this_machines_counters_agree_with_a_count() {
    if has_hardware("counters") {
        check(TargetedBy::Pid, ["-c", "100003"]);
    }
}

mod arm64 {
    use super::*;

    #[test]
    #[ignore = "runs in the guests"]
    fn a_pid_by_frequency_and_by_period() {
        check(TargetedBy::Pid, BY_FREQUENCY);
        check(TargetedBy::Pid, BY_PERIOD);
    }

    #[test]
    #[ignore = "runs in the guests"]
    fn a_cgroup_by_frequency_and_by_period() {
        check(TargetedBy::Cgroup, BY_FREQUENCY);
        check(TargetedBy::Cgroup, BY_PERIOD);
    }
}
