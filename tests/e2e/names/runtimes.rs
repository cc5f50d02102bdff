//! Code that a runtime compiled.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Agent, DecodedProfile, DecodedStack, Process, Program, Record, assert_near, run, take_turn};

/// Removes the perf maps that the profile's processes left behind.
fn tidied(profile: DecodedProfile) -> DecodedProfile {
    profile.pids().iter().for_each(|pid| _ = std::fs::remove_file(format!("/tmp/perf-{pid}.map")));
    profile
}

fn has_source(stack: &DecodedStack, function: &str, file: &str) -> bool {
    stack.frames.iter().any(|frame| frame.function == function && Path::new(&frame.file) == Program::source(file))
}

#[test]
fn anonymous_code_with_no_map_keeps_its_time() {
    take_turn();
    let profile = Record::new().command(Program::new("jit.c").command().arg("1")).profile;
    let is_placeholder = |stack: &DecodedStack| stack.frames.last().unwrap().binary == "[anonymous]";
    assert_near("the time", profile.seconds(is_placeholder), 1.0, 0.15);
    profile.filter(is_placeholder).assert_share(0.99, |stack| stack.is_whole() && stack.has(&["main", "enter"]));
}

#[test]
fn node() {
    // V8 writes a log into the working directory.
    let (folder, mut node) = (TempDir::new().unwrap(), Command::new("node"));
    node.args(["--perf-basic-prof", "--no-turbo-inlining"]).arg(Program::source("spin.js")).current_dir(&folder);
    let profile = tidied(Record::new().command(&node).profile);
    profile.assert_share(0.8, |stack| has_source(stack, "spinInJavaScript", "spin.js"));
    profile.filter(|stack| stack.has(&["spinInJavaScript"])).assert_share(0.95, DecodedStack::is_whole);
}

#[test]
fn python() {
    // `cargo xtask test` puts a Python of version 3.12 or later here.
    let mut python = Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("python3"));
    let profile = tidied(Record::new().command(python.args(["-X", "perf"]).arg(Program::source("spin.py"))).profile);
    profile.assert_share(0.85, |stack| has_source(stack, "spin_in_python", "spin.py"));
    let spinning = profile.filter(|stack| stack.has(&["spin_in_python"]));
    spinning.assert_share(0.95, |stack| stack.is_whole() && stack.has(&["<module>", "work", "spin_in_python"]));
}

fn java(classes: &TempDir, options: &[&str], seconds: &str) -> Command {
    run(Command::new("javac").arg("-d").arg(classes.path()).arg(Program::source("Spin.java")));
    let mut java = Command::new("java");
    java.args(["-XX:+PreserveFramePointer", "-XX:CompileCommand=dontinline,Spin::spinInJava"]).args(options);
    java.arg("-cp").arg(classes.path()).args(["Spin", seconds]);
    java
}

#[test]
fn java_with_a_map_from_jcmd() {
    let classes = TempDir::new().unwrap();
    let mut java = Process::spawn(&mut java(&classes, &[], "1000"));
    java.wait_for_line("warm");
    run(Command::new("jcmd").args([&java.pid().to_string(), "Compiler.perfmap"]));
    let profile = tidied(Record::new().pid(java.pid(), "1s").profile);
    profile.assert_share(0.8, |stack| stack.is_whole() && stack.has(&["JavaMain", "Spin.spinInJava"]));
}

#[test]
fn java_with_a_map_written_at_exit() {
    let classes = TempDir::new().unwrap();
    let java = java(&classes, &["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"], "3");
    tidied(Record::new().command(&java).profile).assert_share(0.7, |stack| stack.has(&["Spin.spinInJava"]));
}

#[test]
fn the_agent_stores_the_names_of_a_map_written_at_exit() {
    let classes = TempDir::new().unwrap();
    let java = java(&classes, &["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"], "3");
    let mut shell = Command::new("sh");
    let mut shell = Process::spawn(shell.args(["-c", r#"read go; "$@""#, "sh", "java"]).args(java.get_args()));
    let mut agent = Agent::on(&[&shell], "interval: 10m");
    shell.send_line("go");
    shell.finish();
    tidied(agent.stop()).assert_share(0.7, |stack| stack.has(&["Spin.spinInJava"]));
}
