//! Labels from cgroups and pods, and the rules that choose processes.

mod cgroups;
mod guest;
mod pods;

use std::collections::BTreeSet;
use std::fs;

use crate::harness::{Agent, Cgroup, DecodedStack, Process, Program, wait_until};

/// A container's id.
fn id(digits: &str) -> String {
    digits.repeat(32)
}

fn named(parent: &Cgroup, name: &str) -> Cgroup {
    let path = parent.path.join(name);
    fs::create_dir(&path).unwrap();
    Cgroup { path }
}

fn busy_in(cgroup: &Cgroup) -> Process {
    Process::spawn(&mut cgroup.command(Program::new("split.c").build()))
}

fn configuration(cgroup: &Cgroup, more: &str) -> String {
    format!("targets: {{cgroups: [{:?}]}}\ninterval: 200ms\n{}\n{more}", cgroup.path, Agent::FAST)
}

/// The labels of a stack's profile, as `name=value name=value`.
fn series(stack: &DecodedStack) -> String {
    Vec::from_iter(stack.profile_labels.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

/// The label sets under which a process's own work is stored.
fn stored_series(agent: &Agent, process: &Process) -> BTreeSet<String> {
    let stored = agent.stored().filter(|stack| stack.pid() == process.pid() && stack.has(&["work"]));
    stored.stacks.iter().map(series).collect()
}

#[track_caller]
fn wait_for_series(agent: &Agent, process: &Process, expected: &str) {
    wait_until(&format!("a profile with {expected}"), || stored_series(agent, process).contains(expected));
}
