//! Each mistake gets one message with its cause and remedy.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Agent, HOTSPUR, Process, hotspur};
use crate::report::fixture;

/// One above the highest pid that the kernel can give out.
const MISSING_PID: &str = "4194304";

#[track_caller]
fn assert_refused(command: &mut Command, code: i32, expected: &[&str]) {
    let mut process = Process::spawn(command);
    let status = process.wait();
    let stderr = process.stderr();
    assert_eq!((status.code(), process.stdout().as_str()), (Some(code), ""));
    assert_eq!(stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1);
    for words in expected {
        assert!(stderr.contains(words), "{words:?} is missing");
    }
    for noise in ["os error", "panicked", "\x1b"] {
        assert!(!stderr.contains(noise), "{noise:?} is there");
    }
}

/// A throw-away working directory.
struct WorkingFolder(TempDir);

impl WorkingFolder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn hotspur(&self, arguments: &str) -> Command {
        let mut command = hotspur();
        command.args(arguments.split(' ')).current_dir(&self.0);
        command
    }

    /// An agent with a missing target, so that it cannot profile anything even if a check fails to stop it.
    fn agent(&self, listen: &str, storage: &str) -> Command {
        self.write(
            "a.yaml",
            format!("targets: {{pids: [{MISSING_PID}]}}\nlisten: {listen}\nstorage: {{directory: {storage}}}"),
        );
        self.hotspur("run --config a.yaml")
    }
}

#[test]
fn a_wrong_configuration() {
    let folder = WorkingFolder::new();
    let run = || folder.hotspur("run --check --config a.yaml");
    assert_refused(&mut run(), 1, &["a.yaml", "no such file", "check the path"]);
    for (text, expected) in [
        (&b"interval: 1s\r\nlisen: x\r\n"[..], ["a.yaml", "`lisen`", "`listen`", "line 2"]),
        (b"\n\ninterval: fast", ["interval", "`fast`", "such as 15s", "line 3"]),
        (b"labels: {a: ${HOTSPUR_UNSET}}", ["labels", "HOTSPUR_UNSET is not set", "set it", "line 1"]),
        (b"\xff\xfei\0", ["a.yaml", "not UTF-8", "save it as", "UTF-8"]),
    ] {
        folder.write("a.yaml", text);
        assert_refused(&mut run(), 1, &expected);
    }
    assert_refused(&mut folder.hotspur("run --check --config /dev/zero"), 1, &["over 1 MiB"]);
}

#[test]
fn a_missing_pid_or_cgroup() {
    let folder = WorkingFolder::new();
    let expected = ["no process", MISSING_PID, "`ps`"];
    assert_refused(&mut folder.agent("127.0.0.1:0", "storage"), 1, &expected);
    assert_refused(&mut folder.hotspur(&format!("record -p {MISSING_PID} -o out")), 1, &expected);
    assert_refused(&mut folder.hotspur("record --cgroup nowhere -o out"), 1, &["cgroup", "nowhere"]);
    assert!(!folder.0.path().join("out").exists());
}

#[test]
fn a_taken_port() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(&mut WorkingFolder::new().agent(&address, "storage"), 1, &[&address, "in use", "set `listen`"]);
}

#[test]
fn unusable_storage() {
    let folder = WorkingFolder::new();
    assert_refused(&mut folder.agent("127.0.0.1:0", "a.yaml/x"), 1, &["not a directory", "`storage.directory`"]);

    let target = Process::spawn(&mut Command::new("cat"));
    let first = Agent::on(&[&target], "");
    let mut second = folder.agent("127.0.0.1:0", first.storage().to_str().unwrap());
    assert_refused(&mut second, 1, &["another agent", "`storage.directory`"]);
}

#[test]
fn a_missing_capability() {
    let folder = WorkingFolder::new();
    let mut powerless = Command::new("setpriv");
    powerless.args(["--bounding-set=-all", "--inh-caps=-all", HOTSPUR, "record", "-o", "out", "--", "true"]);
    assert_refused(powerless.current_dir(&folder.0), 1, &["CAP_BPF", "CAP_PERFMON"]);
}

#[test]
fn a_recording_that_cannot_work_fails_before_the_command_runs() {
    let folder = WorkingFolder::new();
    let record = |options: &str| folder.hotspur(&format!("record {options} -- touch ran"));
    assert_refused(&mut record("-o nowhere/out"), 1, &["nowhere/out", "check the path"]);
    assert_refused(&mut record("-o ."), 1, &["name a file"]);
    assert_refused(&mut record("-o out -e bogus"), 2, &["bogus", "cpu"]);
    assert!(!folder.0.path().join("ran").exists());

    folder.write("out", "an earlier profile");
    assert_refused(&mut folder.hotspur("record -o out -- no-such-program"), 1, &["no-such-program", "PATH"]);
    assert_eq!(fs::read(folder.0.path().join("out")).unwrap(), b"an earlier profile");
}

#[test]
fn an_unreadable_profile() {
    let (folder, whole) = (WorkingFolder::new(), fs::read(fixture()).unwrap());
    folder.write("whole", &whole);
    for (content, expected) in [(&whole[..whole.len() / 2], "truncated"), (b"", "empty"), (b"hello\n", "not a pprof")] {
        folder.write("bad", content);
        assert_refused(&mut folder.hotspur("report whole bad"), 1, &["cannot read bad", expected, "record"]);
        assert_refused(&mut folder.hotspur("convert bad -o whole"), 1, &["cannot read bad", expected]);
    }
    assert_eq!(fs::read(folder.0.path().join("whole")).unwrap(), whole);
    assert_refused(&mut folder.hotspur("report ."), 1, &["is a directory", "name a file"]);
    assert_refused(&mut folder.hotspur("report /dev/zero"), 1, &["too large", "128 MiB"]);
    assert_refused(&mut folder.hotspur("report whole -e wall"), 1, &["`wall`", "cpu, page-faults"]);
    assert_refused(&mut folder.hotspur("convert whole -o /dev/full"), 1, &["no space", "free some"]);
}

#[test]
fn bad_usage() {
    for (arguments, expected) in [
        ("record -o out", "--pid"),
        ("record -o out -p 4194304 -- true", "cannot be used with"),
        ("record -o out -F 0 -- true", "from 1 to"),
        ("record -o out -F 9 -c 9 -- true", "cannot be used with"),
        ("record -o out -d soon -- true", "such as 15s"),
        ("report a --sort name", "self, total"),
        ("convert a -o b --to png", "pprof, folded, svg"),
    ] {
        assert_refused(&mut WorkingFolder::new().hotspur(arguments), 2, &[expected]);
    }
}
