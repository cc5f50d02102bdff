//! What would disturb a whole machine: profiling all of it, sysctls and modules. Only `cargo xtask vm` runs these.

use std::fs;
use std::net::UdpSocket;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use crate::harness::{
    Agent, DecodedProfile, DecodedStack, HOTSPUR, Process, Program, Record, assert_near, guest_kernel, hotspur, run,
    wait_until,
};

/// Changes a kernel setting until dropped.
struct Setting {
    path: &'static str,
    original: String,
}

impl Setting {
    fn new(path: &'static str, value: &str) -> Self {
        require_guest();
        let original = fs::read_to_string(path).unwrap();
        fs::write(path, value).unwrap();
        Self { path, original }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(self.path, &self.original).unwrap();
    }
}

pub fn require_guest() {
    assert!(guest_kernel().is_some(), "this test changes or profiles the whole machine: run `cargo xtask vm`");
}

fn whole_host_agent(frequency: u32) -> Agent {
    require_guest();
    Agent::start(&format!("interval: 1s\nevents: [{{name: cpu, frequency: {frequency}}}]"))
}

#[test]
#[ignore = "runs in the guests"]
fn the_whole_host_is_profiled_without_its_idle_time() {
    require_guest();
    let workload = Process::spawn(&mut Program::new("split.c").command());
    let profile = Record::new().options(&["-F", "199"]).run(|record| _ = record.args(["-a", "-d", "3s"])).profile;
    let own = profile.filter(|stack| stack.pid() == workload.pid());
    assert!(own.cpu_seconds() > 1.0, "{profile}");
    own.assert_share(0.99, |stack| stack.is_whole() && stack.has_calls(&["main", "work"]));
    profile.assert_none(|stack| stack.pid() == 0 && !is_softirq(stack));
}

fn is_softirq(stack: &DecodedStack) -> bool {
    stack.has(&["__do_softirq"]) || stack.has(&["handle_softirqs"])
}

#[test]
#[ignore = "runs in the guests"]
fn softirq_work_on_an_idle_cpu_is_kept() {
    let mut agent = whole_host_agent(997);
    let in_softirq_while_idle = |stack: &DecodedStack| stack.pid() == 0 && is_softirq(stack);
    wait_until("samples of an idle CPU's softirq work", || {
        // A closed socket is freed by the RCU softirq some ticks later, when this thread is asleep.
        for _ in 0..50 {
            (0..30).for_each(|_| drop(UdpSocket::bind("127.0.0.1:0").unwrap()));
            thread::sleep(Duration::from_millis(20));
        }
        agent.stored().filter(in_softirq_while_idle).samples() >= 5
    });
    let profile = agent.stop();
    profile.filter(in_softirq_while_idle).assert_share(1.0, DecodedStack::is_whole);
    profile.assert_none(|stack| stack.pid() == 0 && !is_softirq(stack));
}

#[test]
#[ignore = "runs in the guests"]
fn hidden_kernel_addresses_cost_one_warning_and_no_user_frames() {
    let _hidden = Setting::new("/proc/sys/kernel/kptr_restrict", "2");
    let recording = Record::new().command(Program::new("situations.c").command().args(["1", "system_call"]));
    let reading = recording.profile.filter(|stack| stack.has(&["read"]) && stack.frames.last().unwrap().is_kernel());
    assert!(reading.cpu_seconds() > 0.5, "{}", recording.profile);
    reading.assert_share(0.99, |stack| stack.is_whole() && stack.has_calls(&["main", "system_call", "read"]));
    recording.profile.assert_none(|stack| stack.has(&["vfs_read"]));
    assert_eq!(recording.stderr.lines().filter(|line| line.contains("kptr_restrict")).count(), 1);
}

#[test]
#[ignore = "runs in the guests"]
fn modules_and_bpf_programs_loaded_later_get_names() {
    let agent = whole_host_agent(97);
    let has_kernel_names = || agent.stored().stacks.iter().any(|stack| stack.has(&["do_syscall_64"]));
    wait_until("the kernel's symbols to have been read", has_kernel_names);
    for module in ["af_alg", "algif_hash", "wp512"] {
        run(Command::new("insmod").arg(format!("/modules/{module}.ko")));
    }
    for (kind, caller, name) in [("module", "hash_in_module", "wp512_"), ("bpf", "run_bpf_program", "late_program")] {
        let _workload = Process::spawn(Program::new("late_kernel_code.c").command().args([kind, "600"]));
        wait_until(&format!("{name} to be named"), || {
            agent.stored().filter(|stack| stack.has(&["main", caller]) && stack.leaf().contains(name)).samples() >= 20
        });
    }
}

#[test]
#[ignore = "runs in the guests"]
fn totals_hold_when_the_kernel_throttles_sampling() {
    let mut workload = Process::spawn(
        Command::new(&crate::lifetimes::twins(crate::lifetimes::PROGRAMS)[0]).args(["ready", "burn", "3"]),
    );
    workload.wait_for_line("ready");
    let mut agent = Agent::on(&[&workload], "");
    let _limit = Setting::new("/proc/sys/kernel/perf_event_max_sample_rate", "250");
    workload.finish();
    let profile = agent.stop();
    assert!(profile.samples() < 2000, "sampling was not throttled: {profile}");
    assert_near("the total", profile.seconds(|stack| stack.has(&["alpha_inner"])), 3.0, 0.15);

    // A rate above the limit is lowered to it. This one does not beat in time with the scheduler's tick.
    let _odd_limit = Setting::new("/proc/sys/kernel/perf_event_max_sample_rate", "331");
    let recording = Record::new().command(Program::new("split.c").command().arg("3"));
    let accounted: f64 = recording.stdout.trim().parse().unwrap();
    assert_near("the total", recording.profile.cpu_seconds(), accounted, 0.05 * accounted);
}

/// Spins on one CPU until the agent has a second of its whole stacks, which needs that CPU's events.
fn wait_until_sampled_on(cpu: &str, agent: &Agent) {
    let workload =
        Process::spawn(Command::new("taskset").args(["-c", cpu]).arg(Program::new("deep.c").build()).arg("3"));
    wait_until(&format!("samples on CPU {cpu}"), || {
        let spinning =
            |stack: &DecodedStack| stack.pid() == workload.pid() && stack.is_whole() && stack.has(&["main", "bottom"]);
        agent.stored().seconds(spinning) >= 0.5
    });
}

#[test]
#[ignore = "runs in the guests"]
fn cpus_are_sampled_whenever_they_are_online() {
    const SECOND_CPU: &str = "/sys/devices/system/cpu/cpu1/online";
    let offline = Setting::new(SECOND_CPU, "0");
    let agent = whole_host_agent(97);
    wait_until_sampled_on("0", &agent);
    drop(offline);
    wait_until_sampled_on("1", &agent);

    // It goes and returns between two of the agent's looks.
    agent.process.signal(Signal::STOP);
    drop(Setting::new(SECOND_CPU, "0"));
    agent.process.signal(Signal::CONT);
    wait_until_sampled_on("1", &agent);
}

#[test]
#[ignore = "runs in the guests"]
fn paranoid_3_and_4_are_named_with_their_remedies() {
    let doctor_without_sys_admin = |paranoid| {
        let _paranoid = Setting::new("/proc/sys/kernel/perf_event_paranoid", paranoid);
        spawn_without(CapabilitySet::SYS_ADMIN, hotspur().arg("doctor"), |mut doctor| {
            (doctor.wait().success(), doctor.stdout())
        })
    };
    for level in ["3", "4"] {
        let (works, findings) = doctor_without_sys_admin(level);
        let expected = [&format!("perf_event_paranoid is {level}"), "perf_event_paranoid=2", "CAP_SYS_ADMIN"];
        assert!(!works && expected.iter().all(|words| findings.contains(words)), "{findings}");
    }
    let (works, findings) = doctor_without_sys_admin("2");
    assert!(works, "{findings}");
}

#[test]
#[ignore = "runs in the guests"]
fn a_low_limit_on_locked_memory_is_enough_or_is_named() {
    require_guest();
    // The shell below can only lower it.
    setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).unwrap();
    // The usual limits in containers. Before Linux 5.11, BPF maps count against them.
    for (kibibytes, is_enough) in [("64", guest_kernel().as_deref() != Some("5.10")), ("8192", true)] {
        let (file, mut command) = (tempfile::NamedTempFile::new().unwrap(), Command::new("sh"));
        command.args(["-c", r#"ulimit -l $0 && exec "$@""#, kibibytes, HOTSPUR, "record", "-F", "97", "-o"]);
        command.arg(file.path()).arg("--").arg(Program::new("split.c").build()).arg("1");
        let unable_to_raise_it = CapabilitySet::SYS_RESOURCE | CapabilitySet::IPC_LOCK;
        let (works, log) =
            spawn_without(unable_to_raise_it, &mut command, |mut record| (record.wait().success(), record.stderr()));
        assert_eq!(works, is_enough, "{log}");
        if works {
            DecodedProfile::read(file.path())
                .assert_share(0.5, |stack| stack.is_whole() && stack.has(&["main", "work"]));
        } else {
            assert!(log.contains("locked-memory limit, which is 64 KiB") && log.contains("ulimit -l"), "{log}");
        }
    }
}

/// Only the spawning thread's bounding set shrinks, which its children inherit.
fn spawn_without<T: Send>(
    capabilities: CapabilitySet,
    command: &mut Command,
    watch: impl FnOnce(Process) -> T + Send,
) -> T {
    let spawn = || {
        capabilities.iter().try_for_each(remove_capability_from_bounding_set).unwrap();
        watch(Process::spawn(command))
    };
    thread::scope(|scope| scope.spawn(spawn).join().unwrap())
}
