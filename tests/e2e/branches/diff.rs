//! `diff`, across builds and as a gate.

use super::stepped::DIVISION_CYCLES;
use super::{Stepped, blocks, failure, json, number, rows};
use crate::harness::{Program, Record, hotspur, run};

#[test]
fn after_a_rebuild_the_hot_blocks_pair_and_the_planted_slowdown_comes_first() {
    for compiler in ["gcc", "clang-19"] {
        let program = Program::new("branchy.c").compiler(compiler);
        let builds = [program.clone(), program.flags(&["-DREBUILT"]).named("branchy-2")].map(|it| Stepped::new(&it));
        let [old, new] = builds.each_ref().map(Stepped::store_and_delete_binary);
        let diff = json(hotspur().args(["diff", "--blocks"]).args([&old, &new]));
        let table = run(hotspur().args(["diff", "--blocks"]).args([&old, &new]));

        let is_hot = |row: &serde_json::Value, count| row["function"] == "classify" && number(row, count) >= 10;
        let hot = rows(&blocks(&old), "blocks").iter().filter(|row| is_hot(row, "count")).count();
        let paired: Vec<_> = rows(&diff, "blocks").iter().filter(|row| is_hot(row, "old_count")).collect();
        assert!(hot >= 15 && paired.len() * 10 >= hot * 9, "{} of {hot} with {compiler}:\n{table}", paired.len());
        assert!(paired.iter().all(|row| row["end"] != row["new_end"]), "all have moved:\n{table}");
        // Both builds take the same paths, so only a block's true partner is sure to have its count.
        assert!(paired.iter().all(|row| row["old_count"] == row["new_count"]), "{table}");

        let first = &diff["blocks"][0];
        assert!(
            first["function"] == "classify" && first["change"].as_f64().unwrap() >= DIVISION_CYCLES as f64,
            "{table}"
        );
        assert_eq!(first["significant"], true, "{table}");
    }
}

#[test]
fn the_gate_fails_only_on_a_share_that_grew() {
    let record = |arguments: &[&str]| Record::new().command(Program::new("shares.c").command().args(arguments));
    let (old, new) = (record(&["0.1", "0.4"]), record(&["0.6", "0.2"]));
    let gate = |points, files: [_; 2]| {
        let mut command = hotspur();
        command.args(["diff", "--fail-above", points]).args(files);
        command
    };
    let stderr = failure(&mut gate("30", [&old.file, &new.file]), 1);
    assert!(
        stderr.contains("more than 30 points") && stderr.contains("\n  first: ") && !stderr.contains("second"),
        "{stderr}"
    );
    run(&mut gate("0", [&old.file, &old.file]));
    let diff = json(&mut gate("80", [&old.file, &new.file]));
    let first = rows(&diff["events"][0], "rows").iter().find(|row| row["function"] == "first").unwrap();
    crate::harness::assert_near("the change", first["total"]["change"].as_f64().unwrap(), 55.0, 10.0);
    for points in ["-1", "NaN", "many"] {
        assert!(failure(&mut gate(points, [&old.file, &new.file]), 2).contains("a number from 0 to 100"));
    }
}
