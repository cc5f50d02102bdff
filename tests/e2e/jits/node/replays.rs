//! A tape of each version.

use std::fs;

use super::{ProvidedJit, script, start};
use crate::replays::{compare_and_save, record_running};

/// The script is given as text, which keeps paths off the tape.
#[track_caller]
fn check(node: &ProvidedJit, name: &str) {
    let parked = fs::read_to_string(script("parked.js")).unwrap();
    let (tape, stacks) = record_running(&start(node.command("node").args(["-e", &parked])));
    compare_and_save(name, &tape, &stacks, &[";serve:13;", "digest:7;mix:3"]);
}

#[test]
fn every_node() {
    ProvidedJit::all("node").iter().for_each(|node| check(node, &format!("node-{}", node.major)));
}

mod arm64 {
    #[test]
    #[ignore = "runs in the guests"]
    fn debians_node() {
        super::check(&super::ProvidedJit::of_arm64_guest("node"), "node-arm64");
    }
}
