//! Records test programs, and replays them. With `HOTSPUR_SAVE_REPLAYS` set, it also writes `tests/replays`.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use hotspur_replay::{Recorder, Tape, replay};

use crate::harness::{IS_ARM64, Process, Program, skip, wait_until};
use crate::interpreters::{ScriptLanguage, TestedRuntime};

/// `calls` must be in the stacks, so that no tape is saved that shows nothing.
#[track_caller]
fn check(name: &str, hertz: u64, command: &Command, calls: &[&str]) {
    // The shell outlives the program, whose perf map is found through it.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"read go; "$@"; echo ended; read end"#, "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    let mut shell = Process::spawn(&mut shell);
    let recorder = Recorder::start(shell.pid(), hertz).unwrap();
    let stopper = recorder.stopper();
    let (tape, stacks) = thread::scope(|scope| {
        scope.spawn(|| {
            shell.send_line("go");
            shell.wait_for_line("ended");
            stopper.stop();
        });
        recorder.run().unwrap()
    });

    compare_and_save(name, &tape, &stacks, calls);
}

pub fn record_running(process: &Process) -> (Tape, String) {
    // An emulated kernel takes seconds to verify the program that reads a runtime's frames.
    let (hertz, seconds) = if IS_ARM64 { (2, 8) } else { (7, 2) };
    let recorder = Recorder::start(process.pid(), hertz).unwrap();
    let stopper = recorder.stopper();
    thread::scope(|scope| {
        scope.spawn(|| {
            // Until it has had the CPU for so many samples.
            let cpu = || procfs::process::Process::new(process.pid() as i32).unwrap().stat().unwrap().utime;
            let enough = cpu() + seconds * procfs::ticks_per_second();
            wait_until("enough CPU time", || cpu() >= enough);
            stopper.stop();
        });
        recorder.run().unwrap()
    })
}

fn is_saving() -> bool {
    env::var_os("HOTSPUR_SAVE_REPLAYS").is_some()
}

#[track_caller]
pub fn compare_and_save(name: &str, tape: &Tape, stacks: &str, calls: &[&str]) {
    let text = tape.to_text().unwrap();
    assert_eq!(replay(&Tape::parse(&text).unwrap()).unwrap(), stacks);
    calls.iter().for_each(|calls| assert!(stacks.contains(calls), "{calls} is not in:\n{stacks}"));
    if is_saving() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/replays").join(name);
        fs::write(path.with_added_extension("jsonl"), text).unwrap();
        fs::write(path.with_added_extension("folded"), stacks).unwrap();
    }
}

#[test]
fn the_places_where_unwinders_go_wrong() {
    let situations = ["in_handler", "vdso", "system_call", "realigned", "last_call", "thread"];
    let calls =
        ["interrupted;", "handler;inner", "main;vdso", "realigned;inner", "never_returns;inner", "thread_main;inner"];
    check("situations", 49, Program::new("situations.c").command().arg("0.2").args(situations), &calls);
}

#[test]
fn cpp() {
    check("cpp", 7, &Program::new("shapes.cpp").command(), &["_start;__libc_start_main"]);
}

#[test]
fn go() {
    check("go", 9, &Program::new("goroutines.go").command(), &["runtime.goexit;"]);
}

#[test]
fn python_with_trampolines() {
    let mut python = Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("python3"));
    check("python", 9, python.args(["-X", "perf"]).arg(Program::source("spin.py")), &[";work;", ";spin_in_python;"]);
}

/// A tape has one state of a process's memory, so each script stays in one call of a C function.
fn parked_script(language: ScriptLanguage) -> String {
    let script = format!("interpreted/{}/parked.{}", language.name(), language.pick(["py", "rb", "php"]));
    fs::read_to_string(Program::source(&script)).unwrap()
}

/// The script is given as text, which keeps paths off the tape.
fn record_script(runtime: &TestedRuntime, script: &str) -> (Tape, String) {
    let (mut command, option) = (runtime.command(), runtime.language.pick(["-c", "-e", "-r"]));
    let mut process = Process::spawn(command.arg(option).arg(script.trim_start_matches("<?php")));
    process.wait_for_line("ready");
    record_running(&process)
}

fn check_parked(name: &str, runtime: &TestedRuntime) {
    let (tape, stacks) = record_script(runtime, &parked_script(runtime.language));
    let python = format!("<module>:15;serve:12;{}:8", runtime.spelling("Shop.pack"));
    let calls: [&[&str]; 3] = [
        &Vec::from_iter(python.split(';')),
        &["<main>:15;Shop.serve:11;", ";block in Shop.serve:11;Shop#pack:7;Regexp#match?"],
        &["{main}:17;serve:14;array_map;Shop::pack:8;hash_pbkdf2"],
    ];
    compare_and_save(name, &tape, &stacks, runtime.language.pick(calls));
}

#[test]
fn every_interpreter() {
    TestedRuntime::of_every_language().iter().for_each(|runtime| check_parked(&runtime.name, runtime));
}

mod arm64 {
    use super::ScriptLanguage::{Php, Python, Ruby};
    use super::*;

    #[test]
    #[ignore = "runs in the guests"]
    fn python_php_and_a_fiber_of_ruby() {
        if !is_saving() {
            return skip("it is slow, and only writes tapes");
        }
        check_parked("python-arm64", &TestedRuntime::debians(Python).with(&["-S"]));
        check_parked("php-arm64", &TestedRuntime::debians(Php));

        let script = parked_script(Ruby).replace("\nShop.serve", "\nFiber.new { Shop.serve }.resume");
        let (tape, stacks) = record_script(&TestedRuntime::debians(Ruby).with(&["--disable-gems"]), &script);
        assert!(!stacks.contains("[truncated]"), "{stacks}");
        let calls = ["block in <main>:15;Shop.serve:11;", ";Shop#pack:7;Regexp#match?"];
        compare_and_save("ruby-arm64", &tape, &stacks, &calls);
    }
}
