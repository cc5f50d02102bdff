//! Profiles say where the time went, and how much of it there was.

use crate::harness::{Program, Record, Recording, assert_near, take_turn};

/// Returns the recording, and the CPU seconds that the kernel accounted to the workload.
fn record_split(frequency: &str, seconds: &str) -> (Recording, f64) {
    take_turn();
    let recording = Record::new().options(&["-F", frequency]).command(Program::new("split.c").command().arg(seconds));
    let accounted = recording.stdout.trim().parse().unwrap();
    (recording, accounted)
}

#[track_caller]
fn assert_split(Recording { profile, .. }: &Recording, accounted: f64) {
    for (function, expected) in [("fifty", 0.5), ("thirty", 0.3), ("twenty", 0.2)] {
        assert_near(function, profile.share(|stack| stack.has_calls(&["main", "work", function])), expected, 0.03);
    }
    assert_near("the total", profile.cpu_seconds(), accounted, 0.05 * accounted);
}

#[test]
fn a_known_split_and_its_total_are_recovered() {
    let (recording, accounted) = record_split("1999", "3.5");
    assert!(recording.profile.samples() >= 6000, "{}", recording.profile);
    assert_split(&recording, accounted);
}

/// If the CPUs' timers fire in step, a sample that holds up one thread makes the other look idle.
#[test]
fn threads_that_wake_each_other_get_the_time_that_they_worked() {
    take_turn();
    let recording = Record::new().command(Program::new("volley.c").command().arg("10"));
    let played: f64 = recording.stdout.trim().parse().unwrap();
    let seen = recording.profile.filter(|stack| stack.has(&["play"])).cpu_seconds();
    assert_near("the time in play", seen, played, 0.05 * played);
}

#[test]
fn frames_have_their_file_and_line() {
    let profile = record_split("997", "0.3").0.profile.filter(|stack| stack.leaf() == "thirty");
    let source = std::fs::read_to_string(Program::source("split.c")).unwrap();
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() as u64 + 1;
    profile.assert_share(1.0, |stack| {
        let [.., caller, leaf] = &stack.frames[..] else { return false };
        leaf.file.ends_with("split.c") && (caller.line, leaf.line) == (line_of("thirty(mark"), line_of("void thirty"))
    });
}

mod portable {
    #[test]
    fn a_known_split_and_its_total_are_recovered() {
        let (recording, accounted) = super::record_split("499", "4");
        super::assert_split(&recording, accounted);
    }
}
