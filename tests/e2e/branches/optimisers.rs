//! `convert` for optimisers, which must build a working program from its output.

use std::fs;
use std::process::Command;

use super::{ROUNDS, Stepped, TURNS, failure};
use crate::harness::{Program, assert_near, copy_program, hotspur, run};

/// With lld and without PIE, link-time addresses are not file offsets.
const LAYOUTS: [&str; 2] = ["-fuse-ld=lld", "-no-pie"];

fn program(layout: &str) -> Program {
    Program::new("branchy.c").compiler("clang-19").flags(&["-fdebug-info-for-profiling", "-Wl,--emit-relocs", layout])
}

/// Converts with the binary gone, then puts it back. Gives what runs a command line in its folder.
fn convert(program: &Program, format: &str) -> impl Fn(&str) -> String + use<> {
    let stepped = Stepped::new(program);
    let stored = stepped.store_and_delete_binary();
    run(hotspur().args(["convert", "--to", format, "-o"]).arg(stepped.folder.path().join("counts")).arg(stored));
    copy_program(program.build(), &stepped.binary);
    fs::copy(Program::source("branchy.c"), stepped.folder.path().join("branchy.c")).unwrap();
    move |line| run(Command::new("sh").args(["-c", &format!("{line} 2>&1")]).current_dir(stepped.folder.path()))
}

/// Takes an LLVM sample profile as text.
#[track_caller]
fn assert_loop_count(profile: &str) {
    let body = profile.lines().skip_while(|line| !line.starts_with("count_up:")).skip(1);
    let counts =
        body.take_while(|line| line.starts_with(' ')).map(|line| line.split(' ').nth(2).unwrap().parse().unwrap());
    assert_eq!(counts.max(), Some(ROUNDS * TURNS), "{profile}");
}

#[test]
fn create_llvm_prof_takes_the_counts() {
    // Debian's version knows neither DWARF 5 nor the way that lld lays out a file.
    let shell = convert(&program("-no-pie").flags(&["-gdwarf-4"]), "autofdo");
    shell("create_llvm_prof --profiler=text --profile=counts --binary=branchy --format=text --out=profile");
    assert_loop_count(&shell("cat profile"));
}

#[test]
fn llvm_profgen_and_clang_take_the_counts() {
    for program in LAYOUTS.map(program) {
        let shell = convert(&program, "llvm");
        shell(
            "llvm-profgen-19 --unsymbolized-profile=counts --use-offset=false --binary=branchy --format=text -o profile",
        );
        assert_loop_count(&shell("cat profile"));

        let flags = "-O2 -g -fdebug-info-for-profiling -fprofile-sample-use=profile -Werror";
        let remarks = shell(&format!("clang-19 {flags} -Rpass-analysis=sample-profile branchy.c -o better"));
        assert!(remarks.contains(&format!("Applied {} samples", ROUNDS * TURNS)), "{remarks}");
        assert_eq!(shell("./better"), run(&mut program.command()));
    }
}

#[test]
fn bolt_takes_the_counts() {
    for program in LAYOUTS.map(program) {
        let shell = convert(&program, "bolt");
        let log = shell("llvm-bolt-19 --aggregate-only --pa -p counts -o profile branchy");
        assert!(log.contains("traces mismatching disassembled function contents: 0 "), "{log}");
        let log = shell(
            "llvm-bolt-19 branchy -data profile -reorder-blocks=ext-tsp -print-cfg -print-only=count_up -o better",
        );
        assert!(!log.contains("possibly stale"), "{log}");
        let counts = log.lines().filter_map(|line| line.trim().strip_prefix("Exec Count : ")?.parse::<u64>().ok());
        // BOLT counts by edges, and one edge in 31 is in two samples.
        assert_near("the loop's count", counts.max().unwrap() as f64, (ROUNDS * TURNS) as f64, 80.0);
        assert_eq!(shell("./better"), run(&mut program.command()));
    }
}

#[test]
fn the_binary_can_be_chosen_and_two_builds_are_never_mixed() {
    let builds =
        [Program::new("branchy.c"), Program::new("branchy.c").flags(&["-DREBUILT"])].map(|it| Stepped::new(&it));
    let convert = |count: usize, options: &[&str]| {
        let mut command = hotspur();
        command.args(["convert", "-o-"]).args(options).args(builds[..count].iter().map(|build| &build.recording));
        command
    };
    assert!(failure(&mut convert(2, &["--to=llvm"]), 1).contains("several builds of branchy"));
    let first = run(&mut convert(1, &["--to=llvm"]));
    assert_eq!(run(&mut convert(2, &["--to=llvm", "--binary", builds[0].binary.to_str().unwrap()])), first);
    assert_ne!(run(&mut convert(1, &["--to=autofdo", "--binary=libc.so.6"])), run(&mut convert(1, &["--to=autofdo"])));
    assert!(failure(&mut convert(1, &["--to=llvm", "--binary=other"]), 1).contains("/branchy ("));
    assert!(failure(&mut convert(1, &["--to=folded", "--binary=branchy"]), 2).contains("--binary needs --to"));
}
