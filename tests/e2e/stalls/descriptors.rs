//! The limit on open files.

use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::harness::{Agent, DecodedStack, Process, Program, hotspur, wait_until};

fn with_soft_limit(limit: u32) -> Command {
    let mut command = Command::new("prlimit");
    command.arg(format!("--nofile={limit}:")).arg(hotspur().get_program());
    command
}

#[test]
fn a_binary_that_could_not_be_opened_is_tried_again() {
    let mut shell = Command::new("sh");
    let mut target = Process::spawn(shell.args(["-c", "read go; exec $0"]).arg(Program::new("split.c").build()));
    let mut agent = Agent::start_with(verbose(), &format!("targets: {{pids: [{}]}}\n{}", target.pid(), Agent::FAST));
    let (pid, ample) = (Pid::from_raw(agent.process.pid() as i32), getrlimit(Resource::Nofile));
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..ample }).unwrap();
    target.send_line("go");
    agent.process.wait_for_line("split\": it is gone");
    prlimit(pid, Resource::Nofile, ample).unwrap();

    let is_named = |stack: &DecodedStack| stack.is_whole() && stack.has_calls(&["main", "work"]);
    wait_until("the binary to be opened", || agent.profile(1).share(is_named) > 0.99);
    agent.warm_up();
    agent.profile(1).assert_share(0.99, is_named);
}

fn verbose() -> Command {
    let mut command = hotspur();
    command.arg("--verbose");
    command
}

#[test]
fn the_soft_limit_is_raised_for_the_agent_and_not_for_a_recorded_command() {
    let script = "ulimit -Sn; grep 'open files' /proc/$PPID/limits";
    let output =
        Process::spawn(with_soft_limit(100).args(["record", "-o", "/dev/null", "--", "sh", "-c", script])).finish();
    let numbers = Vec::from_iter(output.split_whitespace().filter_map(|word| word.parse::<u64>().ok()));
    let hard = getrlimit(Resource::Nofile).maximum.unwrap();
    assert_eq!(numbers, [100, hard, hard]);
}
