//! Branch records: blocks, annotated code, diffs and optimiser profiles.

mod annotate;
mod diff;
mod optimisers;
mod recordings;
pub mod stepped;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use stepped::Stepped;

use crate::harness::{Program, hotspur, run};

/// As `branchy.c` has them.
const ROUNDS: u64 = 240;
const TURNS: u64 = 7;

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&run(command.arg("--json"))).unwrap()
}

fn blocks(file: &Path) -> Value {
    json(hotspur().arg("blocks").arg(file))
}

fn rows<'a>(json: &'a Value, key: &str) -> &'a [Value] {
    json[key].as_array().unwrap()
}

fn number(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap_or_else(|| panic!("no {key} in {row}"))
}

/// Its standard error. It must exit with this status.
#[track_caller]
fn failure(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    stderr
}

#[test]
fn block_counts_equal_the_known_loop_counts_also_once_the_binary_is_gone() {
    let stepped = Stepped::new(&Program::new("branchy.c"));
    let live = blocks(&stepped.recording);
    let of =
        |function: &str| rows(&live, "blocks").iter().filter(|row| row["function"] == function).collect::<Vec<_>>();

    // The first turn comes from the entry, the last goes on to the return, and those between are one block.
    let mut counts: Vec<_> = of("count_up").iter().map(|row| number(row, "count")).collect();
    counts.sort_unstable();
    assert_eq!(counts, [ROUNDS, ROUNDS, ROUNDS * (TURNS - 2)]);
    assert!(
        of("count_up")
            .iter()
            .all(|row| row["file"].as_str().unwrap().ends_with("branchy.c") && row["stddev_cycles"] == 0.0)
    );
    let entry = of("classify").iter().map(|row| number(row, "start")).min().unwrap();
    assert_eq!(
        of("classify").iter().filter(|row| row["start"] == entry).map(|row| number(row, "count")).sum::<u64>(),
        ROUNDS
    );

    assert_eq!(blocks(&stepped.store_and_delete_binary()), live);
}

#[test]
fn records_of_only_some_branches_make_edges_and_no_blocks() {
    let stepped =
        Stepped::with_filter(&Program::new("branchy.c"), perf_event_open_sys::bindings::PERF_SAMPLE_BRANCH_COND);
    let found = blocks(&stepped.recording);
    assert!(number(&found, "branches") > ROUNDS * TURNS && rows(&found, "blocks").is_empty(), "{found}");
}

#[test]
fn a_profile_without_records_says_how_to_get_them() {
    let file = crate::report::fixture();
    for command in [
        hotspur().arg("blocks"),
        hotspur().args(["diff", "--blocks"]).arg(&file),
        hotspur().args(["convert", "--to=bolt", "-o-"]),
    ] {
        assert!(failure(command.arg(&file), 1).contains("has no branch records; record with"));
    }
}
