//! Unwinding in the kernel and in user space: which is used, how deep each goes, and that they agree.

use std::collections::BTreeSet;

use crate::harness::{Agent, DecodedProfile, DecodedStack, Process, Program, take_turn, wait_until};

/// `_start`, two in libc, `main` and `bottom`.
const FRAMES_AROUND_DESCENT: usize = 5;

fn start_deep(depth: usize) -> Process {
    take_turn();
    Process::spawn(Program::new("deep.c").command().arg(depth.to_string()))
}

fn at_bottom(agent: &Agent) -> DecodedProfile {
    agent.profile(1).filter(|stack| stack.leaf() == "bottom")
}

fn descends_from_main(stack: &DecodedStack, depth: usize) -> bool {
    stack.is_whole() && stack.has_calls(&[vec!["main"], vec!["descend"; depth], vec!["bottom"]].concat())
}

fn truncated(agent: &Agent) -> f64 {
    agent.metrics().sum("hotspur_stacks_truncated_total", &[])
}

/// A deep stack's root is beyond a stack copy, so its tables load one by one as the kernel's walk gets further.
fn wait_for_whole_stacks(agent: &Agent) {
    wait_until("whole stacks", || agent.metrics().sum("hotspur_samples_total", &[("stack", "whole")]) > 200.0);
}

#[test]
fn a_stack_of_1024_frames_is_whole() {
    let depth = 1024 - FRAMES_AROUND_DESCENT;
    let deep = start_deep(depth);
    let agent = Agent::on(&[&deep], "recursion: keep");
    wait_for_whole_stacks(&agent);
    at_bottom(&agent).assert_share(0.99, |stack| descends_from_main(stack, depth));
}

#[test]
fn a_deeper_stack_keeps_its_1024_innermost_frames_and_is_marked_and_counted() {
    let deep = start_deep(1025 - FRAMES_AROUND_DESCENT);
    let agent = Agent::on(&[&deep], "recursion: keep");
    let too_deep = || agent.metrics().sum("hotspur_stacks_truncated_total", &[("reason", "too_deep")]);
    wait_until("stacks to be counted as too deep", || too_deep() > 200.0);
    at_bottom(&agent).assert_share(0.99, |stack| !stack.is_whole() && stack.frames.len() == 1 + 1024);
}

#[test]
fn user_space_unwinds_as_far_as_the_stack_copy_reaches() {
    let deep = start_deep(900);
    // The agent sheds copies once 24 MiB wait. At 997 Hz these come to that in half a second, which its first look at
    // the kernel's symbols and at libc can take on a busy machine.
    let start_agent = |more: &str| {
        let (pid, events) = (deep.pid(), "events: [{name: cpu, frequency: 199}]");
        Agent::start(&format!("targets: {{pids: [{pid}]}}\n{events}\nrecursion: keep\nunwind: user\n{more}"))
    };
    let agent = start_agent("");
    at_bottom(&agent).assert_share(1.0, |stack| !stack.is_whole() && stack.frames.len() > 300);
    assert!(truncated(&agent) > 0.0);
    drop(agent);

    let agent = start_agent("stack_copy: 60KiB");
    at_bottom(&agent).assert_share(0.99, |stack| descends_from_main(stack, 900));
}

#[test]
fn past_a_copy_frame_pointers_lead_on_until_a_function_lacks_them() {
    take_turn();
    let deep = Process::spawn(&mut Program::new("partly_linked.c").command());
    // That holds about 20 frames.
    let agent = Agent::on(&[&deep], "recursion: keep\nunwind: user\nstack_copy: 1KiB");
    let expected = [vec!["[truncated]", "unlinked"], vec!["descend"; 100], vec!["bottom"]].concat();
    at_bottom(&agent).assert_share(0.99, |stack| stack.functions() == expected);
}

#[test]
fn both_paths_give_the_same_stacks() {
    take_turn();
    let situations = ["chain", "in_handler", "realigned", "variable_frame", "last_call", "thread"];
    let workloads = situations.map(|name| Process::spawn(Program::new("situations.c").command().args(["600", name])));
    let stacks_with = |path: &str| {
        let agent = Agent::on(&workloads.each_ref(), &format!("unwind: {path}"));
        if path == "kernel" {
            agent.warm_up();
        }
        let profile = agent.profile(1).filter(|stack| ["inner", "all_prologue"].contains(&stack.leaf()));
        assert_eq!(agent.unwound("kernel") > 0.0, path == "kernel");
        let callers = |stack: &DecodedStack| {
            let frames = stack.frames.iter().rev().skip(1);
            frames.map(|frame| format!("{} {:#x}", frame.function, frame.address)).collect::<Vec<_>>()
        };
        profile.stacks.iter().map(callers).collect::<BTreeSet<_>>()
    };
    let in_kernel = stacks_with("kernel");
    assert_eq!(in_kernel.len(), situations.len(), "{in_kernel:#?}");
    assert_eq!(in_kernel, stacks_with("user"));
}

#[test]
fn tables_are_evicted_within_a_tiny_budget_and_stacks_stay_right() {
    take_turn();
    let workload = Process::spawn(&mut Program::new("many_rows.c").command());
    let mut agent = Agent::on(&[&workload], "unwind_tables: 512KiB");
    wait_until("evictions, and evicted code to run again", || {
        let metrics = agent.metrics();
        assert!(metrics.sum("hotspur_unwind_table_bytes", &[]) <= f64::from(512 << 10));
        metrics.sum("hotspur_unwind_table_evictions_total", &[]) > 0.0
            && metrics.sum_if_any("hotspur_cpu_seconds_total", &[]) > Some(4.0)
    });
    assert!(agent.unwound("kernel") > 0.0);
    let profile = agent.stop();
    profile.assert_share(0.99, |stack| stack.is_whole() && stack.has_calls(&["main", "tour"]));
    profile.filter(|stack| stack.leaf() == "leaf").assert_share(
        0.99,
        |stack| matches!(stack.functions()[..], [.., "main", "tour", stop, "leaf"] if stop.starts_with("stop_")),
    );
}

mod portable {
    use super::*;
    use crate::harness::kernel_can_unwind;

    #[test]
    fn auto_unwinds_a_steady_workload_in_the_kernel_where_that_works() {
        take_turn();
        let workload = Process::spawn(&mut Program::new("split.c").command());
        let mut agent = Agent::on(&[&workload], "");
        if kernel_can_unwind() {
            agent.warm_up();
            let share = agent.share_unwound_in_kernel(1000.0);
            assert!(share >= 0.99, "only {share} were unwound in the kernel");
        } else {
            assert_eq!(agent.share_unwound_in_kernel(1000.0), 0.0);
        }
        agent.stop().assert_share(0.99, |stack| stack.is_whole() && stack.has_calls(&["main", "work"]));
        let (log, choice) =
            (agent.process.stderr(), if kernel_can_unwind() { "in the kernel" } else { "in user space" });
        assert!(log.lines().any(|line| line.contains("unwind") && line.contains(choice)), "{log}");
    }

    #[test]
    fn recursion_900_deep_reaches_main_in_the_kernel_and_is_marked_elsewhere() {
        let deep = start_deep(900);
        let agent = Agent::start(&format!(
            "targets: {{pids: [{}]}}\nrecursion: keep\nevents: [{{name: cpu, frequency: 97}}]",
            deep.pid()
        ));
        if kernel_can_unwind() {
            wait_for_whole_stacks(&agent);
            at_bottom(&agent).assert_share(0.99, |stack| descends_from_main(stack, 900));
        } else {
            at_bottom(&agent).assert_share(1.0, |stack| !stack.is_whole());
        }
    }

    #[test]
    fn asking_for_the_kernel_works_or_is_refused_with_the_remedy() {
        let mut record = crate::harness::hotspur();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("profile.pb.gz");
        record.args(["record", "-F", "997", "--unwind", "kernel", "-o"]).arg(&file);
        let mut record = Process::spawn(record.arg("--").arg(Program::new("split.c").build()).arg("0.3"));
        let (status, message) = (record.wait(), record.stderr());
        assert_eq!(status.code(), Some(if kernel_can_unwind() { 0 } else { 1 }), "{message}");
        if kernel_can_unwind() {
            DecodedProfile::read(&file).assert_share(0.8, |stack| stack.has_calls(&["main", "work"]));
        } else {
            assert!(
                message.contains("kernel") && message.contains("auto") && !message.contains("os error"),
                "{message}"
            );
        }
    }
}
