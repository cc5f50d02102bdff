//! Each layout of cgroups. Mounting a v1 tree changes the whole machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{id, named, wait_for_series};
use crate::guest::require_guest;
use crate::harness::{Agent, Cgroup, Process, Program, hotspur, run, wait_until};

struct V1Tree(TempDir);

impl V1Tree {
    fn mount(options: &str) -> Self {
        require_guest();
        let folder = TempDir::new().unwrap();
        run(Command::new("mount").args(["-t", "cgroup", "-o", options, "cgroup"]).arg(folder.path()));
        Self(folder)
    }
}

impl Drop for V1Tree {
    fn drop(&mut self) {
        run(Command::new("umount").arg(self.0.path()));
    }
}

/// Runs a container, whose cgroup is removed while the agent goes on, and then a host's process.
fn check_container(name: &str, sampled: &Cgroup, containers: &Cgroup) {
    let events = "events: [{name: cpu, frequency: 97}]";
    let agent = Agent::start(&format!("targets: {{cgroups: [{:?}]}}\ninterval: 500ms\n{events}", sampled.path));
    let busy_in = |cgroup: &Cgroup| {
        let inner = cgroup.command(Program::new("split.c").build());
        Process::spawn(sampled.command(inner.get_program()).args(inner.get_args()))
    };
    let container = named(containers, &name.replace("ID", &id("1a")));
    wait_for_series(&agent, &busy_in(&container), &format!("container_id={} service_name=split", id("1a")));
    drop(container);
    wait_for_series(&agent, &busy_in(containers), "service_name=split");
}

fn assert_refused_for_its_controller(cgroup: &Path) {
    let mut record = Process::spawn(hotspur().args(["record", "-d", "1s", "-o", "/tmp/none", "--cgroup"]).arg(cgroup));
    assert_eq!(record.wait().code(), Some(1));
    assert!(record.stderr().contains("its hierarchy has no perf_event controller"));
}

#[test]
#[ignore = "runs in the guests"]
fn containers_are_named_on_v2_hybrid_and_v1() {
    let on_v2 = Cgroup::new();
    check_container("crio-ID.scope", &on_v2, &on_v2);

    let systemd = V1Tree::mount("none,name=systemd");
    check_container("cri-containerd-ID.scope", &on_v2, &Cgroup::below(systemd.0.path()));
    assert_refused_for_its_controller(systemd.0.path());

    let perf_event = V1Tree::mount("perf_event");
    let on_v1 = Cgroup::below(perf_event.0.path());
    check_container("ID", &on_v1, &named(&on_v1, "docker"));
    assert_refused_for_its_controller(&on_v2.path);

    // A tree gives its controller back only if it is unmounted once its last cgroup has been freed.
    drop((on_v1, perf_event));
    wait_until("perf_event to return to the v2 tree", || {
        let has_returned = fs::read_to_string("/proc/cgroups").unwrap().contains("perf_event\t0\t");
        if !has_returned {
            drop(V1Tree::mount("perf_event"));
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        has_returned
    });
}
