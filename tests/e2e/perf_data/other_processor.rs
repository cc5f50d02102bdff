//! Recordings of arm64 programs, read on this machine whatever its processor is. objdump is the judge of their code.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use perf_event_open_sys::bindings::PERF_SAMPLE_BRANCH_ANY;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{report, row, saved};
use crate::harness::perf_data::{KERNEL_MARKER, PerfData, PerfSample, USER_MARKER};
use crate::harness::{Program, hotspur, run};

/// It takes all 48 bits. In these programs, link-time addresses are file offsets.
const BASE: u64 = 0xaaaa_c000_0000;
const KERNEL: u64 = 0xffff_8000_8001_0000;
const SIGNATURE: u64 = 0x0023 << 48;
const TURNS: u64 = 6;

struct ArmProgram(PathBuf);

impl ArmProgram {
    fn new(flags: &[&str]) -> Self {
        let program = Program::new("branchy.c").compiler("aarch64-linux-gnu-gcc");
        Self(program.flags(&["-fno-omit-frame-pointer", "-pie"]).flags(flags).build())
    }

    /// Each instruction's address and words.
    fn listing(&self, function: &str) -> Vec<(u64, Vec<String>)> {
        let only = format!("--disassemble={function}");
        let text = run(Command::new("aarch64-linux-gnu-objdump").args([&only, "--no-show-raw-insn"]).arg(&self.0));
        let parse = |(address, rest): (&str, &str)| {
            Some((u64::from_str_radix(address.trim(), 16).ok()?, rest.split_whitespace().map(String::from).collect()))
        };
        text.lines().filter_map(|line| parse(line.split_once(":\t")?)).collect()
    }

    /// Where the function's first instruction with this word is in memory.
    fn find(&self, function: &str, word: &str) -> u64 {
        BASE + self.listing(function).iter().find(|(_, words)| words.iter().any(|it| it == word)).unwrap().0
    }

    fn recording(&self, mut data: PerfData) -> PerfData {
        data.map(&self.0, BASE, fs::metadata(&self.0).unwrap().len(), 0);
        data
    }

    /// Samples at the end of `count_up`'s loop, each turn of which takes so many cycles.
    fn looping(&self, cycles: u64) -> NamedTempFile {
        let listing = self.listing("count_up");
        let (end, words) = listing.iter().find(|(_, words)| words[0] == "b.ne").unwrap();
        let (start, end) = (BASE + u64::from_str_radix(&words[1], 16).unwrap(), BASE + end);
        let mut data = self.recording(PerfData::default());
        (data.branch_filter, data.has_link_register) = (PERF_SAMPLE_BRANCH_ANY, true);
        let link_register = self.find("main", "<count_up>") + 4;
        for _ in 0..20 {
            let branches = vec![[end, start, cycles << 4]; TURNS as usize + 1];
            let chain = vec![USER_MARKER, end];
            data.sample(&PerfSample { ip: end, period: 1000, chain, branches, link_register, ..PerfSample::default() });
        }
        saved(&data.file())
    }
}

/// A recording whose samples are all in `count_up`.
pub fn arm64_loop() -> NamedTempFile {
    ArmProgram::new(&[]).looping(3)
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&run(command.arg("--json"))).unwrap()
}

#[test]
fn annotate_shows_objdumps_instructions_with_their_counts() {
    let (program, file) = (ArmProgram::new(&[]), arm64_loop());
    let (events, warnings) = report(file.path(), &[]);
    assert_eq!(
        (&row(&events[0], "count_up")["self"], &row(&events[0], "main")["total"]),
        (&20_000.into(), &20_000.into())
    );
    assert_eq!(warnings, "");

    let annotate = |function| json(hotspur().arg("annotate").arg(file.path()).arg(function))["instructions"].clone();
    let text = |row: &Value| row["text"].as_str().unwrap().to_owned();
    let (count_up, main) = (annotate("count_up"), annotate("main"));
    for (ours, function) in [(&count_up, "count_up"), (&main, "main")] {
        let name = |row| text(row).split(' ').next().unwrap().to_owned();
        let ours =
            Vec::from_iter(ours.as_array().unwrap().iter().map(|row| (row["address"].as_u64().unwrap(), name(row))));
        assert_eq!(
            ours,
            Vec::from_iter(program.listing(function).into_iter().map(|(at, words)| (at, words[0].clone())))
        );
    }
    let find =
        |rows: &Value, part| rows.as_array().unwrap().iter().find(|row| text(row).contains(part)).unwrap().clone();
    let is_in_loop = |row: &&Value| row["source"].as_str().is_some_and(|source| source.ends_with("// once a turn"));
    assert!(count_up.as_array().unwrap().iter().filter(is_in_loop).any(|row| row["runs"] == 20 * TURNS), "{count_up}");
    assert_eq!(find(&count_up, "b.ne")["samples"], 20);
    assert_eq!(find(&main, " <count_up>")["total"], 20_000);
    assert!(text(&find(&main, " <raise@plt>")).starts_with("bl "));
}

#[test]
fn blocks_are_counted_and_pair_across_builds() {
    let (old, new) = (arm64_loop(), ArmProgram::new(&["-mbranch-protection=standard", "-ffixed-x2"]).looping(9));
    let blocks = json(hotspur().arg("blocks").arg(old.path()));
    let [block] = &blocks["blocks"].as_array().unwrap()[..] else { panic!("{blocks}") };
    assert!(block["function"] == "count_up" && block["count"] == 20 * TURNS, "{block}");

    let diff = json(hotspur().args(["diff", "--blocks"]).args([old.path(), new.path()]));
    let [paired] = &diff["blocks"].as_array().unwrap()[..] else { panic!("{diff}") };
    assert!(paired["change"] == 6.0 && paired["end"] != paired["new_end"], "{diff}");
    assert!(run(hotspur().arg("diff").args([old.path(), new.path()])).contains("count_up"));
}

#[test]
fn the_link_register_gives_only_the_caller_that_a_chain_lacks() {
    // Without unwind information, the rules come from instructions.
    for flags in [&[][..], &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-g0"]] {
        let program = ArmProgram::new(flags);
        let (leaf, in_main) = (program.find("count_up", "subs"), program.find("main", "<classify>"));
        let [returning, root] = [program.find("main", "<count_up>"), program.find("_start", "bl")].map(|call| call + 4);
        let folded = |ip, chain: &[u64], link_register| {
            let mut data = program.recording(PerfData::default());
            data.has_link_register = true;
            data.sample(&PerfSample { ip, period: 1, chain: chain.into(), link_register, ..PerfSample::default() });
            let text = run(hotspur().args(["convert", "--to=folded", "-o-"]).arg(saved(&data.file()).path()));
            let names = text.split([';', ' ']).filter(|name| ["_start", "main", "count_up"].contains(name));
            Vec::from_iter(names).join(" ")
        };
        let in_leaf = [USER_MARKER, leaf, root];
        assert_eq!(folded(leaf, &in_leaf, returning | SIGNATURE), "_start main count_up");
        assert_eq!(
            folded(KERNEL, &[KERNEL_MARKER, KERNEL, USER_MARKER, leaf, root], returning),
            "_start main count_up"
        );
        assert_eq!(folded(leaf, &[USER_MARKER, leaf, returning, root], returning), "_start main count_up");
        // After a call, x30 points into the function itself.
        assert_eq!(folded(in_main, &[USER_MARKER, in_main, root], returning), "_start main");
        // The registers of a precise event are those of a later instruction.
        assert_eq!(folded(leaf, &[USER_MARKER, in_main, root], returning), "_start count_up");
        assert_eq!(folded(leaf, &in_leaf, 7), "_start count_up");
    }
}
