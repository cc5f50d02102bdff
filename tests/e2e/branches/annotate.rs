//! `annotate`, with objdump as the judge.

use std::process::Command;

use super::{ROUNDS, Stepped, TURNS, failure, json, number, rows};
use crate::harness::{Program, Record, copy_program, hotspur, run};

#[test]
fn instructions_are_objdumps_with_their_source_and_runs() {
    // Here link-time addresses are not file offsets.
    let stepped = Stepped::new(&Program::new("branchy.c").flags(&["-no-pie"]));
    let annotate = |function| json(hotspur().arg("annotate").arg(&stepped.recording).arg(function));
    let listing =
        run(Command::new("objdump").args(["--disassemble=classify", "--no-show-raw-insn"]).arg(&stepped.binary));
    let addresses = listing.lines().filter_map(|line| u64::from_str_radix(line.split_once(":\t")?.0.trim(), 16).ok());
    let ours: Vec<_> = rows(&annotate("classify"), "instructions").iter().map(|row| number(row, "address")).collect();
    assert_eq!(ours, addresses.collect::<Vec<_>>());

    let text = |row: &serde_json::Value| row["text"].as_str().unwrap().to_owned();
    let count_up = annotate("count_up");
    let multiply = rows(&count_up, "instructions").iter().find(|row| text(row).starts_with("imul")).unwrap();
    assert_eq!(number(multiply, "runs"), ROUNDS * TURNS);
    assert!(
        multiply["source"].as_str().unwrap().ends_with("// once a turn") && multiply["offset"] != multiply["address"]
    );
    assert!(rows(&annotate("main"), "instructions").iter().any(|row| text(row).ends_with(" <count_up>")));

    let inlined = annotate("mix");
    let inlined = rows(&inlined, "instructions");
    assert!((2..ours.len() / 2).contains(&inlined.len()) && inlined.iter().all(|row| row["function"] == "mix"));
    assert!(
        failure(hotspur().arg("annotate").arg(&stepped.recording).arg("count"), 1).ends_with("names:\n  count_up\n")
    );
}

#[test]
fn a_cpu_profile_gets_the_code_of_its_own_build_or_offsets_alone() {
    let (program, folder) = (Program::new("shares.c"), tempfile::TempDir::new().unwrap());
    let binary = folder.path().join("shares");
    copy_program(program.build(), &binary);
    let recording = Record::new().command(Command::new(&binary).args(["0.3", "0"]));
    let annotate = |function| {
        let mut command = hotspur();
        command.arg("annotate").arg(&recording.file).arg(function);
        command
    };
    let sampled = |annotated: &serde_json::Value| {
        let sampled = rows(annotated, "instructions").iter().filter(|row| row["samples"] != 0);
        sampled.map(|row| ["offset", "line", "samples"].map(|key| number(row, key))).collect::<Vec<_>>()
    };
    let whole = json(&mut annotate("first"));
    assert_eq!(sampled(&whole).iter().map(|row| row[2]).sum::<u64>(), number(&whole, "samples"));
    assert!(number(&whole, "samples") > 100 && rows(&whole, "instructions").iter().all(|row| row["text"].is_string()));
    let caller = json(&mut annotate("main"));
    let call = rows(&caller, "instructions").iter().max_by_key(|row| number(row, "total")).unwrap();
    assert!(call["text"].as_str().unwrap().ends_with("<first>") && call["total"] == whole["total"], "{call}");

    copy_program(program.clone().flags(&["-O1"]).build(), &binary);
    assert!(failure(&mut annotate("first"), 0).contains("the file there is another build"));
    let bare = json(&mut annotate("first"));
    assert!(sampled(&bare) == sampled(&whole) && rows(&bare, "instructions").iter().all(|row| row["text"].is_null()));
    assert_eq!(json(annotate("first").arg("--symfs").arg(program.build().parent().unwrap())), whole);
}
