//! A container's paths are its own.

use std::process::Command;

use super::{ALPHA, BuildFolder, burning, has_source};
use crate::harness::{Agent, Cgroup, DecodedProfile, Process, Program, Record};
use crate::lifetimes::twins;

const STATIC: &[&str] = &["-static", "-Wl,--build-id"];

fn start_in(cgroup: &Cgroup, command: &Command) -> Process {
    Process::spawn(cgroup.command(command.get_program()).args(command.get_args()))
}

#[test]
fn different_programs_at_one_path_keep_their_names() {
    for agent_first in [true, false] {
        // With no build id, only the file itself tells them apart.
        let (cgroup, folders) =
            (Cgroup::new(), twins(&["-static", "-Wl,--build-id=none"]).map(|twin| BuildFolder::with(&twin)));
        let start_agent = || Agent::start(&format!("targets: {{cgroups: [{:?}]}}\n{}", cgroup.path, Agent::FAST));
        let agent = agent_first.then(start_agent);
        let mut containers =
            folders.each_ref().map(|folder| start_in(&cgroup, folder.container().args(["ready", "burn", "1000"])));
        containers.iter_mut().for_each(|container| _ = container.wait_for_line("ready"));
        let agent = agent.unwrap_or_else(start_agent);
        containers.iter_mut().for_each(|container| container.send_line("go"));
        let profile = agent.profile(1);
        for twin in ["alpha", "omega"] {
            let inner = format!("{twin}_inner");
            burning(&profile, twin).assert_share(0.99, |stack| {
                stack.frames.iter().any(|frame| frame.function == inner && frame.binary == "/app")
            });
        }
    }
}

fn record(folder: &BuildFolder) -> DecodedProfile {
    let mut container = Process::spawn(folder.container().args(["ready", "burn", "1000"]));
    container.wait_for_line("ready");
    container.send_line("go");
    burning(&Record::new().pid(container.pid(), "500ms").profile, "alpha")
}

#[test]
fn debug_files_are_found_inside() {
    for by_build_id in [true, false] {
        let folder = BuildFolder::with(&twins(STATIC)[0]);
        let place = folder.strip();
        if by_build_id {
            // As distributions have it: a link, which here must be followed inside the container.
            folder.shell(&format!("mkdir -p $(dirname {place}); ln -s /app.kept {place}"));
        } else {
            folder.shell("objcopy --add-gnu-debuglink=app.kept app; mkdir .debug; mv app.kept .debug");
        }
        let profile = record(&folder);
        profile.assert_share(0.95, |stack| stack.has_calls(ALPHA) && has_source(stack));
    }
}

#[test]
fn links_lead_to_no_file_of_the_host() {
    let folder = BuildFolder::with(&twins(STATIC)[0]);
    let (place, on_host) = (folder.strip(), folder.path("app.kept").display().to_string());
    folder.shell(&format!(
        "mkdir -p $(dirname {place}) .debug; ln -s {on_host} {place}
        cp app.kept link; objcopy --add-gnu-debuglink=link app; rm link
        mkfifo link; ln -s ../../../../../../..{on_host} .debug/link"
    ));
    let profile = record(&folder);
    profile.assert_share(0.99, |stack| stack.is_whole());
    profile.assert_none(|stack| stack.has(&["alpha_inner"]));
}

#[test]
fn a_perf_map_is_found_by_the_inner_pid_and_its_newest_entry_wins() {
    let folder = BuildFolder::with(&Program::new("jit.c").flags(&["-static"]).build());
    let profile = Record::new().command(folder.container().args(["2", "first", "second"])).profile;
    burning(&profile, "first").assert_share(0.7, |stack| stack.has_calls(&["main", "enter", "first"]));
    burning(&profile, "second").assert_share(0.7, |stack| stack.has_calls(&["main", "enter", "second"]));
}

#[test]
fn a_container_that_is_gone_before_its_samples_are_named_keeps_its_names() {
    let folder = BuildFolder::with(&twins(STATIC)[0]);
    let profile = Record::new().command(folder.container().args(["burn", "0.2"])).profile;
    let named = profile.seconds(|stack| stack.is_whole() && stack.has_calls(ALPHA));
    assert!(named > 0.15, "{profile}");
}
