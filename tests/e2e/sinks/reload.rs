//! SIGHUP.

use super::server::{OK, Server};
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
