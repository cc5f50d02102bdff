//! SIGHUP.

use std::sync::mpsc::{Receiver, Sender, channel};

use super::folder::{Folder, Seed};
use super::server::{OK, Reply, Server};
use super::{counts_in_log, metric, nanoseconds, wait_for_metric};
use crate::harness::{Agent, Process, Program, wait_until};

#[test]
fn sighup_changes_labels_rules_and_sinks_and_a_bad_file_changes_nothing() {
    let (first, second) = (Server::start(|_| OK), Server::start(|_| OK));
    let workload = Process::spawn(&mut Program::new("split.c").command());
    let fixed = format!("targets: {{pids: [{}]}}\ninterval: 200ms\n{}", workload.pid(), Agent::FAST);
    let file = |server: &Server, more: &str| format!("{fixed}\nsinks: {}\n{more}", server.sinks(""));
    let received = |server: &Server, env: &str| {
        let stacks = server.requests().into_iter().flat_map(|request| request.profile.stacks);
        stacks.filter(|stack| stack.profile_labels["env"] == env).map(|stack| stack.samples).sum::<u64>()
    };
    let mut agent = Agent::start(&file(&first, "labels: {env: old}"));
    let metric = |agent: &Agent, name| agent.metrics().sum(name, &[]);

    let bad_sink = format!(
        "{fixed}\nlabels: {{env: bad}}\nsinks: [{{kind: http, url: 'http://127.0.0.1:1', bearer_token_file: /none}}]"
    );
    for (bad, complaint) in [
        (file(&second, "labels: {env: bad}\nexlude: []"), "unknown field `exlude`"),
        (bad_sink, "cannot read /none"),
        (
            file(&second, "kubernetes: {node: a, url: 'http://127.0.0.1:1'}\ninclude: [{labels: {pod: a}}]"),
            "started with",
        ),
    ] {
        agent.reload(&bad);
        agent.process.wait_for_line(complaint);
        assert_eq!(metric(&agent, "hotspur_config_last_reload_successful"), 0.0);
        let before = received(&first, "old");
        wait_until("the old sink to get more", || received(&first, "old") > before + 500);
    }
    assert!(second.requests().is_empty() && received(&first, "bad") == 0);

    agent.reload(&file(&second, "labels: {env: new}\nrecursion: keep\nstack_copy: 8KiB"));
    assert_eq!(agent.process.wait_for_line("restart the agent to apply the changes to "), "`recursion`, `stack_copy`");
    wait_until("the new sink to get the new labels", || received(&second, "new") > 0);
    assert_eq!((received(&first, "new"), metric(&agent, "hotspur_config_last_reload_successful")), (0, 1.0));

    assert_eq!(metric(&agent, "hotspur_samples_excluded_total"), 0.0);
    agent.reload(&file(&second, "labels: {env: new}\nexclude: [{executable: split}]"));
    wait_until("the rule to apply", || metric(&agent, "hotspur_samples_excluded_total") > 0.0);
}

#[test]
fn a_stuck_sink_holds_up_neither_a_reload_nor_the_others_drain() {
    let (stuck, healthy) = (Server::start(|_| Reply::Silence), Server::start(|_| OK));
    let workload = Process::spawn(&mut Program::new("split.c").command());
    let file = |tenant: &str| {
        let sinks = [("stuck", &stuck), ("healthy", &healthy)].map(|(name, server)| {
            format!("{{kind: http, name: {name}, url: http://{}, tenant: {tenant}, timeout: 1h}}", server.address)
        });
        let fixed = format!("targets: {{pids: [{}]}}\n{}", workload.pid(), Agent::FAST);
        format!("{fixed}\ninterval: 200ms\ndrain_timeout: 3s\nsinks: [{}]", sinks.join(", "))
    };
    let mut agent = Agent::start(&file("old"));
    wait_until("a request that hangs", || !stuck.requests().is_empty());
    agent.reload(&file("new"));
    wait_until("the new tenant", || healthy.kept().iter().any(|request| request.headers["x-scope-orgid"] == "new"));

    agent.reload(&file("last"));
    assert_eq!(nanoseconds(&agent.stop()), healthy.totals());
    assert_eq!(counts_in_log(&agent, " left for the next start"), [agent.stored_files().len() as u32]);
}

#[test]
fn a_reload_frees_a_stuck_sink() {
    for (name, keys) in [("a", "tenant: other, timeout: 1h"), ("a", "timeout: 2s"), ("b", "timeout: 1h")] {
        let mut replies = [Reply::Silence].into_iter();
        let (server, folder) = (Server::start(move |_| replies.next().unwrap_or(OK)), Folder::new());
        folder.add(&Seed::new("f", 1));
        let mut agent = folder.agent(&server.sinks("name: a, timeout: 1h"));
        wait_until("a request that hangs", || !server.requests().is_empty());
        agent.reload(&folder.idle_configuration(&server.sinks(&format!("name: {name}, {keys}"))));
        agent.process.wait_for_line("reloaded");
        wait_for_metric(&agent, "profiles_sent_total", &[("sink", name)], 1);
        assert_eq!(agent.metrics().values("hotspur_sink_backlog_profiles", &[]).len(), 1, "{name}, {keys}");
    }
}

/// The receiver tells of each request. None is answered until the sender is dropped.
fn slow_server() -> (Server, Receiver<()>, Sender<()>) {
    let ((arrive, arrived), (release, released)) = (channel(), channel());
    let server = Server::start(move |_| {
        _ = arrive.send(());
        _ = released.recv();
        OK
    });
    (server, arrived, release)
}

#[test]
fn a_reload_repeats_no_request_that_is_answered_in_time() {
    let (server, arrived, release) = slow_server();
    let folder = Folder::new();
    folder.add(&Seed::new("f", 1));
    let mut agent = folder.agent(&server.sinks("timeout: 1h"));
    wait_until("a request", || arrived.try_recv().is_ok());
    agent.reload(&folder.idle_configuration(&server.sinks("timeout: 1h, bearer_token: new")));
    agent.process.wait_for_line("reloaded");
    assert_eq!(metric(&agent, "backlog_profiles", &[]), 1.0);
    drop(release);
    agent.stop();
    assert_eq!(server.kept().len(), 1);
}
