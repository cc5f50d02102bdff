//! Recordings with known contents.

use std::fs;
use std::process::Command;

use perf_event_open_sys::bindings::PERF_SAMPLE_BRANCH_CALL_STACK;
use serde_json::json;
use tempfile::TempDir;

use super::{report, row, rows, saved};
use crate::harness::perf_data::{KERNEL_MARKER, PID, PerfData, PerfSample, USER_MARKER};
use crate::harness::{HOTSPUR, hotspur, run};

const BASE: u64 = 0x40_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const L1_HIT: u64 = 0x0a << 5;
const RAM_HIT: u64 = 0x82 << 5;

/// Offset 0x10 has 99 quick loads, a slow one and one without a weight. Offset 0x20 has a single load.
pub fn loads(is_big_endian: bool) -> PerfData {
    let mut data = PerfData::default();
    (data.is_big_endian, data.has_weights) = (is_big_endian, true);
    data.map("/gone/app", BASE, 0x1000, 0);
    let other_latencies = 0x0001_0002 << 32;
    let loads = [(0x10, 10, L1_HIT, 99), (0x10, 1010, RAM_HIT, 1), (0x10, 0, 0, 1), (0x20, 300, RAM_HIT, 1)];
    for (offset, latency, data_source, count) in loads {
        let (ip, weight) = (BASE + offset, other_latencies | latency);
        let chain = vec![USER_MARKER, ip, BASE + 0x100];
        (0..count).for_each(|_| {
            data.sample(&PerfSample {
                ip,
                period: 1000,
                chain: chain.clone(),
                weight,
                data_source,
                ..PerfSample::default()
            })
        });
    }
    data.lose(5);
    data
}

fn folded(data: &PerfData, flags: &[&str]) -> String {
    run(hotspur().args(["convert", "--to", "folded", "-o", "-"]).args(flags).arg(saved(&data.file()).path()))
}

#[test]
fn weights_rank_functions_and_leave_periods_alone() {
    let file = saved(&loads(false).file());
    let event = &report(&file, &["--sort", "weight", "--instructions"]).0[0];
    assert_eq!(json!([event["period"], event["weight"], event["lost"]]), json!([102_000, 2300, {"ring_full": 5}]));
    let first = &rows(event)[0];
    let figures = ["function", "samples", "weighted", "weight", "avg_weight", "p50_weight", "p99_weight"];
    assert_eq!(json!(figures.map(|key| &first[key])), json!(["app+0x10", 101, 100, 2000, 20.0, 10, 10]));
    let level = |level, accesses, weight, average| json!({"level": level, "accesses": accesses, "weight": weight, "avg_weight": average});
    assert_eq!(first["memory_levels"], json!([level("L1", 99, 990, 10.0), level("RAM", 1, 1010, 1010.0)]));
    assert_eq!(first["instructions"][0]["weight"], 2000);
    assert_eq!(json!(["weight", "total_weight"].map(|key| &row(event, "app+0x100")[key])), json!([0, 2300]));

    assert_eq!(rows(&report(&file, &["--sort", "avg-weight"]).0[0])[0]["function"], "app+0x20");
    let expected = "[truncated];app+0x100;app+0x10 2000\n[truncated];app+0x100;app+0x20 300\n";
    assert_eq!(folded(&loads(false), &["--by-weight"]), expected);
}

#[test]
fn byte_order_mode_and_standard_input_change_nothing() {
    let (expected, _) = report(saved(&loads(false).file()), &[]);
    for bytes in [false, true].map(loads).iter().flat_map(|data| [data.file(), data.pipe()]) {
        for script in [r#""$0" report --json - < "$1""#, r#"cat "$1" | "$0" report --json -"#] {
            let printed = run(Command::new("sh").args(["-c", script, HOTSPUR]).arg(saved(&bytes).path()));
            assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap()["events"], json!(expected));
        }
    }
}

#[test]
fn weights_add_up_in_our_merge_and_in_gos() {
    let folder = TempDir::new().unwrap();
    let [recording, stored, ours, gos] =
        ["perf.data", "a.pb.gz", "b.pb.gz", "c.pb.gz"].map(|name| folder.path().join(name));
    fs::write(&recording, loads(false).file()).unwrap();
    run(hotspur().arg("convert").arg(&recording).arg("-o").arg(&stored));
    run(hotspur().arg("convert").args([&recording, &stored]).arg("-o").arg(&ours));
    run(Command::new("go").args(["tool", "pprof", "-proto", "-output"]).args([&gos, &stored, &stored]));

    let (ours, gos) = (&report(ours, &[]).0, &report(gos, &[]).0);
    assert_eq!((gos.len(), rows(&gos[0])), (1, rows(&ours[0])));
    let histogram = json!([{"from": 10, "count": 198, "weight": 1980}, {"from": 960, "count": 2, "weight": 2020}]);
    assert_eq!(row(&gos[0], "app+0x10")["weight_histogram"], histogram);
}

#[test]
fn a_chain_keeps_unmapped_frames_and_another_kernel_gets_no_names() {
    let mut data = PerfData::default();
    data.map("[kernel.kallsyms]_text", KERNEL, 0x100_0000, KERNEL);
    data.build_id("[kernel.kallsyms]", &[1; 20]);
    data.map("/lib/modules/6.1/kernel/fs/some-fs.ko.xz", KERNEL + 0x4000_0000, 0x1000, 0);
    data.map("/gone/app", BASE, 0x1000, 0x2000);
    let kernel = [KERNEL_MARKER, KERNEL + 0x1008, KERNEL + 0x4000_0010];
    let chain = [&kernel[..], &[USER_MARKER, BASE + 1, 0x1234, BASE + 2]].concat();
    data.sample(&PerfSample { ip: KERNEL + 0x1000, period: 7, chain, ..PerfSample::default() });
    let expected = "[truncated];app+0x2002;[unknown]+0x1234;app+0x2001;[some_fs]+0x10;[kernel]+0x1000 7\n";
    assert_eq!(folded(&data, &[]), expected);
    assert!(report(saved(&data.file()), &[]).1.contains("no names for the kernel"));
}

#[test]
fn branch_records_in_call_stack_mode_give_the_stack() {
    let mut data = PerfData::default();
    data.branch_filter = PERF_SAMPLE_BRANCH_CALL_STACK;
    data.map("/gone/app", BASE, 0x1000, 0);
    let branches = vec![[BASE + 0x210, BASE + 0x300, 0], [BASE + 0x110, BASE + 0x200, 0]];
    data.sample(&PerfSample { ip: BASE + 0x310, period: 1, branches, ..PerfSample::default() });
    assert_eq!(folded(&data, &[]), "[truncated];app+0x110;app+0x210;app+0x310 1\n");
}

#[test]
fn generated_code_is_named_by_a_perf_map_under_symfs() {
    let symfs = TempDir::new().unwrap();
    fs::create_dir(symfs.path().join("tmp")).unwrap();
    fs::write(symfs.path().join(format!("tmp/perf-{PID}.map")), format!("{BASE:x} 20 compiled\n")).unwrap();
    let mut data = PerfData::default();
    data.map("//anon", BASE, 0x1000, 0);
    data.sample(&PerfSample { ip: BASE + 4, period: 1, ..PerfSample::default() });
    assert_eq!(folded(&data, &["--symfs", symfs.path().to_str().unwrap()]), "[truncated];compiled 1\n");
}

#[test]
fn this_kernel_keeps_its_names_when_it_was_loaded_elsewhere() {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let address = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" T {name}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap() + 0x20_0000
    };
    let build_id = run(Command::new("perf").args(["buildid-list", "--kernel"]));
    let bytes = build_id.trim().as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16));
    let mut data = PerfData::default();
    data.map("[kernel.kallsyms]_text", address("_stext"), 0x100_0000, address("_stext"));
    data.build_id("[kernel.kallsyms]", &bytes.collect::<Result<Vec<_>, _>>().unwrap());
    let ip = address("vfs_read") + 8;
    data.sample(&PerfSample { ip, period: 1, chain: vec![KERNEL_MARKER, ip], ..PerfSample::default() });
    assert_eq!(folded(&data, &[]), "vfs_read 1\n");
}
