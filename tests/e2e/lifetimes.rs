//! Processes that are brief, or whose code changes under one pid, keep their time and their own names.

use std::path::PathBuf;

use crate::harness::{
    Agent, DecodedProfile, DecodedStack, HOTSPUR, PidNamespace, Process, Program, Record, assert_near, take_turn,
};

/// Runs brief processes under an agent that is already sampling. Returns the seconds that they measured themselves.
fn profile_brief_processes(count: usize, frequency: u32) -> (DecodedProfile, f64) {
    take_turn();
    let mut parent = Process::spawn(Program::new("brief.c").command().arg(count.to_string()));
    parent.wait_for_line("ready");
    let events = format!("events: [{{name: cpu, frequency: {frequency}}}]");
    let mut agent = Agent::start(&format!("targets: {{pids: [{}]}}\n{events}", parent.pid()));
    parent.send_line("go");
    parent.wait_for_line("done");
    let burnt: Vec<f64> =
        parent.stdout().lines().filter_map(|line| line.strip_prefix("burnt ")?.parse().ok()).collect();
    assert_eq!(burnt.len(), count);
    (agent.stop(), burnt.iter().sum())
}

fn is_named_brief_work(stack: &DecodedStack) -> bool {
    stack.is_whole() && stack.has_calls(&["main", "brief_work"])
}

#[test]
fn a_thousand_brief_processes_yield_their_total_at_19_hz() {
    let (profile, measured) = profile_brief_processes(1000, 19);
    assert_near("the total", profile.cpu_seconds(), measured, 0.25 * measured);
    assert_near("the named total", profile.seconds(is_named_brief_work), measured, 0.25 * measured);
}

/// The two builds of `twin.c`, as programs at one fixed address or as libraries.
/// Both paddings take instructions of the same size, so that the functions have the same addresses.
pub fn twins(linking: &[&str]) -> [PathBuf; 2] {
    [("alpha", 300), ("omega", 600)].map(|(name, padding)| {
        let own = [format!("-DNAME={name}"), format!("-DPADDING={padding}")];
        Program::new("twin.c").named(name).flags(linking).flags(&[&own[0], &own[1]]).build()
    })
}

pub const PROGRAMS: &[&str] = &["-no-pie"];
pub const LIBRARIES: &[&str] = &["-shared", "-fPIC", "-Wl,-Bsymbolic"];

/// Each twin has its seconds, none of the other's names, and stacks that are right or marked. The kernel
/// walks with the old mappings until the agent has told it of the new, so stacks just after a change may be cut.
#[track_caller]
fn assert_not_crossed(profile: &DecodedProfile, alpha_seconds: f64, omega_seconds: f64) {
    for (name, other, seconds) in [("alpha", "omega_", alpha_seconds), ("omega", "alpha_", omega_seconds)] {
        let own = profile.filter(|stack| stack.label("thread") == name);
        own.assert_none(|stack| stack.functions().iter().any(|function| function.starts_with(other)));
        let calls = ["main", "burn", &format!("{name}_outer"), &format!("{name}_inner")];
        let burning = own.filter(|stack| stack.has(&calls[3..]));
        let whole = burning.filter(DecodedStack::is_whole);
        assert!(whole.samples() > 0, "{name} has no whole stack:\n{profile}");
        whole.assert_share(1.0, |stack| stack.has_calls(&calls));
        assert_near(name, burning.cpu_seconds(), seconds, 0.25 * seconds);
    }
}

#[test]
fn a_forked_child_keeps_its_names_when_its_parent_execs() {
    take_turn();
    let [alpha, omega] = twins(PROGRAMS);
    let mut command = std::process::Command::new(alpha);
    command.args(["burn", "0.3", "fork", "0.6", "exec"]).arg(omega).args(["burn", "0.4", "wait"]);
    assert_not_crossed(&Record::new().command(&command).profile, 0.9, 0.4);
}

#[test]
fn a_process_whose_first_thread_has_ended_is_found_through_another() {
    let target = Process::spawn(std::process::Command::new(&twins(PROGRAMS)[0]).args(["leave", "1000"]));
    let status = format!("/proc/{}/status", target.pid());
    crate::harness::wait_until("its first thread to end", || {
        std::fs::read_to_string(&status).unwrap().contains("zombie")
    });
    Record::new()
        .pid(target.pid(), "500ms")
        .profile
        .assert_share(0.99, |stack| stack.is_whole() && stack.has(&["alpha_inner"]));
}

#[test]
fn a_target_s_pid_is_no_target_once_another_process_has_it() {
    let (namespace, [alpha, omega]) = (PidNamespace::new(), twins(PROGRAMS));
    let with_pid = |program| {
        let mut command = namespace.command(Program::new("with_pid.c").build());
        command.arg("5000").arg(program);
        command
    };
    let mut target = Process::spawn(with_pid(alpha).args(["ready", "burn", "0.3"]));
    target.wait_for_line("ready");
    // A second target keeps the agent at work.
    let mut agent =
        Agent::start_with(namespace.command(HOTSPUR), &format!("targets: {{pids: [1, 5000]}}\n{}", Agent::FAST));
    target.finish();
    Process::spawn(with_pid(omega).args(["burn", "0.3"])).finish();
    let profile = agent.stop();
    profile.assert_share(0.9, |stack| stack.has(&["alpha_inner"]));
    profile.assert_none(|stack| stack.label("thread") == "omega");
}

mod portable {
    use std::process::Command;

    use super::*;

    /// Long enough for the kernel to get the tables that then go stale.
    const TURN: &str = "0.4";

    #[test]
    fn brief_processes_have_whole_named_stacks() {
        let (profile, measured) = profile_brief_processes(200, 997);
        let named = profile.seconds(is_named_brief_work);
        assert!(named >= 0.9 * measured, "{named} s of {measured} s\n{profile}");
    }

    #[test]
    fn exec_crosses_no_names() {
        take_turn();
        let [alpha, omega] = twins(PROGRAMS);
        let mut command = Command::new(&alpha);
        for next in [&omega, &alpha, &omega] {
            command.args(["burn", TURN, "exec"]).arg(next);
        }
        let profile = Record::new().command(command.args(["burn", TURN])).profile;
        assert_not_crossed(&profile, 0.8, 0.8);
        profile.assert_share(0.9, DecodedStack::is_whole);
    }

    #[test]
    fn another_library_at_the_same_address_crosses_no_names() {
        take_turn();
        let ([loader, _], [alpha, omega]) = (twins(PROGRAMS), twins(LIBRARIES));
        let mut command = Command::new(loader);
        for library in [&alpha, &omega, &alpha, &omega] {
            command.arg("load").arg(library).arg(TURN);
        }
        let recording = Record::new().command(&command);
        let addresses = Vec::from_iter(recording.stdout.lines());
        assert_eq!(addresses, [addresses[0]; 4]);
        assert_not_crossed(&recording.profile, 0.8, 0.8);
    }

    #[test]
    fn a_reused_pid_crosses_no_names() {
        take_turn();
        let (namespace, [alpha, omega]) = (PidNamespace::new(), twins(PROGRAMS));
        let mut agent = Agent::start_with(namespace.command(HOTSPUR), Agent::SAMPLING_ITSELF);
        for twin in [&alpha, &omega, &alpha, &omega] {
            let mut with_pid = namespace.command(Program::new("with_pid.c").build());
            Process::spawn(with_pid.arg("5000").arg(twin).args(["burn", TURN])).finish();
        }
        assert_not_crossed(&agent.stop().filter(|stack| stack.pid() == 5000), 0.8, 0.8);
    }
}
