//! `convert` writes text that is far larger than its memory.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use tempfile::NamedTempFile;

use super::crafted::{function, gzipped, header, location, packed, sample, string};
use super::within;
use crate::harness::run;

const CALLERS: u64 = 100;
const LEAVES: u64 = 8000;
const NAME_LENGTH: usize = 400;

/// 300 MiB as folded stacks. Each leaf is wide enough to be drawn.
fn many_leaves_on_one_deep_stack() -> NamedTempFile {
    let frame = |id| [string(format!("{id:0NAME_LENGTH$}").as_bytes()), function(id, 2 + id), location(id, id, 1)];
    let frames = Vec::from_iter((1..=CALLERS + LEAVES).flat_map(frame).flatten());
    let stack = |leaf| sample(&packed([CALLERS + leaf].into_iter().chain(1..=CALLERS)), &[1], &[]);
    gzipped(&[&header(), &frames, &Vec::from_iter((1..=LEAVES).flat_map(stack))])
}

#[test]
fn folded_stacks_are_not_held_in_memory() {
    let file = many_leaves_on_one_deep_stack();
    let mut command = within(200, "convert", file.path());
    let mut convert = command.args(["--to", "folded", "-o", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let lengths = Vec::from_iter(BufReader::new(convert.stdout.take().unwrap()).lines().map(|it| it.unwrap().len()));
    assert!(convert.wait().unwrap().success());
    assert_eq!(lengths, [(CALLERS as usize + 1) * (NAME_LENGTH + 1) + 1; LEAVES as usize]);
}

#[test]
fn nor_are_the_stacks_of_a_flame_graph() {
    let svg = run(within(200, "convert", many_leaves_on_one_deep_stack().path()).args(["--to", "svg", "-o", "-"]));
    assert_eq!(svg.matches("<g><title>").count() as u64, 1 + CALLERS + LEAVES);
}

#[test]
fn a_flame_graph_of_millions_of_boxes_is_refused() {
    let root = |id: u64| [string(id.to_string().as_bytes()), function(id, 2 + id), location(id, id, 1000)];
    let stacks = (1..=50).flat_map(|id| [root(id).concat(), sample(&[id as u8; 100], &[1], &[])]);
    let file = gzipped(&[&header(), &Vec::from_iter(stacks.flatten())]);
    let output = within(200, "convert", file.path()).args(["--to", "svg", "-o", "-"]).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("over 4000000 boxes"));
}
