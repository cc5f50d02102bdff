//! A small file that would expand without measure is refused, and the densest that hotspur writes still opens.

use serde_json::Value;
use tempfile::NamedTempFile;

use super::crafted::{field, function, gzipped, header, label, location, numbers, packed, sample, string};
use super::within;
use crate::harness::run;

/// The string 3, the function 1 and the location 1.
fn one_frame() -> Vec<u8> {
    [header(), string(b"f"), function(1, 3), location(1, 1, 1)].concat()
}

#[track_caller]
fn assert_refused(rest: &[&[u8]], cause: &str) {
    let file = gzipped(&[&[&one_frame()[..]], rest].concat());
    assert!(file.as_file().metadata().unwrap().len() < 512 << 10, "the file is not small");
    let output = within(400, "report", file.path()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains("too large") && message.contains(cause), "{message}");
}

#[test]
fn repeated_references_to_a_frame() {
    assert_refused(&[&sample(&vec![1; 120 << 20], &[1], &[])], "unpack to over");
    assert_refused(&[&sample(&vec![1; 30 << 20], &[1], &[])], "300000 calls in one stack");
    assert_refused(&[&sample(&[1; 1000], &[1], &[]).repeat(45_000)], "million frames");
}

#[test]
fn chains_of_inlined_calls() {
    assert_refused(&[&location(2, 1, 7_000_000)], "300000 calls in one frame");
    assert_refused(&[&location(2, 1, 10_000), &sample(&[2; 10_000], &[1], &[])], "300000 calls in one stack");
    assert_refused(&[&location(2, 1, 1000), &sample(&[2; 100], &[1], &[]).repeat(1000)], "million calls");
}

#[test]
fn labels() {
    assert_refused(&[&sample(&[1], &[1], &label(3, 3, 0).repeat(3_000_000))], "1024 labels on one sample");
    let samples = (1..1000).flat_map(|number| sample(&[1], &[1], &[label(3, 4, 0), label(3, 0, number)].concat()));
    assert_refused(&[&string(&vec![b'x'; 1 << 20]), &Vec::from_iter(samples)], "MiB of memory");
}

#[test]
fn strings() {
    assert_refused(&[&string(&vec![b'x'; 40 << 20]), &function(2, 4)], "1 MiB in one string");
    let (not_utf8, functions) =
        (string(&vec![0xff; 1 << 20]), Vec::from_iter((2..1000).flat_map(|id| function(id, 4))));
    assert_refused(&[&not_utf8, &functions], "MiB of memory");
    let stacks = sample(&[2; 1000], &[1], &[]).repeat(1000);
    assert_refused(&[&not_utf8, &function(2, 4), &location(2, 2, 1), &stacks], "million calls");
}

#[test]
fn empty_records() {
    for tag in 2..=6 {
        assert_refused(&[&field(tag, &[]).repeat(7_900_000)], "MiB of memory");
    }
    // References to a comment, which need not be packed.
    assert_refused(&[&[13 << 3, 0].repeat(20_000_000)], "MiB of memory");
}

#[test]
fn a_value_of_every_event_in_every_sample() {
    let types = (0..1023).flat_map(|at| [string(format!("e{at}").as_bytes()), field(1, &numbers(&[4 + at]))].concat());
    let samples = (1..20_000).flat_map(|number| sample(&[1], &[1; 1024], &label(3, 0, number)));
    assert_refused(&[&Vec::from_iter(types), &Vec::from_iter(samples)], "MiB of memory");
    assert_refused(&[&sample(&[1], &vec![1; 40 << 20], &[])], "1024 values in one sample");
}

/// As many frames as a recording may have, from threads that all recurse to the full depth in one function.
#[test]
fn the_densest_profile_that_hotspur_collects_opens_whole() {
    let (stack, threads) = (packed([1; 1024]), 32_000_000 / 1024);
    let samples = Vec::from_iter((1..=threads).flat_map(|thread| sample(&stack, &[1], &label(3, 0, thread))));
    let stored = NamedTempFile::new().unwrap();
    run(within(1024, "convert", gzipped(&[&one_frame(), &samples]).path()).arg("-o").arg(stored.path()));
    assert!(stored.path().metadata().unwrap().len() < 256 << 10);

    let report: Value = serde_json::from_str(&run(within(500, "report", stored.path()).arg("--json"))).unwrap();
    assert_eq!(report["events"][0]["samples"], threads);
}
