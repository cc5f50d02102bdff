//! A file that goes, changes or shrinks under the agent costs at most its own names.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use super::{ALPHA, BuildFolder, burning};
use crate::harness::{Agent, DecodedProfile, Process, wait_until};
use crate::lifetimes::{LIBRARIES, PROGRAMS, twins};

fn watch(target: &Process) -> Agent {
    Agent::start(&format!("targets: {{pids: [{}]}}\n{}", target.pid(), Agent::FAST))
}

/// Runs `change` once the program has started, before or after the agent has.
fn profile_with_change(change: &str, agent_first: bool) -> DecodedProfile {
    let [alpha, omega] = twins(PROGRAMS);
    let folder = BuildFolder::with(&alpha);
    folder.shell(&format!("cp {} other", omega.display()));
    let mut target = Process::spawn(Command::new(folder.path("app")).args(["ready", "burn", "0.3"]));
    target.wait_for_line("ready");
    let agent = agent_first.then(|| watch(&target));
    folder.shell(change);
    let mut agent = agent.unwrap_or_else(|| watch(&target));
    target.finish();
    burning(&agent.stop(), "alpha")
}

#[test]
fn a_deleted_or_replaced_program_keeps_its_names() {
    for change in ["rm app", "mv other app", "rm app; mkfifo app", "rm app; cp other app; mv other 'app (deleted)'"] {
        for agent_first in [true, false] {
            eprintln!("{change}; agent first: {agent_first}");
            profile_with_change(change, agent_first).assert_share(0.99, |stack| stack.has_calls(ALPHA));
        }
    }
}

#[test]
fn a_program_rewritten_in_place_between_runs_gets_its_new_names() {
    let [alpha, omega] = twins(PROGRAMS);
    let with_same_size_and_mtime = r#"touch -r app then; cat "$0" > app; truncate -s 1M app; touch -r then app"#;
    for rewrite in [r#"cat "$0" > app"#, with_same_size_and_mtime] {
        let folder = BuildFolder::with(&alpha);
        folder.shell("truncate -s 1M app");
        let mut shell = Command::new("sh");
        let script = format!("echo ready; read go; ./app burn 1.5; {rewrite}; ./app burn 0.3");
        let mut target = Process::spawn(shell.args(["-c", &script]).arg(&omega).current_dir(folder.path("")));
        target.wait_for_line("ready");
        let mut agent = watch(&target);
        target.finish();
        let profile = agent.stop();
        burning(&profile, "omega").assert_share(0.99, |stack| stack.has(&["omega_inner"]));
        burning(&profile, "alpha").assert_none(|stack| stack.has(&["omega_inner"]) || stack.has(&["omega_outer"]));
    }
}

#[test]
fn a_hard_link_or_a_chmod_does_not_have_a_running_program_read_again() {
    let folder = BuildFolder::with(&twins(PROGRAMS)[0]);
    let mut shell = Command::new("sh");
    let script = r#"echo ready; while read change; do eval "$change"; ./app burn 1000 & done"#;
    let mut target = Process::spawn(shell.args(["-c", script]).current_dir(folder.path("")));
    target.wait_for_line("ready");
    let agent = watch(&target);
    for (earlier, change) in ["true", "ln app link", "chmod 700 app"].into_iter().enumerate() {
        target.send_line(change);
        wait_until("one more process to be named", || {
            agent.profile(1).filter(|stack| stack.has_calls(ALPHA)).pids().len() > earlier
        });
    }
    let mappings = fs::read_to_string(format!("/proc/{}/maps", agent.process.pid())).unwrap();
    assert_eq!(mappings.matches(folder.path("app").to_str().unwrap()).count(), 1, "{mappings}");
}

#[test]
fn a_library_cut_short_costs_only_its_own_names() {
    let ([program, _], [_, library]) = (twins(PROGRAMS), twins(LIBRARIES));
    let folder = BuildFolder::with(&library);
    let mut loader = Process::spawn(Command::new(&program).args(["ready", "load"]).arg(folder.path("app")).arg("1000"));
    let mut other = Process::spawn(Command::new(&program).args(["ready", "burn", "0.5"]));
    loader.wait_for_line("ready");
    other.wait_for_line("ready");
    let mut agent = Agent::start(&format!("targets: {{pids: [{}, {}]}}\n{}", loader.pid(), other.pid(), Agent::FAST));
    loader.send_line("go");
    wait_until("the library to be read", || agent.profile(1).seconds(|stack| stack.has(&["omega_inner"])) > 0.0);
    // The code stays, so the process runs on, while the names go.
    folder.shell("truncate -s $(($(readelf -lW app | awk '/ RW /{print $2 \"+\" $5; exit}'))) app");
    assert!(burning(&agent.profile(1), "omega").cpu_seconds() > 0.0);
    folder.shell("truncate -s 0 app");
    other.finish();
    burning(&agent.stop(), "alpha").assert_share(0.99, |stack| stack.has_calls(ALPHA));
}

#[test]
fn a_first_sample_in_a_task_that_has_ended_costs_a_deleted_program_nothing() {
    for brief in [&["thread", "0.02"][..], &["fork", "0.02", "wait"]] {
        let folder = BuildFolder::with(&twins(PROGRAMS)[0]);
        let mut target =
            Process::spawn(Command::new(folder.path("app")).arg("ready").args(brief).args(["rested", "burn", "1000"]));
        target.wait_for_line("ready");
        folder.shell("rm app");
        let agent = watch(&target);
        agent.process.signal(Signal::STOP);
        target.send_line("go");
        target.wait_for_line("rested");
        agent.process.signal(Signal::CONT);
        target.send_line("go");
        burning(&agent.profile(1), "alpha").assert_share(0.99, |stack| stack.has_calls(ALPHA));
    }
}
