//! Events beyond the timer: waits, faults, and hardware that the machine may lack.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Agent, Process, Program, assert_near, hotspur, run, skip, take_turn};

fn waits(mode: &str) -> Command {
    let mut command = Program::new("waits.c").command();
    command.arg(mode);
    command
}

fn baton(depth: &str, cpus: &str) -> Command {
    let mut command = Program::new("baton.c").command();
    command.args([depth, cpus]);
    command
}

struct EventRecording {
    folder: TempDir,
    stdout: String,
}

impl EventRecording {
    fn start(options: &str, workload: &Command) -> (TempDir, Process) {
        take_turn();
        let (folder, mut record) = (TempDir::new().unwrap(), hotspur());
        record.current_dir(&folder).args(["record", "-o", "p.pb.gz"]).args(options.split(' '));
        (folder, Process::spawn(record.arg("--").arg(workload.get_program()).args(workload.get_args())))
    }

    fn new(options: &str, workload: &Command) -> Self {
        let (folder, mut process) = Self::start(options, workload);
        Self { stdout: process.finish(), folder }
    }

    fn output(&self, arguments: &str) -> String {
        run(hotspur().current_dir(&self.folder).args(arguments.split(' ')))
    }

    fn event(&self, name: &str) -> Value {
        let report: Value = serde_json::from_str(&self.output("report p.pb.gz --json")).unwrap();
        let found = report["events"].as_array().unwrap().iter().find(|event| event["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {report}")).clone()
    }

    /// A column of a function's row; 0 if it has none.
    fn number(&self, event: &str, function: &str, column: &str) -> f64 {
        let event = self.event(event);
        let row = event["rows"].as_array().unwrap().iter().find(|row| row["function"] == function);
        row.map_or(0.0, |row| row[column].as_f64().unwrap())
    }

    /// What the workload measured itself: how often it waited in a function, and for how many nanoseconds.
    fn measured(&self, function: &str) -> (f64, f64) {
        let line = self.stdout.lines().find_map(|line| line.strip_prefix(function)).unwrap();
        let numbers: Vec<f64> = line.split_whitespace().map(|number| number.parse().unwrap()).collect();
        (numbers[0], numbers[1] * 1e9)
    }

    /// The share of the periods under a function whose stacks reach `main` and the root.
    fn whole_share(&self, event: &str, function: &str) -> f64 {
        let folded = self.output(&format!("convert p.pb.gz --to folded -o - --event {event}"));
        let stacks =
            folded.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(stack, _)| stack.contains(function));
        let (mut whole, mut all) = (0.0, 0.0);
        for (stack, period) in stacks {
            let period: f64 = period.parse().unwrap();
            whole += if stack.starts_with("_start;") && stack.contains(";main;") { period } else { 0.0 };
            all += period;
        }
        whole / all
    }
}

fn refusal(options: &str) -> String {
    let (_folder, mut process) = EventRecording::start(options, &Command::new("true"));
    assert!(!process.wait().success());
    process.stderr()
}

fn has_pmu() -> bool {
    ["cpu", "cpu_core"].iter().any(|pmu| std::path::Path::new("/sys/bus/event_source/devices").join(pmu).exists())
}

/// Whether `doctor` finds the hardware. If not, the test says that it is skipped.
pub fn has_hardware(topic: &str) -> bool {
    let findings = run(hotspur().arg("doctor"));
    let finding = findings.lines().find(|line| line[9..].starts_with(topic)).unwrap();
    if !finding.starts_with("ok") {
        skip(finding[9 + topic.len()..].trim());
    }
    finding.starts_with("ok")
}

mod portable {
    use super::*;

    #[test]
    fn waits_have_their_measured_lengths_and_whole_stacks() {
        let recorded = EventRecording::new("-e off-cpu", &waits("sleep"));
        let mut measured_total = 0.0;
        for function in ["wait_briefly", "wait_long"] {
            let (count, nanos) = recorded.measured(function);
            measured_total += nanos;
            // An emulated CPU spends a good part of a short sleep running the kernel.
            if function == "wait_long" || crate::harness::guest_kernel().is_none() {
                assert_near(function, recorded.number("off-cpu", function, "avg_weight") / (nanos / count), 1.0, 0.15);
            }
            assert!(recorded.whole_share("off-cpu", function) > 0.99);
        }
        assert_near("the total", recorded.number("off-cpu", "main", "total") / measured_total, 1.0, 0.1);
    }

    /// The period comes from the kernel's `perf_sample_data`, by the same way as a weight would.
    #[test]
    fn faults_have_their_periods_and_no_weights() {
        let recorded = EventRecording::new("-e page-faults -c 100 -W", &waits("fault"));
        let faults = recorded.event("page-faults");
        assert_eq!(
            (faults["period"].as_u64(), faults["weight"].as_u64()),
            (faults["samples"].as_u64().map(|n| n * 100), Some(0))
        );
        assert_near("the faults", recorded.number("page-faults", "touch_pages", "self") / 40_000.0, 1.0, 0.05);
        assert!(recorded.whole_share("page-faults", "touch_pages") > 0.99);
    }
}

#[test]
fn very_short_waits_cost_few_samples_and_keep_their_number() {
    let recorded = EventRecording::new("-e off-cpu", &waits("rapid"));
    let (count, nanos) = recorded.measured("wait_barely");
    assert!(recorded.event("off-cpu")["samples"].as_f64().unwrap() < count / 3.0);
    let counted =
        recorded.number("off-cpu", "wait_barely", "weight") / recorded.number("off-cpu", "wait_barely", "avg_weight");
    assert_near("the number of waits", counted / count, 1.0, 0.15);
    // The workload's clock also runs while it enters and leaves the scheduler.
    assert_near("their total", recorded.number("off-cpu", "wait_barely", "total") / nanos, 0.85, 0.25);
}

#[test]
fn the_time_that_a_stack_takes_is_no_part_of_a_wait() {
    for (unwind, depth) in [("kernel", "600"), ("kernel", "0"), ("user", "200")] {
        let recorded = EventRecording::new(&format!("-e off-cpu --unwind {unwind}"), &baton(depth, "1"));
        let (total, off_cpu) = (recorded.number("off-cpu", "take_turns", "total"), recorded.measured("take_turns").1);
        // For 3 s, one thread waits while the other runs. Their own clocks also count stacks and preemptions.
        assert!(total > 1.5e9 && total < 1.05 * off_cpu, "{total} of {off_cpu} ns, {depth} deep, unwind: {unwind}");
    }
}

#[test]
fn waits_across_cpus_all_end_and_keep_their_number() {
    let recorded = EventRecording::new("-e off-cpu", &baton("0", "2"));
    let (count, nanos) = recorded.measured("take_turns");
    let [weight, average, total] =
        ["weight", "avg_weight", "total"].map(|column| recorded.number("off-cpu", "take_turns", column));
    assert_eq!(recorded.event("off-cpu")["lost"]["wait_unfinished"], Value::Null);
    assert_near("the number of waits", weight / average / count, 1.0, 0.15);
    assert!((0.5..1.05).contains(&(total / nanos)), "{total} of {nanos} ns");
}

#[test]
fn preemption_is_no_wait_but_is_a_context_switch() {
    let recorded = EventRecording::new("-e off-cpu,context-switches -c 1", &waits("compete"));
    assert!(recorded.number("context-switches", "compete", "total") >= 20.0);
    assert!(recorded.number("off-cpu", "compete", "total") < 10e6);
    assert!(recorded.number("off-cpu", "wait_long", "total") > 25e6);
}

#[test]
fn a_wait_that_outlasts_the_recording_is_counted_up_to_its_end() {
    let recorded = EventRecording::new("-e off-cpu -d 2s", &waits("forever"));
    assert!(recorded.number("off-cpu", "wait_forever", "total") > 1e9);
}

#[test]
fn several_events_keep_their_own_totals() {
    let recorded = EventRecording::new("-e cpu -e page-faults -e off-cpu", &waits("sleep"));
    assert!(recorded.event("cpu")["period"].as_f64().unwrap() < 0.5e9);
    assert!(recorded.event("off-cpu")["period"].as_f64().unwrap() > 1.7e9);
    assert_eq!(recorded.event("cpu")["weight"], 0);
}

#[test]
fn record_says_what_is_lacking_or_wrong() {
    assert!(refusal("-e no_such_pmu/event=1/").contains("no PMU named no_such_pmu"));
    assert!(refusal("-e cycels").contains("unknown event `cycels`"));
    assert!(refusal("-j u").contains("no kind of branch"));
    assert!(refusal("-e cpu -b").contains("only hardware events have branch records"));
    if !has_pmu() {
        for options in ["-e cycles", "-e cpu,mem-loads", "-e r01c4", "-b", "-j stack"] {
            assert!(refusal(options).contains("no hardware counters"), "{options}");
        }
    }
}

#[test]
fn an_agent_goes_on_without_what_the_machine_lacks() {
    let mut workload = Program::new("deep.c").command();
    let workload = Process::spawn(workload.args(["5"]));
    let events = "events: [{name: no_such_pmu/x=1/}, {name: cpu, frequency: 199, branches: true}, {name: off-cpu}]";
    let mut agent = Agent::start(&format!("targets: {{pids: [{}]}}\n{events}", workload.pid()));
    crate::harness::wait_until("samples", || agent.metrics().sum("hotspur_samples_total", &[("event", "cpu")]) > 0.0);
    let available = |name, event| agent.metrics().sum(name, &[("event", event)]);
    let events = ["no_such_pmu/x=1/", "cpu", "off-cpu"].map(|event| available("hotspur_event_available", event));
    assert_eq!(events, [0.0, 1.0, 1.0]);
    let text = agent.metrics().text;
    assert!(text.contains("hotspur_branch_records_available{event=\"cpu\"} 0"), "{text}");
    agent.stop();
    let log = agent.process.stderr();
    assert!(log.contains("cannot sample no_such_pmu/x=1/") && log.contains("cannot record branches with cpu"), "{log}");
}

#[test]
fn hardware_counts_instructions() {
    if has_hardware("counters") {
        let recorded = EventRecording::new("-e cycles,instructions", &waits("compete"));
        for event in ["cycles", "instructions"] {
            assert!(
                recorded.number(event, "compete", "total") > 0.8 * recorded.event(event)["period"].as_f64().unwrap()
            );
        }
    }
}

#[test]
fn hardware_weighs_loads() {
    if has_hardware("load latency") {
        let mut workload = Command::new("sh");
        workload.args(["-c", "seq 3000000 | sort -R > /dev/null"]);
        assert!(EventRecording::new("-e mem-loads", &workload).event("mem-loads")["weight"].as_u64().unwrap() > 0);
    }
}

#[test]
fn hardware_records_branches() {
    if has_hardware("branch records") {
        let blocks = EventRecording::new("-j any,u", &waits("compete")).output("blocks p.pb.gz --json");
        assert_eq!(serde_json::from_str::<Value>(&blocks).unwrap()["blocks"][0]["function"], "compete");
    }
}
