//! Whatever is read as pprof can be merged, stored and read again.

use hotspur_profile::examples::{branches, profile, wait};
use hotspur_profile::{Profile, pprof};

pub fn run(bytes: &[u8]) -> bool {
    let Ok(mut profile) = pprof::read(bytes) else { return false };
    profile.merge(profile.clone());
    assert_can_be_stored(&profile);
    true
}

pub fn assert_can_be_stored(profile: &Profile) {
    let stored = pprof::read(&pprof::uncompressed(profile)[..]);
    assert!(matches!(stored, Ok(_) | Err(pprof::ReadError::TooLarge(_))), "{:?}", stored.err());
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut full = profile(&[("main@16 work>hash@32", 5), ("[truncated] @64", 2)]);
    let wait = wait("app", "main@16 sleep@48", 5000, 2);
    full.event_mut(&wait.event).add(wait.key, &wait.totals);
    full.branches.insert("cpu".into(), branches(&[("work@32 work@40 main@16", &[3, 9])]));

    let gzipped = include_bytes!("../../../tests/fixtures/format-1.pb.gz");
    let foreign = pprof::SampleType { name: "cpu".into(), unit: "nanoseconds".into() };
    let columns = [(pprof::Quantity::Period, foreign.clone())];
    vec![
        pprof::uncompressed(&full),
        pprof::uncompressed(&pprof::read(&gzipped[..]).unwrap()),
        pprof::encode_as(&profile(&[("main@16", 1)]), &columns, Some(&(foreign, 1000))),
        gzipped.into(),
    ]
}
