//! What cgroups alone tell.

use std::fs;
use std::process::Command;

use aya::maps::{Array, Map};
use hotspur_abi::exclusions::exclusion_slot;
use rustix::process::Signal;

use super::{busy_in, configuration, id, named, series, stored_series, wait_for_series};
use crate::harness::{Agent, Bpf, Cgroup, HOTSPUR, Process, Program, wait_until};

#[test]
fn containers_and_units_get_profiles_of_their_own_and_may_go_at_any_time() {
    let (root, a, b) = (Cgroup::new(), id("1a"), id("2b"));
    let cases = [
        (format!("docker-{a}.scope"), format!("container_id={a} service_name=split")),
        (format!("libpod-{b}"), format!("container_id={b} service_name=split")),
        ("shop.service".into(), "service_name=shop systemd_unit=shop.service".into()),
        ("cron.service".into(), "service_name=split".into()),
    ];
    let agent = Agent::start(&configuration(&root, ""));
    for (name, expected) in cases {
        let cgroup = named(&root, &name);
        let process = busy_in(&cgroup);
        wait_for_series(&agent, &process, &expected);
        assert_eq!(stored_series(&agent, &process), [expected].into());
    }
    assert!(agent.metrics().sum("hotspur_cpu_seconds_total", &[("service", "shop")]) > 0.0);
}

#[test]
fn a_target_cgroup_may_be_removed_while_another_is_sampled() {
    let (removed, lasting) = (Cgroup::new(), Cgroup::new());
    let targets = format!("targets: {{cgroups: {:?}}}", [&removed.path, &lasting.path]);
    let mut agent = Agent::start(&format!("{targets}\ninterval: 200ms\n{}", Agent::FAST));
    wait_for_series(&agent, &busy_in(&removed), "service_name=split");
    let path = removed.path.clone();
    drop(removed);
    assert!(!path.exists());
    wait_for_series(&agent, &busy_in(&lasting), "service_name=split");
    agent.stop();
}

#[test]
fn a_process_that_is_moved_gets_new_labels() {
    let root = Cgroup::new();
    let (unit, process) = (named(&root, "late.service"), busy_in(&root));
    let agent = Agent::start(&configuration(&root, ""));
    wait_for_series(&agent, &process, "service_name=split");
    fs::write(unit.path.join("cgroup.procs"), process.pid().to_string()).unwrap();
    wait_for_series(&agent, &process, "service_name=late systemd_unit=late.service");
}

#[test]
fn processes_that_end_before_they_are_looked_at_have_the_labels_of_their_parent() {
    let root = Cgroup::new();
    let unit = named(&root, "build.service");
    let mut agent = Agent::start(&configuration(&root, ""));
    let mut parent = Process::spawn(unit.command(Program::new("brief.c").build()).arg("30"));
    parent.wait_for_line("ready");
    parent.send_line("go");
    parent.wait_for_line("done");
    let children = agent.stop().filter(|stack| stack.has(&["brief_work"]));
    assert!(children.pids().len() > 20, "{children}");
    children.assert_none(|stack| series(stack) != "service_name=build systemd_unit=build.service");
}

#[test]
fn a_unit_that_holds_the_agent_too_names_nothing() {
    let root = Cgroup::new();
    let unit = named(&root, "some-runner.service");
    let process = busy_in(&unit);
    let agent = Agent::start_with(unit.command(HOTSPUR), &configuration(&unit, ""));
    wait_for_series(&agent, &process, "service_name=split");
}

#[test]
fn excluded_samples_are_neither_unwound_nor_stored_nor_lost() {
    let root = Cgroup::new();
    let units = ["kept", "by-label", "by-cgroup"].map(|name| named(&root, &format!("{name}.service")));
    let rules = "include: [{executable: 'spl*'}]\n\
                 exclude: [{labels: {service_name: by-label}}, {cgroup: '*/by-cgroup.service'}]";
    let mut agent = Agent::start(&configuration(&root, rules));
    let _unwanted = [
        busy_in(&units[1]),
        busy_in(&units[2]),
        Process::spawn(units[0].command("sh").args(["-c", "while :; do :; done"])),
    ];
    wait_until("samples", || agent.metrics().sum("hotspur_samples_excluded_total", &[]) > 1000.0);
    let metrics = agent.metrics();
    for name in ["hotspur_samples_unwound_total", "hotspur_samples_total", "hotspur_samples_lost_total"] {
        assert_eq!(metrics.sum(name, &[]), 0.0, "{name}");
    }

    let kept = busy_in(&units[0]);
    wait_for_series(&agent, &kept, "service_name=kept systemd_unit=kept.service");
    assert_eq!(agent.stop().pids(), [kept.pid()].into());
}

#[test]
fn the_kernel_takes_no_stacks_of_an_excluded_process_until_it_is_wanted() {
    let script = r#"trap 'exec "$0"' USR1; while :; do :; done"#;
    let process = Process::spawn(Command::new("sh").args(["-c", script]).arg(Program::new("split.c").build()));
    let (pid, slot) = (u64::from(process.pid()), exclusion_slot(process.pid()));
    let rules =
        format!("targets: {{pids: [{pid}]}}\ninterval: 200ms\n{}\ninclude: [{{executable: split}}]", Agent::FAST);
    let agent = Agent::start(&rules);
    let mut slots = Array::<_, u64>::try_from(Map::Array(Bpf::map(agent.process.pid(), "EXCLUSIONS"))).unwrap();
    wait_until("the shell to be excluded in the kernel", || slots.get(&slot, 0).unwrap() == pid);

    // With the agent stopped, only the kernel can end the exclusion.
    agent.process.signal(Signal::STOP);
    process.signal(Signal::USR1);
    wait_until("the exec to end the exclusion", || slots.get(&slot, 0).unwrap() != pid);
    agent.process.signal(Signal::CONT);
    wait_for_series(&agent, &process, "service_name=split");

    // As if the rules had just changed. These samples count as excluded only if they come without stacks.
    let count = |name| agent.metrics().sum(name, &[]);
    let excluded = count("hotspur_samples_excluded_total");
    slots.set(slot, pid, 0).unwrap();
    wait_until("samples without stacks", || count("hotspur_samples_excluded_total") > excluded);
    let kept = count("hotspur_samples_total");
    wait_until("its stacks to return", || count("hotspur_samples_total") > kept + 1000.0);
}
