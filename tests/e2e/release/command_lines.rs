//! Each documented command line, word for word. Those that would go on are stopped as Ctrl-C would.

use std::fs;
use std::io::Read;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use super::fixture_lines;
use super::scene::Scene;
use crate::harness::{Process, wait_until};

fn interrupt(process: &Process) {
    kill_process(Pid::from_raw(process.innermost_pid() as i32).unwrap(), Signal::INT).unwrap();
}

/// Of the file that follows the last `-o` or `>`, or else of the standard output.
fn result(scene: &Scene, line: &str, process: &Process, folder: &Path) -> String {
    let words = Vec::from_iter(line.rsplit("&&").next().unwrap().split(' '));
    let bytes = match words.array_windows().rfind(|[word, _]| ["-o", ">"].contains(word)) {
        Some([">", file]) => scene.start(&format!("cat {file}")).0.finish().into_bytes(),
        Some([_, file]) if *file != "-" => fs::read(folder.join(file)).unwrap(),
        _ => process.stdout().into_bytes(),
    };
    let mut unpacked = Vec::new();
    let is_packed = flate2::read::GzDecoder::new(&*bytes).read_to_end(&mut unpacked).is_ok();
    String::from_utf8_lossy(if is_packed { &unpacked } else { &bytes }).into_owned()
}

/// Something that only a true result of the line holds. The first rule that applies counts.
fn expected(line: &str) -> &'static str {
    let rules = [
        ("doctor", "with whole stacks"),
        ("completions", "annotate"),
        ("--check", "127.0.0.1:7275"),
        ("format-1", "hash"),
        ("off-cpu", "nanosleep"),
        ("-p 1234", "work"),
        ("hotspur top", "work"),
        ("record -a", "work"),
        ("record", "fifty"),
        ("/var/lib/hotspur", "fifty"),
        ("waits.pb.gz", "main"),
        ("memcpy", "memcpy"),
        ("app+0x8d0", "8d0"),
        ("--to bolt", "B "),
        ("count_up", "count_up"),
        ("", "parse_request"),
    ];
    rules.into_iter().find(|(words, _)| line.contains(words)).unwrap().1
}

fn serve(scene: &Scene, line: &str, client: &str) -> String {
    // `&` is the shell's business, and would hide the exit status.
    let (mut server, _folder) = scene.start(line.trim_end_matches('&'));
    let address = server.wait_for_line("http://");
    let address = address.split(['/', ' ']).next().unwrap();
    assert_eq!(
        address,
        if line.contains("8000") {
            "127.0.0.1:8000"
        } else if line.contains("view") {
            "127.0.0.1:7276"
        } else {
            "127.0.0.1:7275"
        }
    );
    let answer = scene.start(&client.replace("ADDRESS", address)).0.finish();
    interrupt(&server);
    server.finish();
    answer
}

fn check(scene: &Scene, line: &str, has_branch_records: bool) {
    if line.starts_with("go tool pprof") {
        return assert!(serve(scene, "hotspur run", line).contains("work"));
    }
    if line.contains("hotspur view") || line.contains("hotspur run") && !line.contains("--check") {
        let get = "busybox wget -qO- 'http://ADDRESS/page/api/functions?range=0-99999999999999&event=EVENT'";
        let (event, function) = if line.contains(".pb.gz") && !line.contains("/var/lib") {
            ("cycles", "count_up")
        } else {
            ("cpu", "fifty")
        };
        return assert!(serve(scene, line, &get.replace("EVENT", event)).contains(function));
    }
    let script = if line.starts_with("source") { format!("{line} && declare -f _hotspur") } else { line.into() };
    let (mut process, folder) = scene.start(&script);
    if line.contains("record -b") && !has_branch_records {
        return assert!(process.wait().code() == Some(1) && process.stderr().contains("cannot sample"));
    }
    if line.starts_with("hotspur top") {
        wait_until("a table", || process.stdout().contains(expected(line)));
        interrupt(&process);
    } else if line.contains(" -d ") {
        process.wait_for_line("INFO");
        // Process 1234 gets samples all the while.
        scene.start("split 0.5").0.finish();
        interrupt(&process);
    }
    process.finish();
    let result = result(scene, line, &process, folder.path());
    assert!(result.contains(expected(line)), "no {:?} in: {result}", expected(line));
}

#[test]
fn every_documented_command_line_does_what_it_did() {
    let scene = Scene::new();
    let findings = scene.start("hotspur doctor").0.finish();
    let has_branch_records = findings.lines().any(|line| line.starts_with("ok") && line.contains("branch records"));
    for line in fixture_lines("commands.txt") {
        // The runner shows this only if the test fails.
        println!("$ {line}");
        check(&scene, &line, has_branch_records);
    }
}
