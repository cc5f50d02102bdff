//! Records test programs, and replays them. With `HOTSPUR_SAVE_REPLAYS` set, it also writes `tests/replays`.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use hotspur_replay::{Recorder, Tape, replay};

use crate::harness::{Process, Program};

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

    let text = tape.to_text().unwrap();
    assert_eq!(replay(&Tape::parse(&text).unwrap()).unwrap(), stacks);
    calls.iter().for_each(|calls| assert!(stacks.contains(calls), "{calls} is not in:\n{stacks}"));
    if env::var_os("HOTSPUR_SAVE_REPLAYS").is_some() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/replays").join(name);
        fs::write(path.with_extension("jsonl"), text).unwrap();
        fs::write(path.with_extension("folded"), stacks).unwrap();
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
