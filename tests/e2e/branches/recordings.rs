//! Records from real hardware, with perf as the judge.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{blocks, failure, json, number, rows};
use crate::harness::perf_data::real_recording;
use crate::harness::{Program, hotspur, run};

const PROPELLER: [&str; 2] = ["propeller_sample_1.old.perfdata", "propeller_sample_1.new.perfdata"];

/// The start and end, then the count and cycles in each build.
const HOTTEST: [(u64, u64, [[u64; 2]; 2]); 5] = [
    (0x8d0, 0x8f4, [[5299, 105_488], [5404, 113_567]]),
    (0x8d0, 0x8e3, [[8661, 92_622], [8794, 89_924]]),
    (0x9da, 0xa26, [[4500, 90_716], [4598, 85_353]]),
    (0xa12, 0xa26, [[9984, 50_524], [10_117, 56_743]]),
    (0x96c, 0x982, [[15_132, 21_610], [15_304, 22_763]]),
];

#[test]
fn totals_and_blocks_are_right_also_after_convert_and_a_merge_by_go() {
    let folder = TempDir::new().unwrap();
    let (stored, doubled) = (folder.path().join("stored.pb.gz"), folder.path().join("doubled.pb.gz"));
    for (name, totals) in [
        (PROPELLER[0], [117_760, 468_943, 19]),
        (PROPELLER[1], [119_424, 473_896, 5]),
        ("perf.data.branch-4.14", [387, 50_938, 21]),
        ("perf.data.branch_stack_spec", [128, 0, 9]),
        ("perf.data.branch_stack_hw_index", [116, 0, 0]),
    ] {
        let Some(file) = real_recording(name) else { return };
        let found = blocks(&file);
        assert_eq!(["branches", "cycles", "mispredicts"].map(|key| number(&found, key)), totals, "{name}");
        assert!(!rows(&found, "blocks").is_empty(), "{name}");
        if let Some(build) = PROPELLER.iter().position(|it| *it == name) {
            let hottest = rows(&found, "blocks")[..5]
                .iter()
                .map(|row| ["start", "end", "count", "cycles"].map(|key| number(row, key)));
            assert_eq!(
                hottest.collect::<Vec<_>>(),
                HOTTEST.map(|(start, end, it)| [start, end, it[build][0], it[build][1]])
            );
        }

        run(hotspur().arg("convert").arg(&file).arg("-o").arg(&stored));
        assert_eq!(blocks(&stored), found, "{name}");
        assert_eq!(crate::report::report(&stored), crate::report::report(&file), "{name}");
        run(Command::new("go").args(["tool", "pprof", "-proto", "-output"]).args([&doubled, &stored, &stored]));
        let twice = json(hotspur().arg("blocks").args([&stored, &stored]));
        assert_eq!((number(&twice, "branches"), blocks(&doubled)), (2 * totals[0], twice), "{name}");
    }
}

fn perf(subcommand: &str, file: &Path) -> Command {
    let mut perf = Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("perf-6.3/perf"));
    perf.args([subcommand, "--force", "-i"]).arg(file);
    perf
}

/// perf makes no blocks without symbols, so it gets a stand-in that has only those.
fn stand_in(file: &Path) -> TempDir {
    let builds = run(&mut perf("buildid-list", file));
    let (build_id, path) = builds.lines().find(|line| line.contains("propeller")).unwrap().split_once(" /").unwrap();
    let symfs = TempDir::new().unwrap();
    let binary = symfs.path().join(path);
    fs::create_dir_all(binary.parent().unwrap()).unwrap();
    let layout = format!("-Wl,--build-id=0x{build_id},--section-start=.text=0x18d0");
    fs::copy(
        Program::new("propeller_symbols.c").flags(&["-shared", "-nostdlib", "-g0", "-fuse-ld=lld", &layout]).build(),
        binary,
    )
    .unwrap();
    symfs
}

#[test]
fn sums_by_block_end_are_perfs_but_for_the_entries_that_it_adds_and_skips() {
    let functions = [("compute_flag", 0x8d0..0x906), ("main", 0x920..0xa82)];
    let function_at = |offset| functions.iter().position(|(_, range)| range.contains(&offset));
    for name in PROPELLER {
        let Some(file) = real_recording(name) else { return };
        let symfs = stand_in(&file);
        let mut sums = BTreeMap::<u64, u64>::new();
        let ours = json(hotspur().arg("blocks").arg(&file).arg("--symfs").arg(symfs.path()));
        for row in rows(&ours, "blocks").iter().filter(|row| !row["function"].is_null()) {
            *sums.entry(number(row, "end")).or_default() += number(row, "cycles");
        }
        for sample in run(perf("script", &file).args(["-F", "brstackoff"])).lines() {
            let entries: Vec<Vec<_>> = sample.split_whitespace().map(|entry| entry.split('/').collect()).collect();
            let is_skipped = entries.first().is_some_and(|newest| newest[5] == "0");
            let mut start = None;
            for cells in entries.iter().rev() {
                let [from, to] = [0, 1].map(|at| u64::from_str_radix(&cells[at][2..], 16).unwrap());
                let is_block =
                    start.replace(to).is_some_and(|start| start <= from && function_at(start) == function_at(from));
                let (sum, cycles) = (sums.entry(from).or_default(), cells[5].parse::<u64>().unwrap());
                // perf also charges entries without a start, and skips a sample whose newest entry has no cycles.
                match (is_skipped, is_block) {
                    (false, false) => *sum += cycles,
                    (true, true) if function_at(from).is_some() => *sum -= cycles,
                    _ => {}
                }
            }
        }

        let table = run(perf("report", &file).args(["--total-cycles", "--stdio", "--symfs"]).arg(symfs.path()));
        let theirs: Vec<_> = table.lines().filter(|line| line.contains(" -> ")).collect();
        assert!(theirs.len() >= 8, "{table}");
        for row in theirs {
            let cells: Vec<_> = row.split_whitespace().collect();
            let (function, end) = cells[6].trim_end_matches(']').split_once('+').unwrap();
            let start = functions.iter().find(|(name, _)| *name == function).unwrap().1.start;
            let sum = sums[&(start + end.parse::<u64>().unwrap())];
            assert_eq!(
                cells[1],
                if sum < 1000 { sum.to_string() } else { format!("{:.1}K", sum as f64 / 1e3) },
                "{row}"
            );
        }
    }
}

#[test]
fn two_builds_without_their_binaries_pair_by_offsets() {
    let [Some(old), Some(new)] = PROPELLER.map(real_recording) else { return };
    let diff = json(hotspur().args(["diff", "--blocks"]).args([&old, &new]));
    for (start, end, builds) in HOTTEST {
        let row = rows(&diff, "blocks").iter().find(|row| row["start"] == start && row["end"] == end).unwrap();
        assert!(row["function"].is_null() && row["paired_by"] == "offsets", "{row}");
        // The odd run has no cycle count, and is in no average.
        for (key, [count, cycles]) in ["old_avg_cycles", "new_avg_cycles"].into_iter().zip(builds) {
            crate::harness::assert_near(key, row[key].as_f64().unwrap(), cycles as f64 / count as f64, 0.01);
        }
    }
    let listed = |kind| rows(&diff, "blocks").len() + rows(&diff, kind).len();
    assert_eq!([listed("gone"), listed("new")], [&old, &new].map(|file| rows(&blocks(file), "blocks").len()));
}

#[test]
fn without_its_binary_a_recording_is_annotated_by_offsets_and_gives_only_formats_that_use_them() {
    let Some(file) = real_recording(PROPELLER[0]) else { return };
    let annotated = json(hotspur().arg("annotate").arg(&file).arg("propeller_sample_1.bin.gen+0x8d0-0x905"));
    let end = rows(&annotated, "instructions").iter().find(|row| row["offset"] == 0x8f4).unwrap();
    assert_eq!(["start", "count", "cycles"].map(|key| number(&end["blocks"][0], key)), [0x8d0, 5299, 105_488]);

    let text = run(hotspur().args(["convert", "--to=autofdo", "-o-"]).arg(&file));
    let mut lines = text.lines();
    let sections = [(); 3].map(|()| {
        let count = lines.next().unwrap().parse().unwrap();
        lines.by_ref().take(count).collect::<Vec<_>>()
    });
    assert!(sections[0].contains(&"8d0-8f4:5299") && sections[2].contains(&"8e3->8f9:9729"), "{text}");
    assert!(!sections[1].is_empty() && lines.next().is_none(), "{text}");
    assert!(failure(hotspur().args(["convert", "--to=bolt", "-o-"]).arg(&file), 1).contains("again with --symfs DIR"));
}
