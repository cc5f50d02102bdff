//! Collectors that fail in every way, and what still arrives.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use super::folder::{Folder, Seed};
use super::server::{OK, Reply, Server};
use super::{EAGER, metric, nanoseconds, sum, wait_for_metric};
use crate::harness::{Agent, Process, Program, copy_program, wait_until};

fn busy() -> Process {
    Process::spawn(&mut Program::new("split.c").command())
}

#[test]
fn a_collector_that_hangs_then_refuses_then_recovers_costs_neither_memory_nor_profiles_nor_other_sinks() {
    let (hanging, healthy, folder) = (Server::start(|_| Reply::Silence), Server::start(|_| OK), Folder::new());
    let (address, seed) = (hanging.address, Seed::new(&"x".repeat(5000), 100));
    (0..3).for_each(|_| _ = folder.add(&seed));
    let sick = format!("{{kind: http, name: sick, url: http://{address}, timeout: 200ms, {EAGER}}}");
    let agent = folder.agent(&format!("[{sick}, {{kind: http, url: http://{}}}]", healthy.address));
    let failures = |reason, count| wait_for_metric(&agent, "requests_failed_total", &[("reason", reason)], count);
    let kibibytes =
        || procfs::process::Process::new(agent.process.pid() as i32).unwrap().status().unwrap().rssanon.unwrap();
    wait_for_metric(&agent, "profiles_sent_total", &[("sink", "http")], 3);
    failures("timeout", 4);
    let before = kibibytes();
    failures("timeout", 14);
    drop(hanging);
    failures("unreachable", 10);
    // Keeping anything of each attempt would take 10 MiB.
    assert!(kibibytes() < before + 6 * 1024, "from {before} to {} KiB", kibibytes());
    assert_eq!(metric(&agent, "state", &[("sink", "sick"), ("state", "retrying")]), 1.0);
    assert_eq!(metric(&agent, "backlog_profiles", &[("sink", "sick")]), 3.0);
    assert_eq!(metric(&agent, "last_success_timestamp_seconds", &[("sink", "sick")]), 0.0);

    let recovered = Server::at(address, |_| OK);
    wait_for_metric(&agent, "profiles_sent_total", &[("sink", "sick")], 3);
    assert!(recovered.kept().iter().all(|request| nanoseconds(&request.profile) == seed.totals()));
    assert_eq!(metric(&agent, "state", &[("sink", "sick"), ("state", "ok")]), 1.0);
    assert!(metric(&agent, "last_success_timestamp_seconds", &[("sink", "sick")]) > 1e9);
}

#[test]
fn a_long_run_of_500s_discards_nothing() {
    let (server, workload) = (Server::start(|_| OK), busy());
    let mut agent = Agent::on(&[&workload], &format!("interval: 500ms\nsinks: {}", server.sinks("")));
    wait_for_metric(&agent, "profiles_sent_total", &[], 1);
    server.answer_with(Reply::Status(500));
    wait_for_metric(&agent, "requests_failed_total", &[("reason", "error")], 100);
    server.answer_with(OK);
    assert_eq!(nanoseconds(&agent.stop()), server.totals());
}

#[test]
fn a_413_splits_the_profile_down_to_the_stack_that_cannot_go() {
    let too_large =
        |request: &super::server::ReceivedRequest| request.profile.stacks.len() > 30 || request.has("giant_0");
    let server = Server::start(move |request| if too_large(request) { Reply::Status(413) } else { OK });
    let (folder, seed) = (Folder::new(), Seed::new("f", 200));
    folder.add(&seed);
    folder.add(&Seed::new("giant", 2));
    let agent = folder.agent(&server.sinks(""));
    wait_for_metric(&agent, "profiles_sent_total", &[], 1);
    wait_for_metric(&agent, "profiles_dropped_total", &[("reason", "too_large")], 1);
    wait_until("an empty backlog", || metric(&agent, "backlog_profiles", &[]) == 0.0);
    assert_eq!(server.totals(), sum(seed.totals().into_iter().chain([("main;giant_1".into(), 1000)])));
}

#[test]
fn profiles_that_always_fail_are_given_up_and_counted_while_newer_ones_go() {
    let server = Server::start(|request| {
        let status = [400, 429, 500].into_iter().find(|status| request.has(&format!("gets{status}_0")));
        Reply::Status(status.unwrap_or(200))
    });
    let (folder, workload) = (Folder::new(), busy());
    ["gets400", "gets429", "gets500", "damaged"].into_iter().for_each(|name| _ = folder.add(&Seed::new(name, 1)));
    fs::write(&folder.files()[3], "not pprof").unwrap();
    let mut agent = folder.agent_on(&workload, &server.sinks(""));
    wait_for_metric(&agent, "profiles_dropped_total", &[], 4);
    for (reason, count) in [("rejected", 1.0), ("unreadable", 1.0), ("retries_exhausted", 2.0)] {
        assert_eq!(metric(&agent, "profiles_dropped_total", &[("reason", reason)]), count, "{reason}");
    }
    agent.stop();
    assert_eq!(server.kept().len(), folder.files().len() - 4);

    let requests = server.requests().len();
    folder.agent(&server.sinks("")).stop();
    assert_eq!(server.requests().len(), requests, "a restart sends nothing again");
}

#[test]
fn a_profile_that_is_throttled_for_its_size_is_split() {
    let server = Server::start(|request| Reply::Status(if request.profile.stacks.len() > 150 { 429 } else { 200 }));
    let (folder, seed, workload) = (Folder::new(), Seed::new(&"x".repeat(1000), 200), busy());
    folder.add(&seed);
    let _agent = folder.agent_on(&workload, &server.sinks(""));
    wait_until("every stack", || {
        let received = server.totals();
        seed.totals().iter().all(|(stack, value)| received.get(stack) == Some(value))
    });
}

#[test]
fn a_lost_acknowledgement_repeats_one_part_under_the_same_key() {
    let mut replies = [OK, Reply::HangUp].into_iter();
    let (server, folder, seed) =
        (Server::start(move |_| replies.next().unwrap_or(OK)), Folder::new(), Seed::new("f", 400));
    folder.add(&seed);
    wait_for_metric(&folder.agent(&server.sinks("max_request_size: 4KiB")), "profiles_sent_total", &[], 1);

    let (kept, mut keys) = (server.kept(), BTreeSet::new());
    let distinct = kept.iter().filter(|request| keys.insert(&request.headers["idempotency-key"]));
    assert_eq!(sum(distinct.flat_map(|request| nanoseconds(&request.profile))), seed.totals());
    assert_eq!(kept.len(), keys.len() + 1);
}

#[test]
fn after_a_kill_only_the_missing_parts_are_sent_even_with_another_size_limit() {
    let mut replies = [OK, OK].into_iter();
    let server = Server::start(move |_| replies.next().unwrap_or(Reply::Silence));
    let (folder, seed) = (Folder::new(), Seed::new("f", 600));
    folder.add(&seed);
    let mut agent = folder.agent(&server.sinks("max_request_size: 4KiB"));
    wait_until("the third part", || server.requests().len() == 3);
    agent.process.signal(Signal::KILL);
    agent.process.wait();

    server.answer_with(OK);
    folder.agent(&server.sinks("")).stop();
    assert_eq!(server.totals(), seed.totals());
}

#[test]
fn retry_after_is_respected_and_refusals_lose_nothing() {
    let wait = Reply::Full(503, "Retry-After: 1", String::new());
    let moved = Reply::Full(302, "Location: /elsewhere", String::new());
    let mut replies = [wait, moved].into_iter().chain([401, 403, 404].repeat(4).into_iter().map(Reply::Status));
    let (server, folder) = (Server::start(move |_| replies.next().unwrap_or(OK)), Folder::new());
    folder.add(&Seed::new("f", 1));
    let agent = folder.agent(&server.sinks(""));
    wait_for_metric(&agent, "profiles_sent_total", &[], 1);

    let requests = server.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    assert!(requests.iter().all(|request| request.target == "/"));
    assert_eq!(metric(&agent, "requests_failed_total", &[("reason", "refused")]), 13.0);
}

#[test]
fn the_newest_and_the_oldest_of_a_backlog_take_turns() {
    let (server, folder) = (Server::start(|_| OK), Folder::new());
    (0..5).for_each(|index| _ = folder.add(&Seed::new(&format!("p{index}"), 1)));
    folder.agent(&server.sinks("")).stop();
    let order = Vec::from_iter(server.kept().iter().map(|request| request.profile.stacks[0].leaf().to_owned()));
    assert_eq!(order, ["p4_0", "p0_0", "p3_0", "p1_0", "p2_0"]);
}

#[test]
fn at_the_cap_the_oldest_go_first_and_each_profile_is_either_sent_or_counted() {
    let (server, workload) = (Server::start(|_| Reply::Status(503)), busy());
    let storage = "storage: {directory: \"${STORAGE}\", max_size: 12KiB}";
    let agent = Agent::on(&[&workload], &format!("interval: 100ms\n{storage}\nsinks: {}", server.sinks("")));
    wait_for_metric(&agent, "profiles_dropped_total", &[("reason", "evicted")], 5);
    drop(workload);
    // Once a profile of a later time is served, nothing more is stored.
    agent.profile(1);
    server.answer_with(OK);
    wait_until("every profile to be accounted for", || {
        let settled = metric(&agent, "profiles_sent_total", &[]) + metric(&agent, "profiles_dropped_total", &[]);
        settled == agent.metrics().sum("hotspur_profiles_stored_total", &[])
    });
    assert_eq!(server.totals(), nanoseconds(&agent.stored()));
}

#[test]
fn sigterm_ends_at_the_deadline_and_the_next_start_sends_the_rest() {
    let (server, folder) = (Server::start(|_| Reply::Silence), Folder::new());
    folder.add(&Seed::new("f", 1));
    let mut agent = folder.agent(&format!("{}\ndrain_timeout: 300ms", server.sinks("timeout: 1h")));
    wait_until("a request", || !server.requests().is_empty());
    agent.stop();
    assert!(agent.process.stderr().contains("1 profile is left for the next start"));

    server.answer_with(OK);
    folder.agent(&server.sinks("")).stop();
    assert_eq!(server.kept().len(), 1);
}

#[test]
fn ten_thousand_names_give_bounded_series_that_expire() {
    let (server, folder) = (Server::start(|_| OK), tempfile::tempdir().unwrap());
    copy_program(Program::new("relay.c").build(), folder.path().join("relay"));
    for index in 1..=10_000 {
        fs::hard_link(folder.path().join("relay"), folder.path().join(format!("job{index}"))).unwrap();
    }
    let mut shell =
        Process::spawn(Command::new("sh").args(["-c", "read line; exec ./relay 10000"]).current_dir(&folder));
    let limits = "metrics: {max_services: 20, expire_after: 2s}\ndrain_timeout: 2m";
    let sampling = format!("targets: {{pids: [{}]}}\nevents: [{{name: cpu, frequency: 251}}]", shell.pid());
    let mut agent = Agent::start(&format!("{sampling}\ninterval: 1h\n{limits}\nsinks: {}", server.sinks("")));
    shell.send_line("");
    let seconds = |labels: &[_]| agent.metrics().sum_if_any("hotspur_cpu_seconds_total", labels);
    wait_until("an overflow series", || seconds(&[("service", "[other]")]) > Some(0.0));
    assert!(agent.metrics().values("hotspur_cpu_seconds_total", &[]).len() <= 21);
    shell.finish();
    wait_until("the series to expire", || seconds(&[]).is_none());

    assert_eq!(nanoseconds(&agent.stop()), server.totals());
    assert_eq!(server.kept().len(), 257);
}
