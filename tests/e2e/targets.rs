//! Exactly the chosen processes are profiled, with all their threads and descendants.

use std::process::Command;

use crate::harness::{Agent, Cgroup, DecodedProfile, Process, Program, Record, Recording, assert_near, take_turn};

const MEMBERS: [&str; 7] =
    ["main_thread", "old_thread", "new_thread", "old_child", "old_grandchild", "new_child", "daemonised"];
const SECONDS_EACH: f64 = 0.3;

/// A busy process that no profile may show.
fn bystander() -> Process {
    Process::spawn(&mut Program::new("split.c").command())
}

/// Starts `family.c`, given a command that ends in its path.
fn start_family(mut command: Command) -> Process {
    let mut family = Process::spawn(command.arg(SECONDS_EACH.to_string()));
    family.wait_for_line("ready");
    family
}

fn let_family_run(family: &mut Process, mut agent: Agent) -> DecodedProfile {
    family.send_line("go");
    family.wait_for_line("done");
    agent.stop()
}

/// Each member is there once, neither missing nor doubled, and nothing else is.
#[track_caller]
fn assert_only_family(profile: &DecodedProfile, bystander: &Process) {
    for member in MEMBERS {
        assert_near(member, profile.seconds(|stack| stack.has(&[member])), SECONDS_EACH, 0.35 * SECONDS_EACH);
    }
    profile.assert_none(|stack| stack.pid() == bystander.pid() || stack.label("thread") == "split");
    profile.assert_share(0.9, |stack| MEMBERS.iter().any(|member| stack.has(&[member])));
}

#[test]
fn a_command_is_followed_with_all_its_descendants() {
    take_turn();
    let bystander = bystander();
    let recording = Record::new().command(Program::new("family.c").command().arg(SECONDS_EACH.to_string()));
    assert_only_family(&recording.profile, &bystander);
}

/// The agent reads files in child processes, which have the names of its threads.
#[test]
fn a_command_is_told_from_the_agents_other_children_whatever_its_name() {
    let mut command = Program::new("family.c").named("hotspur-read").command();
    let profile = Record::new().options(&["-F", "9999"]).command(command.arg("0.05")).profile;
    profile.assert_share(0.5, |stack| stack.label("thread") == "hotspur-read" && stack.is_whole());
    profile.assert_none(|stack| stack.functions().iter().any(|function| function.starts_with("hotspur_")));
}

#[test]
fn record_takes_a_pid_or_a_cgroup() {
    let (cgroup, _bystander) = (Cgroup::new(), bystander());
    let target = Process::spawn(&mut cgroup.command(Program::new("split.c").build()));
    let by_pid = Record::new().pid(target.pid(), "500ms");
    let by_cgroup = Record::new().run(|record| _ = record.args(["-d", "500ms", "--cgroup"]).arg(&cgroup.path));
    for Recording { profile, .. } in [by_pid, by_cgroup] {
        assert_eq!(profile.pids(), [target.pid()].into());
        profile.assert_share(0.9, |stack| stack.has_calls(&["main", "work"]));
    }
}

#[test]
fn a_process_that_several_targets_name_counts_once() {
    take_turn();
    let (outer, bystander) = (Cgroup::new(), bystander());
    let inner = Cgroup::below(&outer.path);
    let mut family = start_family(inner.command(Program::new("family.c").build()));
    let targets = format!("targets: {{pids: [{}], cgroups: {:?}}}", family.pid(), [&outer.path, &inner.path]);
    let agent = Agent::start(&format!("{targets}\n{}", Agent::FAST));
    assert_only_family(&let_family_run(&mut family, agent), &bystander);
}

/// Each has ended before it can be read from `/proc`, so its mappings can come only from the records of two forks.
#[test]
fn short_daemons_that_several_targets_name_have_whole_stacks() {
    let cgroup = Cgroup::new();
    let mut daemons = Process::spawn(&mut cgroup.command(Program::new("daemons.c").build()));
    daemons.wait_for_line("ready");
    let targets = format!("targets: {{pids: [{}], cgroups: [{:?}]}}", daemons.pid(), cgroup.path);
    let agent = Agent::start(&format!("{targets}\n{}", Agent::FAST));
    let profile = let_family_run(&mut daemons, agent);
    profile.assert_share(0.9, |stack| stack.is_whole());
    profile.assert_share(0.4, |stack| stack.has(&["main", "daemonised"]));
}

#[test]
fn a_pid_and_a_cgroup_are_both_profiled() {
    let (cgroup, _bystander) = (Cgroup::new(), bystander());
    let inside = Process::spawn(&mut cgroup.command(Program::new("split.c").build()));
    let outside = Process::spawn(&mut Program::new("split.c").command());
    let agent =
        Agent::start(&format!("targets: {{pids: [{}], cgroups: [{:?}]}}\n{}", outside.pid(), cgroup.path, Agent::FAST));
    assert_eq!(agent.profile(1).pids(), [inside.pid(), outside.pid()].into());
}

mod portable {
    use super::*;
    use crate::harness::{HOTSPUR, PidNamespace, wait_until};

    #[test]
    fn a_pid_is_followed_with_its_threads_and_old_and_new_descendants() {
        take_turn();
        let mut family = start_family(Program::new("family.c").command());
        let agent = Agent::on(&[&family], "");
        let bystander = bystander();
        assert_only_family(&let_family_run(&mut family, agent), &bystander);
    }

    #[test]
    fn a_cgroup_is_followed_with_those_below_it() {
        take_turn();
        let outer = Cgroup::new();
        let inner = Cgroup::below(&outer.path);
        let mut family = start_family(inner.command(Program::new("family.c").build()));
        let agent = Agent::start(&format!("targets: {{cgroups: [{:?}]}}\n{}", outer.path, Agent::FAST));
        let bystander = bystander();
        assert_only_family(&let_family_run(&mut family, agent), &bystander);
    }

    #[test]
    fn an_agent_in_a_pid_namespace_sees_that_and_nested_ones_by_its_own_numbers() {
        let (namespace, deep) = (PidNamespace::new(), Program::new("deep.c").build());
        let mut agent =
            Agent::start_with(namespace.command(HOTSPUR), &format!("interval: 1s\n{}", Agent::SAMPLING_ITSELF));
        let _outside = bystander();
        let beside = Process::spawn(namespace.command(&deep).arg("1"));
        let nested = Process::spawn(namespace.command("unshare").args(["-pf", "--mount-proc"]).arg(&deep).arg("1"));
        let workloads =
            |profile: DecodedProfile| profile.filter(|stack| stack.has_calls(&["main", "descend", "bottom"])).pids();
        wait_until("both workloads to be named", || workloads(agent.stored()).len() >= 2);

        let expected = [&beside, &nested].map(|process| namespace.translate(process.innermost_pid()));
        let profile = agent.stop();
        // Pid 0 would be an idle CPU's softirq work, or a process that has no number here.
        profile.assert_none(|stack| stack.label("thread") == "split" || stack.pid() == 0);
        assert_eq!(workloads(profile), expected.into());
    }
}
