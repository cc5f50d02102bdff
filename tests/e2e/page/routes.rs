//! What the page's routes give, and what they keep back.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{shell, write_wide_profile};
use crate::harness::{Agent, Process, Program, copy_program, run, wait_for};

const EVERYTHING: &str = "range=0-99999999999999&event=cpu";

#[track_caller]
fn ask(agent: &Agent, route: &str, parameters: &str) -> Value {
    let (status, body) = agent.get(&format!("/page/api/{route}?{EVERYTHING}&{parameters}"));
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    serde_json::from_slice(&body).unwrap()
}

fn with_headers(agent: &Agent, route: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(&agent.url["http://".len()..]).unwrap();
    write!(stream, "GET {route} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn other_sites_get_no_profiles_and_scrapes_by_name_still_work() {
    let target = shell();
    let agent = Agent::on(&[&target], "page: {allowed_hosts: [proxy.example]}");
    for (route, headers, expected) in [
        ("/page/api/status", "Host: localhost:9000", "200"),
        ("/page/api/status", "Host: proxy.example", "200"),
        ("/page/api/status", "Host: other.example:7275", "403"),
        ("/page/api/download?range=1-2", "Host: other.example:7275", "403"),
        ("/page/api/status", "Host: localhost\r\nSec-Fetch-Site: cross-site", "403"),
        ("/metrics", "Host: other.example:7275", "200"),
        ("/page/../Cargo.toml", "Host: localhost", "404"),
        ("/page/api/download?range=1-2", "Host: localhost", "404"),
        ("/page/api/flame?range=2-1", "Host: localhost", "400"),
        ("/page/api/flame?range=1-2&value=other", "Host: localhost", "400"),
        ("/page/api/functions?range=1-2&sort=other", "Host: localhost", "400"),
        ("/page/api/timeline?range=0-18446744073709551615", "Host: localhost", "200"),
        ("/page/api/code?range=1-2&function=root&binary=/etc/passwd&build=/etc/passwd", "Host: localhost", "200"),
    ] {
        assert_eq!(&with_headers(&agent, route, headers)[9..12], expected, "{route} with {headers}");
    }
    assert!(with_headers(&agent, "/", "Host: localhost").contains("content-security-policy: default-src 'none';"));
}

#[test]
fn instructions_come_from_the_container_and_never_from_another_build() {
    let (folder, shares) = (TempDir::new().unwrap(), Program::new("shares.c").build());
    let path = folder.path().join("shares");
    copy_program(Program::new("shares.c").flags(&["-O1"]).build(), &path);
    let script =
        format!("mount -t tmpfs none {:?} && cp {shares:?} {path:?} && read go && exec {path:?} 100 0", folder.path());
    let mut contained = Process::spawn(Command::new("unshare").args(["--mount", "sh", "-c", &script]));
    let agent = Agent::on(&[&contained], "interval: 200ms");
    contained.send_line("go");

    let code = || ask(&agent, "code", "function=first&binary=shares");
    let listed = |code: &Value| {
        code["annotation"]["instructions"].as_array().unwrap().iter().filter(|row| row["text"].is_string()).count()
    };
    let running = wait_for("samples of the function", || Some(code()).filter(|code| !code["annotation"].is_null()));
    assert!(listed(&running) > 10 && running["note"].is_null(), "{running}");
    assert!(running["lines"][0]["line"] == 4 && !running.to_string().contains("BURN"), "no source without a folder");

    drop(contained);
    let gone = code();
    assert!(listed(&gone) == 0 && gone["note"].as_str().unwrap().contains("another build"), "{gone}");
}

#[test]
fn what_does_not_fit_or_cannot_be_read_is_counted_and_totals_stay() {
    let (folder, target) = (TempDir::new().unwrap(), shell());
    let stored = |second: u32| folder.path().join(format!("20200101T0000{second:02}.000Z-000-app.pb.gz"));
    (0..6).for_each(|second| write_wide_profile(&stored(second), 8000, second));
    let report = run(crate::harness::hotspur().args(["report", "--json", "-n1"]).args((0..6).map(stored)));
    let report = &serde_json::from_str::<Value>(&report).unwrap()["events"][0];
    fs::write(stored(6), "damaged").unwrap();
    fs::write(stored(7), vec![0; 40 << 20]).unwrap();
    let agent = Agent::on(&[&target], &format!("storage: {{directory: {:?}}}", folder.path()));

    let Value::Object(summary) = ask(&agent, "flame", "")["summary"].take() else { panic!("no summary") };
    assert_eq!(["profiles", "damaged", "too_large"].map(|key| &summary[key]), [6, 1, 1]);
    assert!(summary["total"] == report["period"] && summary["folded"].as_i64() > Some(0), "{summary:?}");
    let hottest = &ask(&agent, "functions", "")["functions"]["rows"][0];
    assert_eq!(hottest["function"], report["rows"][0]["function"]);

    let timeline = wait_for("the whole timeline", || Some(ask(&agent, "timeline", "")).filter(|it| it["unread"] == 0));
    let charted = timeline["columns"][0]["values"][0].as_f64().unwrap();
    crate::harness::assert_near("the timeline's share", charted / report["period"].as_f64().unwrap(), 1.0, 1e-6);
}
