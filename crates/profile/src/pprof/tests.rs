use std::sync::Arc;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::examples::{key, profile, wait};
use crate::{BinaryId, Event, Function, LabelValue, Line, Location, MemoryLevel, StackKey, Totals, Weights};

/// What `tests/fixtures/format-1.pb.gz` holds: one of everything that format 1 can say.
fn format_1() -> Profile {
    let mut profile = profile(&[("main@16 work>hash@32", 5), ("[truncated] @64", 2), ("main@16 work@40", 3)]);
    profile.start = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    profile.duration = Duration::from_secs(15);
    profile.labels = [("service_name".into(), "app".into()), ("env".into(), "prod".into())].into();
    profile.events[0].add_lost("ring_full", 7);

    let library = BinaryId::file("/a/libz.so.1", "0123");
    let function = Function {
        system_name: "_ZN1z4packEv".into(),
        file: "z.cc".into(),
        start_line: 3,
        ..Function::named("z::pack")
    };
    let frame = Location::new(Some(Arc::new(library)), 128, vec![Line { function: Arc::new(function), line: 9 }]);
    let pid = LabelValue::Number { value: 42, unit: String::new() };
    let labels = [("pid".into(), pid), ("thread".into(), LabelValue::Text("wörker".into()))].into();
    let faults = Arc::new(Event { name: "page-faults".into(), unit: "count".into(), period: 10, weight_unit: None });
    profile.event_mut(&faults).add(StackKey { stack: [frame].into(), labels }, &Totals::new(2, 20));
    profile
}

fn written(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(profile, &mut bytes).unwrap();
    bytes
}

fn read_message(message: &wire::PprofProfile) -> Result<Profile, ReadError> {
    read(message.encode_to_vec().as_slice())
}

fn text(message: &wire::PprofProfile, index: i64) -> &str {
    str::from_utf8(&message.string_table[index as usize]).unwrap()
}

fn add_comment(message: &mut wire::PprofProfile, comment: &str) {
    message.comment.push(message.string_table.len() as i64);
    message.string_table.push(comment.into());
}

#[test]
fn a_profile_survives_a_round_trip() {
    assert_eq!(read(written(&format_1()).as_slice()).unwrap(), format_1());
}

#[test]
fn weights_survive_a_round_trip_and_leave_other_events_as_they_were() {
    let mut profile = format_1();
    for sample in [wait("app", "main a", 1000, 7), wait("app", "main a", 90_000, 1), wait("app", "main b", 1000, 1)] {
        profile.event_mut(&sample.event).add(sample.key, &sample.totals);
    }
    let weight_unit = Some("cycles".into());
    let loads = Arc::new(Event { name: "mem-loads".into(), unit: "count".into(), period: 0, weight_unit });
    let (near, far) = (Some(MemoryLevel::L1), Some(MemoryLevel::Ram));
    for (weight, level) in [(Some(1000), far), (Some(1000), None), (Some(5), near), (None, near), (None, None)] {
        let totals = Totals { samples: 1, period: 10, weights: Weights::of_sample(weight, level, 1) };
        profile.event_mut(&loads).add(key("main a"), &totals);
    }
    assert_eq!(read(written(&profile).as_slice()).unwrap(), profile);
}

#[test]
fn an_event_with_weights_has_their_columns_even_without_samples() {
    let message = encode::encode(&Profile::of_events(&[Arc::new(Event::off_cpu())]));
    let types: Vec<_> = message.sample_type.iter().map(|of| text(&message, of.name)).collect();
    assert_eq!(types, ["off_cpu_samples", "off_cpu", "off_cpu_weighted", "off_cpu_weight"]);
}

#[test]
fn blocks_and_edges_survive_a_round_trip_and_are_zero_for_every_event() {
    let mut profile = format_1();
    // A loop's block and its edge have the same two ends.
    let paths = [("f@1 f@9 f@1", &[3, 5][..]), ("f>g@4 f@9 [truncated]", &[0]), ("@64 @64 @64", &[1])];
    let mut recorded = crate::examples::branches(&paths);
    let nameless = recorded.blocks.extract_if(|block, _| block.start.offset() == 64).next().unwrap();
    recorded.blocks.insert(crate::Block { shape: None, ..nameless.0 }, nameless.1);
    profile.branches = [("cpu".into(), recorded.clone()), ("page-faults".into(), recorded)].into();
    profile.event_mut(&Arc::new(Event { name: "block-cycles".into(), ..Event::cpu(1) }));
    assert_eq!(read(written(&profile).as_slice()).unwrap(), profile);
}

#[test]
fn the_names_of_branch_columns_and_labels_are_as_documented() {
    let branches = [("cycles".into(), crate::examples::branches(&[("f@1 f@9 f@20", &[3, 5])]))].into();
    let message = encode::encode(&Profile { branches, ..Profile::default() });
    let described = message.sample.iter().map(|sample| {
        let values = message.sample_type.iter().map(|of| of.name).zip(sample.value.iter().copied());
        let labels = sample.label.iter().map(|label| (label.key, label.number));
        let parts = values.filter(|(_, value)| *value != 0).chain(labels);
        parts.map(|(name, number)| format!("{}={number} ", text(&message, name))).collect::<String>()
    });
    let block = "block_runs=2 block_timed_runs=2 block_cycles=8 block_squared_cycles=34 \
                 branches_of=0 link_from=4097 link_to=4105 shape=0 ";
    let edge = "edge_taken=2 edge_cycles=8 branches_of=0 link_from=4105 link_to=4116 ";
    assert_eq!(described.collect::<Vec<_>>(), [block, edge]);
}

#[test]
fn a_stored_format_1_file_still_opens() {
    assert_eq!(read(&include_bytes!("../../../../tests/fixtures/format-1.pb.gz")[..]).unwrap(), format_1());
}

#[test]
fn the_bytes_do_not_depend_on_the_order_of_samples() {
    let stacks: Vec<_> = (0..200).map(|index| format!("main f{index}")).collect();
    let mut stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    let forward = written(&profile(&stacks));
    stacks.reverse();
    assert_eq!(written(&profile(&stacks)), forward);
}

#[test]
fn backends_find_what_they_rely_on() {
    let message = encode::encode(&format_1());
    let types: Vec<_> = message.sample_type.iter().map(|of| [of.name, of.unit].map(|at| text(&message, at))).collect();
    let expected =
        [["samples", "count"], ["cpu", "nanoseconds"], ["page_faults_samples", "count"], ["page_faults", "count"]];
    assert_eq!(types, expected);
    assert_eq!(text(&message, message.default_sample_type), "cpu");
    assert_eq!(text(&message, message.mapping[0].filename), "/bin/app");
    assert!(message.function.iter().any(|function| text(&message, function.name) == "app+0x40"));
}

#[test]
fn events_whose_column_names_clash_stay_apart() {
    let mut profile = Profile::default();
    for (name, period) in [("a-b", 1), ("a/b", 2), ("a_b_samples", 3)] {
        let event = Arc::new(Event { name: name.into(), unit: "count".into(), period, weight_unit: None });
        profile.event_mut(&event).add(key("main"), &Totals::new(1, period));
    }
    assert_eq!(read(written(&profile).as_slice()).unwrap(), profile);
}

#[test]
fn the_comments_of_a_merge_add_up() {
    let mut later = format_1();
    later.labels.insert("env".into(), "test".into());
    let later = encode::encode(&later);
    let mut message = encode::encode(&format_1());
    add_comment(&mut message, "another tool's remark");
    add_comment(&mut message, text(&later, later.comment[0]));

    let merged = read_message(&message).unwrap();
    assert_eq!(merged.events.len(), 2);
    assert_eq!(merged.events[0].lost["ring_full"], 14);
    assert_eq!(merged.labels, [("service_name".into(), "app".into())].into());
}

#[test]
fn a_newer_format_is_refused() {
    let mut message = encode::encode(&format_1());
    add_comment(&mut message, r#"#hotspur {"format": 2, "events": "anything"}"#);
    assert!(matches!(read_message(&message), Err(ReadError::Newer(2))));
}

#[test]
fn foreign_addresses_become_file_offsets_and_foreign_types_events() {
    let strings: [&[u8]; 6] = [b"", b"objects", b"count", b"space", b"bytes", b"/bin/caf\xe9"];
    let mapping =
        wire::PprofMapping { id: 7, memory_start: 0x5000, file_offset: 0x1000, filename: 5, ..Default::default() };
    let profile = read_message(&wire::PprofProfile {
        string_table: strings.map(Vec::from).into(),
        sample_type: vec![wire::PprofValueType { name: 1, unit: 2 }, wire::PprofValueType { name: 3, unit: 4 }],
        mapping: vec![mapping],
        location: vec![wire::PprofLocation { id: 9, mapping_id: 7, address: 0x5010, line: vec![] }],
        sample: vec![wire::PprofSample { location_id: vec![9], value: vec![3, 4096], label: vec![] }],
        ..Default::default()
    })
    .unwrap();

    let names: Vec<_> = profile.events.iter().map(|samples| samples.event.name.as_str()).collect();
    assert_eq!(names, ["space", "objects"], "the last type is pprof's default");
    let (key, totals) = profile.events[0].stacks.iter().next().unwrap();
    assert_eq!(key.stack[0].function_names().collect::<String>(), "caf\u{fffd}+0x1010");
    assert_eq!(totals.period, 4096);
}

#[test]
fn every_truncation_is_refused() {
    let bytes = written(&format_1());
    assert!(matches!(read(&bytes[..0]), Err(ReadError::Empty)));
    for length in 1..bytes.len() {
        assert!(matches!(read(&bytes[..length]), Err(ReadError::Damaged(_))), "cut at {length}");
    }
}

#[test]
fn a_gzip_bomb_is_refused() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&vec![0; 1 << 20]).unwrap();
    let ten_gibibytes = gzip.finish().unwrap().repeat(10 << 10);
    assert!(matches!(read(ten_gibibytes.as_slice()), Err(ReadError::TooLarge(_))));
}

#[test]
fn millions_of_empty_records_are_refused() {
    assert!(matches!(read([0x12, 0].repeat(8_000_001).as_slice()), Err(ReadError::TooLarge(_))));
}

#[test]
fn too_many_comments_or_sample_types_are_refused() {
    let refusal = |change: &dyn Fn(&mut wire::PprofProfile)| {
        let mut message = encode::encode(&format_1());
        change(&mut message);
        read_message(&message).unwrap_err().to_string()
    };
    assert!(refusal(&|message| message.comment = message.comment.repeat(1_000_000)).contains("32 MiB of comments"));
    assert!(refusal(&|message| message.comment = vec![0; 8_000_001]).contains("over 8000000 records"));
    assert!(refusal(&|message| message.sample_type.resize(1025, Default::default())).contains("1024 sample types"));
}

#[test]
fn many_references_to_a_huge_name_or_frame_are_refused() {
    let with_frame = |name: Vec<u8>, lines, depth| wire::PprofProfile {
        string_table: vec![vec![], name],
        sample_type: vec![wire::PprofValueType::default()],
        function: vec![wire::PprofFunction { id: 1, name: 1, ..Default::default() }],
        location: vec![wire::PprofLocation {
            id: 1,
            line: vec![wire::PprofLine { function_id: 1, line: 0 }; lines],
            ..Default::default()
        }],
        sample: vec![wire::PprofSample { location_id: vec![1; depth], value: vec![1], label: vec![] }],
        ..Default::default()
    };
    assert!(read_message(&with_frame(b"f".into(), 100, 100)).is_ok());
    assert!(matches!(read_message(&with_frame(vec![b'f'; 1 << 20], 2000, 1)), Err(ReadError::TooLarge(_))));
    assert!(matches!(read_message(&with_frame(b"f".into(), 20_000, 20_000)), Err(ReadError::TooLarge(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_gives_a_profile_that_can_be_stored(at: prop::sample::Index, byte: u8) {
        let mut bytes = encode::encode(&format_1()).encode_to_vec();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(profile) = read(bytes.as_slice()) {
            prop_assert!(read_message(&encode::encode(&profile)).is_ok());
        }
    }
}
