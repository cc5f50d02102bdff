//! Recursive functions count once a sample, and their cycles fold unless they are to be kept.

use serde_json::Value;

use crate::harness::{Program, Record, Recording, assert_near, hotspur, run, take_turn};

fn record(options: &[&str]) -> Recording {
    take_turn();
    let recording = Record::new().options(options).command(Program::new("recursive.c").command().arg("1.5"));
    let report: Value = serde_json::from_str(&run(hotspur().args(["report", "--json"]).arg(&recording.file))).unwrap();
    let event = &report["events"][0];
    let rows = event["rows"].as_array().unwrap();
    let share = |row: &Value| row["total"].as_f64().unwrap() / event["period"].as_f64().unwrap();
    for (function, expected) in [("direct", 0.5), ("ping", 0.3), ("pong", 0.3), ("bottom", 1.0)] {
        assert_near(function, share(rows.iter().find(|row| row["function"] == function).unwrap()), expected, 0.03);
    }
    assert!(rows.iter().all(|row| share(row) <= 1.0), "{report:#}");
    recording
}

/// Asserts that all samples in `bottom` below `calls[0]` were reached by exactly these calls from `main`.
#[track_caller]
fn assert_calls(recording: &Recording, calls: &[&str]) {
    let expected = [&["main"], calls, &["bottom"]].concat();
    let below = recording.profile.filter(|stack| stack.has(&[calls[0], "bottom"]));
    below.assert_share(1.0, |stack| stack.has_calls(&expected));
}

#[test]
fn cycles_collapse_by_default() {
    let recording = record(&[]);
    assert_calls(&recording, &["direct"]);
    assert_calls(&recording, &["ping", "pong", "ping"]);
}

#[test]
fn every_frame_can_be_kept() {
    let recording = record(&["--recursion", "keep"]);
    assert_calls(&recording, &["direct"; 20]);
    assert_calls(&recording, &["ping", "pong"].repeat(6)[..11]);
}
