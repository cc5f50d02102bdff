//! The ways a recording ends. Each must leave its profile.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::{DecodedProfile, Process, Program, Record, assert_near, hotspur, take_turn, wait_until};
use crate::report::{functions_by_go, functions_by_hotspur};

struct OutputFolder(TempDir);

impl OutputFolder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("profile.pb.gz")
    }

    fn record(&self) -> Command {
        let mut record = hotspur();
        record.arg("record").arg("-o").arg(self.path());
        record
    }

    fn work_seconds(&self) -> f64 {
        DecodedProfile::read(&self.path()).seconds(|stack| stack.has(&["work"]))
    }
}

#[test]
fn the_profile_reads_the_same_in_go_and_the_summary_counts_it() {
    let recording = Record::new().command(Program::new("split.c").command().arg("0.3"));
    let functions = functions_by_hotspur(&recording.file, "cpu");
    assert!(functions["fifty"].0 > 0);
    assert_eq!(functions_by_go(&recording.file, "cpu", "ns"), functions);

    let summary = format!("cpu: {} samples", recording.profile.samples());
    assert!(recording.stderr.contains(&summary) && recording.stderr.contains(" 0 lost"), "{}", recording.stderr);
    assert!(recording.stdout.trim().parse::<f64>().is_ok(), "only the command writes to standard output");
}

#[test]
fn a_failing_command_gives_its_profile_and_says_how_it_ended() {
    take_turn();
    for (ending, expected) in [("exit 3", "exited with status 3"), ("kill -9 $$", "killed by signal 9")] {
        let (output, script) = (OutputFolder::new(), format!("\"$0\" 0.2; {ending}"));
        let mut record =
            Process::spawn(output.record().args(["--", "sh", "-c", &script]).arg(Program::new("split.c").build()));
        assert_eq!(record.wait().code(), Some(1));
        assert!(record.stderr().contains(expected), "{}", record.stderr());
        assert_near("the work", output.work_seconds(), 0.2, 0.05);
    }
}

#[test]
fn a_signal_writes_the_profile_and_ends_the_command() {
    take_turn();
    for signal in [Signal::INT, Signal::TERM] {
        let (output, script) = (OutputFolder::new(), "\"$0\" 0.2; echo pid $$; exec sleep 600");
        let mut record =
            Process::spawn(output.record().args(["--", "sh", "-c", script]).arg(Program::new("split.c").build()));
        let command = PathBuf::from("/proc").join(record.wait_for_line("\npid "));
        record.signal(signal);
        record.finish();
        assert_near("the work", output.work_seconds(), 0.2, 0.05);
        assert!(!command.exists());
    }
}

#[test]
fn a_duration_ends_a_command_that_would_go_on() {
    let profile = Record::new().options(&["-d", "1s"]).command(&Program::new("split.c").command()).profile;
    assert!(profile.seconds(|stack| stack.has(&["work"])) > 0.0);
}

#[test]
fn recording_pids_ends_when_the_last_has_exited() {
    take_turn();
    let start = || {
        let script = ["-c", "read line; exec \"$0\" 0.2"];
        Process::spawn(Command::new("sh").args(script).arg(Program::new("split.c").build()))
    };
    let (output, mut targets) = (OutputFolder::new(), [start(), start()]);
    let mut record = Process::spawn(output.record().arg(format!("--pid={},{}", targets[0].pid(), targets[1].pid())));
    record.wait_for_line("recording");
    targets.iter_mut().for_each(|target| _ = target.finish());

    wait_until("the profile", || output.path().exists());
    record.finish();
    assert_near("the work", output.work_seconds(), 0.4, 0.1);
}
