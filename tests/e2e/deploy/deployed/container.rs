//! The static binary under runc and `deploy/seccomp.json`, with the chart's settings.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{BriefJobs, FREQUENCY, SHIPPED, allow_perf_events, shipped_text, stored_in};
use crate::harness::{DecodedProfile, Process, copy_program, guest_kernel, run, wait_until};
use crate::sinks::server::{OK, Server};

/// Kubernetes has no setting for locked memory. Containers inherit one of these, by the age of the node's systemd.
const OLD_LOCKED_MEMORY: u64 = 64 << 10;
const LOCKED_MEMORY: u64 = 8 << 20;

/// Whether BPF maps count as locked memory.
fn locks_maps() -> bool {
    guest_kernel().as_deref() == Some("5.10")
}

struct DeployedContainer {
    bundle: TempDir,
    specification: Value,
}

impl DeployedContainer {
    fn new(configuration: &str) -> Self {
        allow_perf_events();
        let bundle = TempDir::new().unwrap();
        for folder in ["root", "storage"] {
            fs::create_dir(bundle.path().join(folder)).unwrap();
        }
        copy_program(format!("{SHIPPED}/hotspur"), bundle.path().join("root/hotspur"));
        let configuration = format!("events: [{{name: cpu, frequency: {FREQUENCY}}}]\n{configuration}");
        fs::write(bundle.path().join("root/hotspur.yaml"), configuration).unwrap();

        let chart: Value = yaml_serde::from_str(&shipped_text("deploy/helm/hotspur/values.yaml")).unwrap();
        let (security, limit) = (&chart["securityContext"], chart["resources"]["limits"]["memory"].as_str().unwrap());
        let specification = json!({
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": security["readOnlyRootFilesystem"]},
            "process": {
                "cwd": "/",
                "user": {"uid": security["runAsUser"], "gid": 0},
                "noNewPrivileges": security["allowPrivilegeEscalation"] == false,
                "capabilities": {"bounding": [], "permitted": [], "effective": []},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]},
                {"destination": "/var/lib/hotspur", "source": "storage", "options": ["bind"]},
            ],
            "linux": {
                // The pid namespace is the node's, as with `hostPID`. So is the network, for the test to reach it.
                "namespaces": [{"type": "mount"}, {"type": "cgroup"}, {"type": "ipc"}, {"type": "uts"}],
                "cgroupsPath": "/container",
                "resources": {"memory": {"limit": limit.strip_suffix("Mi").unwrap().parse::<u64>().unwrap() << 20}},
                "readonlyPaths": ["/proc/sys"],
                "maskedPaths": ["/proc/kcore", "/sys/firmware"],
                "seccomp": serde_json::from_str::<Value>(&shipped_text("deploy/seccomp.json")).unwrap(),
            },
        });
        let mut container = Self { bundle, specification };
        container.limit_locked_memory(LOCKED_MEMORY);
        security["capabilities"]["add"]
            .as_array()
            .unwrap()
            .iter()
            .for_each(|name| container.grant(name.as_str().unwrap()));
        container
    }

    fn grant(&mut self, capability: &str) {
        for set in self.specification["process"]["capabilities"].as_object_mut().unwrap().values_mut() {
            set.as_array_mut().unwrap().push(format!("CAP_{capability}").into());
        }
    }

    fn limit_locked_memory(&mut self, bytes: u64) {
        self.specification["process"]["rlimits"] = json!([{"type": "RLIMIT_MEMLOCK", "soft": bytes, "hard": bytes}]);
    }

    fn start(&mut self, arguments: &[&str]) -> Process {
        self.specification["process"]["args"] = json!([&["/hotspur"], arguments].concat());
        fs::write(self.bundle.path().join("config.json"), self.specification.to_string()).unwrap();
        // A guest's root is its initial RAM disk, from which no pivot is possible.
        Process::spawn(Command::new("runc").current_dir(&self.bundle).args(["run", "--no-pivot", "hotspur"]))
    }

    fn start_agent(&mut self) -> Process {
        self.start(&["run", "--config", "/hotspur.yaml"])
    }

    /// runc passes the signal on.
    fn stop(&self, agent: &mut Process) -> DecodedProfile {
        agent.signal(Signal::TERM);
        agent.finish();
        stored_in(&self.bundle.path().join("storage"))
    }
}

impl Drop for DeployedContainer {
    fn drop(&mut self) {
        run(Command::new("runc").args(["delete", "--force", "hotspur"]));
    }
}

/// The numbers of the system calls that end in ENOSYS during `work`, which is the profile's answer to all it lacks.
/// The agent carries on after most refusals, so nothing else would show them.
fn refused_calls(work: impl FnOnce()) -> Vec<i64> {
    let tracing = |script: &str| run(Command::new("sh").current_dir("/sys/kernel/tracing").args(["-ec", script]));
    run(Command::new("mount").args(["-t", "tracefs", "tracefs", "/sys/kernel/tracing"]));
    tracing(
        r#"echo > trace; cd events/raw_syscalls/sys_exit
        echo 'ret == -38 && !(comm ~ "runc*")' > filter; echo 1 > enable"#,
    );
    work();
    let trace = tracing("echo 0 > events/raw_syscalls/sys_exit/enable; cat trace");
    run(Command::new("umount").arg("/sys/kernel/tracing"));
    trace.lines().filter_map(|line| line.split_once("sys_exit: NR ")?.1.split(' ').next()?.parse().ok()).collect()
}

#[test]
#[ignore = "runs in the guests"]
fn it_names_brief_processes_and_makes_no_call_that_the_profile_refuses() {
    let collector = Server::start(|_| OK);
    let mut container = DeployedContainer::new(&format!("sinks: [{{kind: http, url: http://{}}}]", collector.address));
    if locks_maps() {
        container.grant("SYS_RESOURCE");
    }
    let refused = refused_calls(|| {
        container.start(&["doctor"]).finish();
        let mut agent = container.start_agent();
        let address = agent.wait_for_line("listening on http://");
        let jobs = BriefJobs::run(&address);
        agent.signal(Signal::HUP);
        wait_until("the reload", || agent.stderr().contains("reloaded"));
        for route in ["/", "/healthz", "/readyz", "/metrics"] {
            ureq::get(format!("http://{address}{route}")).call().unwrap();
        }
        jobs.assert_named_in(&container.stop(&mut agent));
        assert!(!agent.stderr().contains("WARN") && !collector.kept().is_empty());
    });
    assert!(refused.is_empty(), "deploy/seccomp.json lacks the calls with these numbers: {refused:?}");

    let allowed = container.specification["linux"]["seccomp"].to_string().replace("\"openat2\",", "");
    container.specification["linux"]["seccomp"] = serde_json::from_str(&allowed).unwrap();
    assert!(refused_calls(|| _ = container.start(&["doctor"]).finish()).contains(&libc::SYS_openat2));
}

/// arm64 lacks x86-64's older system calls, and has others in their place.
mod arm64_deployed {
    #[test]
    #[ignore = "runs in the guests"]
    fn the_static_binary_needs_no_other_calls() {
        super::it_names_brief_processes_and_makes_no_call_that_the_profile_refuses();
    }
}

#[test]
#[ignore = "runs in the guests"]
fn little_locked_memory_takes_only_the_capability_that_the_manual_names() {
    let mut container = DeployedContainer::new("");
    container.limit_locked_memory(OLD_LOCKED_MEMORY);
    if locks_maps() {
        let mut agent = container.start_agent();
        assert!(!agent.wait().success() && agent.stderr().contains("grant CAP_SYS_RESOURCE"));
        container.grant("SYS_RESOURCE");
    }
    let mut agent = container.start_agent();
    let address = agent.wait_for_line("listening on http://");
    BriefJobs::run(&address).assert_named_in(&container.stop(&mut agent));
}
