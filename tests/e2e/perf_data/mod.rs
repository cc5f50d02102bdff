//! perf.data recordings: real ones, generated ones, and those of the installed perf.

mod damage;
mod deferred;
mod generated;
mod installed_perf;
pub mod other_processor;
mod real;

use std::io::Write;
use std::path::Path;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::harness::hotspur;

/// The events of `report --json`, and its warnings.
#[track_caller]
fn report(file: impl AsRef<Path>, flags: &[&str]) -> (Vec<Value>, String) {
    let output = hotspur().args(["report", "--json"]).args(flags).arg(file.as_ref()).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    (report["events"].as_array().unwrap().clone(), warnings)
}

fn rows(event: &Value) -> &[Value] {
    event["rows"].as_array().unwrap()
}

fn find<'a>(event: &'a Value, function: &str) -> Option<&'a Value> {
    rows(event).iter().find(|row| row["function"] == function)
}

#[track_caller]
fn row<'a>(event: &'a Value, function: &str) -> &'a Value {
    find(event, function).unwrap_or_else(|| panic!("no {function} in {event}"))
}

fn sum(items: &[Value], key: &str) -> i64 {
    items.iter().map(|item| item[key].as_i64().unwrap()).sum()
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}
