//! One of the agent's own threads is stopped, as a debugger would stop it.

use rustix::process::Signal;

use crate::harness::{Agent, Process, Program, wait_until};

fn hold(agent: &Agent, thread_name: &str, arguments: &[&str]) -> Process {
    let threads = procfs::process::Process::new(agent.process.pid() as i32).unwrap().tasks().unwrap();
    let thread = threads.flatten().find(|thread| thread.stat().unwrap().comm == thread_name).unwrap();
    let mut holder =
        Process::spawn(Program::new("hold_thread.c").command().arg(thread.tid.to_string()).args(arguments));
    holder.wait_for_line("held");
    holder
}

#[test]
fn a_stuck_thread_fails_the_probes_until_it_goes_on_and_does_not_hold_up_the_exit() {
    let target = Process::spawn(std::process::Command::new("sleep").arg("1000"));
    let (draining, mut sampling) = (Agent::on(&[&target], ""), Agent::on(&[&target], ""));
    let (mut drain_holder, _holder) =
        (hold(&draining, "hotspur-drain", &[]), hold(&sampling, "sampling", &["forever"]));
    for agent in [&draining, &sampling] {
        wait_until("the agent to be unhealthy", || agent.get("/healthz").0 == 503);
        assert_eq!(agent.get("/readyz"), (503, b"sampling is stuck; restart the agent\n".into()));
    }

    drain_holder.finish();
    wait_until("the agent to be healthy", || draining.get("/healthz").0 == 200);

    sampling.process.signal(Signal::TERM);
    assert_eq!(sampling.process.wait().code(), Some(1));
    assert!(sampling.process.stderr().contains("as sampling is stuck"));
}
