//! Under overload, each sample that the kernel takes is kept or counted as lost.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;

use rustix::fs::inotify;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::harness::{
    Agent, Bpf, Cgroup, DecodedProfile, Process, Program, assert_near, hotspur, run, take_turn, wait_until,
};

/// An agent on a cgroup, so that each run of its sampling program is a sample of a target.
struct Audit {
    agent: Agent,
    cgroup: Cgroup,
    /// While it is open, the kernel counts the runs of BPF programs.
    _statistics: OwnedFd,
}

struct AuditOutcome {
    profile: DecodedProfile,
    taken: f64,
    ring_full: f64,
}

impl Audit {
    fn start(frequency: u32, more: &str) -> Self {
        take_turn();
        let cgroup = Cgroup::new();
        let events = format!("events: [{{name: cpu, frequency: {frequency}}}]");
        let agent = Agent::start(&format!("targets: {{cgroups: [{:?}]}}\ninterval: 1s\n{events}\n{more}", cgroup.path));
        Self { agent, cgroup, _statistics: aya::sys::enable_stats(aya::sys::Stats::RunTime).unwrap() }
    }

    fn spawn(&self, source: &str, argument: &str) -> Process {
        Process::spawn(self.cgroup.command(Program::new(source).build()).arg(argument))
    }

    /// The kernel's own count.
    fn taken(&self) -> f64 {
        Bpf::of(self.agent.process.pid()).samples as f64
    }

    fn wait_for_more(&self, samples: f64) {
        let before = self.taken();
        wait_until("the kernel to take samples", || self.taken() >= before + samples);
    }

    /// Checks the metrics and the stored profiles against the kernel. The cgroup must be empty by now.
    #[track_caller]
    fn finish(mut self) -> AuditOutcome {
        // A served profile is answered once the samples up to its end have been through the pipeline.
        self.agent.profile(1);
        let (taken, metrics) = (self.taken(), self.agent.metrics());
        let [kept, lost] = ["hotspur_samples_total", "hotspur_samples_lost_total"].map(|name| metrics.sum(name, &[]));
        eprintln!("the kernel took {taken} samples; {kept} were kept and {lost} lost");
        assert_near("kept and lost samples together", kept + lost, taken, 0.01 * taken);

        let profile = self.agent.stop();
        let stored = first_event(self.agent.stored_files());
        let by_reason = stored["lost"].as_object().into_iter().flatten();
        let stored_lost: f64 = by_reason.map(|(_, count)| count.as_f64().unwrap()).sum();
        assert_eq!((profile.samples() as f64, stored_lost), (kept, lost));
        AuditOutcome {
            profile,
            taken,
            ring_full: metrics.sum("hotspur_samples_lost_total", &[("reason", "ring_full")]),
        }
    }
}

fn first_event(files: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Value {
    let report = run(hotspur().args(["report", "--json", "--limit", "1"]).args(files));
    serde_json::from_str::<Value>(&report).unwrap()["events"][0].take()
}

#[test]
fn a_tiny_ring() {
    // A sample of 1,024 frames takes more than half of this ring.
    let audit = Audit::start(4999, "ring_size: 16KiB");
    let workload = audit.spawn("deep.c", "1020");
    let lost = || audit.agent.metrics().sum("hotspur_samples_lost_total", &[]);
    wait_until("the ring to overflow", || lost() > 5000.0);
    drop(workload);
    let AuditOutcome { profile, taken, ring_full } = audit.finish();
    assert!(ring_full > 5000.0 && ring_full < taken, "{ring_full} of {taken}");
    assert!(profile.seconds(|stack| stack.leaf() == "bottom") > 0.0, "{profile}");
}

#[test]
fn an_agent_that_is_stopped_and_continued() {
    // Room for under 1,000 samples.
    let audit = Audit::start(4999, "ring_size: 128KiB");
    let workload = audit.spawn("deep.c", "3");
    audit.wait_for_more(1000.0);
    audit.agent.process.signal(Signal::STOP);
    audit.wait_for_more(8000.0);
    audit.agent.process.signal(Signal::CONT);
    audit.agent.warm_up();
    drop(workload);
    let AuditOutcome { profile, ring_full, .. } = audit.finish();
    assert!(ring_full > 6000.0, "{ring_full}");
    profile.assert_share(0.9, |stack| stack.leaf() == "bottom");
}

#[test]
fn a_fork_storm() {
    let audit = Audit::start(4999, "");
    audit.spawn("storm.c", "5000").finish();
    let AuditOutcome { profile, .. } = audit.finish();
    assert!(profile.pids().len() > 1000, "{} processes were sampled", profile.pids().len());
}

#[test]
fn a_fork_storm_that_the_agent_sleeps_through() {
    let audit = Audit::start(4999, "ring_size: 128KiB");
    audit.agent.process.signal(Signal::STOP);
    audit.spawn("storm.c", "3000").finish();
    audit.agent.process.signal(Signal::CONT);
    let AuditOutcome { taken, ring_full, .. } = audit.finish();
    assert!(ring_full > taken / 2.0, "{ring_full} of {taken}");
}

#[test]
fn no_wait_goes_missing_while_the_rings_have_room() {
    take_turn();
    let (cgroup, waits, file) = (Cgroup::new(), Program::new("waits.c").build(), NamedTempFile::new().unwrap());
    let waiter = |_| Process::spawn(cgroup.command("sh").args(["-c", r#"while "$0" sleep; do :; done"#]).arg(&waits));
    let _waiters = Vec::from_iter((0..12).map(waiter));
    // The agent compares its waits with the kernel's as it starts and as it stops.
    for _ in 0..3 {
        run(hotspur()
            .args(["record", "-e", "off-cpu", "-d", "300ms", "--cgroup"])
            .arg(&cgroup.path)
            .arg("-o")
            .arg(file.path()));
        let event = first_event([file.path()]);
        let has_overflowed = !event["lost"]["ring_full"].is_null();
        assert!(event["samples"].as_u64() > Some(50), "{}", event["samples"]);
        assert!(has_overflowed || event["lost"]["wait_unfinished"].is_null(), "{}", event["lost"]);
    }
}

#[test]
fn sixty_thousand_mappings_are_read_once_while_more_are_added() {
    take_turn();
    let mut workload = Process::spawn(&mut Program::new("many_maps.c").command());
    workload.wait_for_line("ready");
    let maps = format!("/proc/{}/maps", workload.pid());
    let mappings = || fs::read_to_string(&maps).unwrap().lines().count();
    assert!(mappings() > 60_000);

    // Watching for closing too keeps the kernel from merging the events of repeated opening.
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watcher, &maps, inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE_NOWRITE).unwrap();
    let mut agent = Agent::on(&[&workload], "");
    workload.send_line("go");
    workload.wait_for_line("done");
    let profile = agent.stop();

    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&watcher, &mut buffer);
    let events = std::iter::from_fn(|| Some(reader.next().ok()?.events()));
    assert_eq!(events.filter(|events| events.contains(inotify::ReadFlags::OPEN)).count(), 1);
    assert!(mappings() > 64_000);
    profile.assert_share(0.9, |stack| stack.is_whole() && stack.has_calls(&["main", "between_mappings"]));
}
