//! A folder in which the release stored four profiles of `split.c`, and noted that a sink had sent the first.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{assert_extends, fixture, fixture_text};
use crate::harness::{Agent, DecodedProfile, Process, hotspur, run, wait_until};
use crate::sinks::server::{OK, Server};

/// Oldest first.
fn profiles() -> Vec<PathBuf> {
    let mut files = Vec::from_iter(fs::read_dir(fixture("storage")).unwrap().map(|entry| entry.unwrap().path()));
    files.retain(|file| file.to_string_lossy().ends_with(".pb.gz"));
    files.sort();
    files
}

fn released_report() -> Value {
    serde_json::from_str(&fixture_text("storage-report.json")).unwrap()
}

#[test]
fn its_profiles_give_the_same_report_and_stacks() {
    let report = run(hotspur().args(["report", "--json", "--instructions"]).args(profiles()));
    assert_extends(&serde_json::from_str(&report).unwrap(), &released_report(), "report");
    let folded = run(hotspur().args(["convert", "--to=folded", "-o-"]).args(profiles()));
    assert_eq!(folded, fixture_text("storage.folded"));
}

#[test]
fn the_agent_shows_its_profiles_and_sends_only_the_unsent() {
    let (folder, idle) = (TempDir::new().unwrap(), Process::spawn(&mut Command::new("cat")));
    run(Command::new("cp").arg("-rT").arg(fixture("storage")).arg(folder.path()));
    let collector = Server::start(|_| OK);
    let (pid, sinks) = (idle.pid(), collector.sinks("name: archive"));
    let mut agent = Agent::start(&format!(
        "targets: {{pids: [{pid}]}}\nstorage: {{directory: {:?}}}\nsinks: {sinks}",
        folder.path()
    ));

    let (status, body) = agent.get("/page/api/flame?range=0-99999999999999&event=cpu&service=nginx");
    assert_eq!(status, 200);
    let shown: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(shown["summary"]["total"], released_report()["events"][0]["period"]);

    let unsent: u64 = profiles()[1..].iter().map(|file| DecodedProfile::read(file).samples()).sum();
    let sent = || {
        let of_nginx =
            |profile: &DecodedProfile| profile.filter(|stack| stack.profile_labels["service_name"] == "nginx");
        collector.kept().iter().map(|request| of_nginx(&request.profile).samples()).sum::<u64>()
    };
    wait_until("the backlog", || sent() >= unsent);
    agent.stop();
    assert_eq!(sent(), unsent);
    for file in profiles() {
        assert_eq!(fs::read(folder.path().join(file.file_name().unwrap())).unwrap(), fs::read(file).unwrap());
    }
}
