//! Recordings from real hardware. The right answers are those of `perf script`.

use tempfile::NamedTempFile;

use super::{report, row, rows, sum};
use crate::harness::perf_data::real_recording;
use crate::harness::{assert_near, hotspur, run};

#[test]
fn every_recording_gives_its_totals_also_after_convert() {
    for (name, samples, period, weight, events) in [
        ("propeller_sample_1.old.perfdata", 3688, 2271505541, 0, "cycles"),
        ("propeller_sample_1.new.perfdata", 3740, 2320031297, 0, "cycles"),
        ("perf.data.branch-4.14", 13, 2668332, 0, "cycles"),
        ("perf.data.branch_stack_spec", 8, 400, 0, "rc4"),
        ("perf.data.branch_stack_hw_index", 5, 2063, 0, "instructions"),
        ("perf.data.weight_struct", 14, 140126, 1725, "MEM_TRANS_RETIRED.LOAD_LATENCY"),
        ("perf.data.callgraph-3.8", 1768, 291177942, 0, "cycles"),
        ("perf.data.group_desc-4.14", 13, 189722, 0, "cache-references branch-misses"),
        ("perf.data.hybrid_topology", 7, 7048948, 0, "cycles"),
        ("perf.data.lost_samples-4.4", 191, 3820573, 0, "cycles instructions branch-instructions"),
        ("perf.data.piped.lost_samples-4.4", 191, 3820573, 0, "cycles instructions branches"),
        ("perf_with_interpreter_frames.data", 4032, 1677995232, 0, "cycles"),
    ] {
        let Some(file) = real_recording(name) else { return };
        let (found, warnings) = report(&file, &[]);
        assert_eq!(["samples", "period", "weight"].map(|key| sum(&found, key)), [samples, period, weight], "{name}");
        assert_eq!(found.iter().map(|event| event["name"].as_str().unwrap()).collect::<Vec<_>>().join(" "), events);
        assert_eq!(found.iter().map(|event| sum(rows(event), "self")).sum::<i64>(), period, "{name}");
        assert!(!warnings.contains("damaged") && !warnings.contains("cut off"), "{warnings}");
        // None of their binaries is here, so a name could only be a false one.
        let mut functions = found.iter().flat_map(rows).map(|row| row["function"].as_str().unwrap());
        assert_eq!(functions.find(|function| !function.contains("+0x") && *function != "[truncated]"), None, "{name}");

        let converted = NamedTempFile::new().unwrap();
        run(hotspur().arg("convert").arg(&file).arg("-o").arg(converted.path()));
        assert!(report(&converted, &[]).0 == found, "{name} changes in convert");
    }
}

#[test]
fn recursion_counts_once_for_each_sample() {
    let Some(file) = real_recording("perf_with_interpreter_frames.data") else { return };
    for mode in ["collapse", "keep"] {
        let event = &report(&file, &["--recursion", mode]).0[0];
        let share = row(event, "libart.so+0x251c60")["total"].as_f64().unwrap() / event["period"].as_f64().unwrap();
        assert_near(mode, share, 0.0394, 0.00005);
    }
}

#[test]
fn the_slowest_load_ranks_first_and_every_load_has_a_level() {
    let Some(file) = real_recording("perf.data.weight_struct") else { return };
    let event = &report(file, &["--sort", "weight"]).0[0];
    assert_eq!((sum(&rows(event)[..1], "weight"), sum(rows(event), "weight")), (249, 1725));
    let levels = event["memory_levels"].as_array().unwrap();
    assert_eq!((sum(levels, "accesses"), sum(levels, "weight")), (14, 1725));
}

#[test]
fn lost_samples_go_to_their_events() {
    let Some(file) = real_recording("perf.data.lost_samples-4.4") else { return };
    let lost: Vec<_> = report(file, &[]).0.iter().map(|event| event["lost"]["dropped"].as_u64()).collect();
    assert_eq!(lost, [Some(1), None, Some(1)]);
}
