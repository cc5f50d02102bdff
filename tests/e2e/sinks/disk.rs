//! Storage on a small file system of the agent's own, which is full or read-only.

use std::process::Command;

use tempfile::TempDir;

use super::server::{OK, Reply, Server};
use super::{counts_in_log, metric, wait_for_metric};
use crate::harness::{Agent, HOTSPUR, Process, Program, run, wait_for, wait_until};

const FILL: &str = "cat /dev/zero >> filler 2> /dev/null || true";

struct DiskScene {
    agent: Agent,
    server: Server,
    mount: TempDir,
    workload: Process,
}

impl DiskScene {
    /// `prepare` is a script that runs in the new file system.
    fn start(prepare: &str, reply: Reply) -> Self {
        let (server, mount) = (Server::start(move |_| reply.clone()), TempDir::new().unwrap());
        let workload = Process::spawn(&mut Program::new("split.c").command());
        let script = format!("mount -t tmpfs -o size=1m disk $0 && cd $0 || exit; {prepare}; exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &script]).arg(mount.path()).arg(HOTSPUR);
        let storage = "storage: {directory: profiles, max_size: 40KiB}";
        let rest = format!("{}\ninterval: 100ms\n{storage}\nsinks: {}", Agent::FAST, server.sinks(""));
        let agent = Agent::start_with(command, &format!("targets: {{pids: [{}]}}\n{rest}", workload.pid()));
        Self { agent, server, mount, workload }
    }

    fn shell(&self, script: &str) -> String {
        let (pid, script) = (self.agent.process.pid().to_string(), format!("cd $0; {script}"));
        run(Command::new("nsenter").args(["-m", "-t", &pid, "sh", "-c", &script]).arg(self.mount.path()))
    }

    fn value(&self, name: &str) -> f64 {
        self.agent.metrics().sum(name, &[])
    }

    fn wait_for_recovery(&mut self) {
        self.agent.process.wait_for_line("storing profiles in profiles again");
        wait_until("memory to be freed", || self.value("hotspur_storage_memory_bytes") == 0.0);
        wait_until("the acknowledgements", || self.shell("cat profiles/*.acks || true").contains(".pb.gz done"));
    }
}

#[test]
fn a_disk_that_fills_up_during_an_outage_costs_bounded_memory_and_counted_losses() {
    let mut scene = DiskScene::start("true", Reply::Status(503));
    wait_for_metric(&scene.agent, "backlog_profiles", &[], 1);
    wait_until("profiles in memory", || {
        // Without the links, an eviction at the cap would free the room for the next profile.
        scene.shell(&format!("ln -f profiles/*.pb.gz .; {FILL}"));
        scene.value("hotspur_storage_memory_bytes") > 0.0
    });
    wait_until("losses", || {
        assert!(scene.value("hotspur_storage_memory_bytes") <= 40.0 * 1024.0);
        metric(&scene.agent, "profiles_dropped_total", &[("reason", "evicted")]) >= 3.0
    });
    assert!(scene.agent.process.stderr().contains("no space left on device; free some space"));

    scene.server.answer_with(OK);
    wait_for_metric(&scene.agent, "profiles_sent_total", &[], 10);
    scene.shell("rm filler");
    scene.wait_for_recovery();
}

#[test]
fn on_a_disk_that_is_full_of_its_own_profiles_the_newest_replace_the_oldest() {
    let scene =
        DiskScene::start("mkdir profiles; echo 1 > profiles/hotspur.version; head -c 1000K /dev/zero > filler", OK);
    wait_until("evictions", || scene.value("hotspur_profiles_evicted_total") >= 3.0);
    assert!(scene.value("hotspur_storage_write_errors_total") > 0.0);
    assert_eq!(scene.value("hotspur_profiles_dropped_total"), 0.0);
}

#[test]
fn an_agent_starts_and_delivers_on_a_full_or_read_only_disk() {
    for (harm, warning, mend) in [
        (FILL, "no space left", "rm filler"),
        ("mount -o remount,ro $0", "read-only file system", "mount -o remount,rw $0"),
    ] {
        let mut scene = DiskScene::start(harm, OK);
        wait_for_metric(&scene.agent, "profiles_sent_total", &[], 3);
        assert!(scene.agent.process.stderr().contains(warning));
        assert_eq!(scene.value("hotspur_profiles_stored_total"), 0.0);
        scene.shell(mend);
        scene.wait_for_recovery();
        assert_eq!(metric(&scene.agent, "requests_failed_total", &[]), 0.0);
    }
}

#[test]
fn the_log_says_what_a_full_disk_costs_at_shutdown() {
    let mut scene = DiskScene::start(FILL, Reply::Status(503));
    wait_until("losses", || scene.value("hotspur_profiles_dropped_total") >= 2.0);
    drop(scene.workload);
    // Once a profile of a later time is served, nothing more is stored.
    scene.agent.profile(1);
    let value = |name| scene.agent.metrics().sum(name, &[]) as u32;
    let dropped = value("hotspur_profiles_dropped_total");
    let in_memory = wait_for("the sink to know what memory holds", || {
        let backlog = value("hotspur_sink_backlog_profiles");
        (value("hotspur_sink_profiles_dropped_total") == dropped).then_some(backlog)
    });
    scene.server.answer_with(Reply::Full(503, "Retry-After: 600", String::new()));
    scene.agent.stop();

    assert_eq!(counts_in_log(&scene.agent, " never reached profiles: no space left"), [dropped + in_memory]);
    assert_eq!(counts_in_log(&scene.agent, " lost, neither sent nor on the disk"), [in_memory]);
    assert!(!scene.agent.process.stderr().contains("left for the next start"));
}
