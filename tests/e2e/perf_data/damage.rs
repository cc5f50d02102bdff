//! Recordings that are cut off or damaged.

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::generated::loads;
use super::{report, saved, sum};
use crate::harness::{HOTSPUR, hotspur};

#[test]
fn a_cut_off_recording_gives_what_is_readable_and_says_so() {
    let (file, pipe) = (loads(false).file(), loads(false).pipe());
    // A perf that is killed leaves the size of its data at zero.
    let mut killed = file[..file.len() - 16].to_vec();
    killed[48..56].fill(0);
    for (bytes, samples) in [(&file[..4001], 41), (&pipe[..4001], 42), (&file[..file.len() - 1], 102), (&killed, 102)] {
        let (events, warnings) = report(saved(bytes), &[]);
        assert_eq!(sum(&events, "samples"), samples);
        assert!(warnings.contains(&format!("cut off (truncated); using the {samples} samples")), "{warnings}");
    }
    assert!(!report(saved(&file), &[]).1.contains("cut off"));
}

#[test]
fn a_recording_without_its_header_is_refused() {
    for len in [8, 50, 150] {
        let output = hotspur().arg("report").arg(saved(&loads(false).file()[..len]).path()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("header is truncated or damaged"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_causes_no_panic_and_no_huge_allocation(
        is_pipe: bool,
        changes in prop::collection::vec((8..600_usize, 1..9_usize, prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..5),
    ) {
        let mut bytes = if is_pipe { loads(false).pipe() } else { loads(false).file() };
        changes.into_iter().for_each(|(at, len, byte)| bytes[at..at + len].fill(byte));
        let (file, script) = (saved(&bytes), r#"ulimit -v 1000000 && exec "$0" report "$1""#);
        let output = Command::new("sh").args(["-c", script, HOTSPUR]).arg(file.path()).output().unwrap();
        prop_assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
