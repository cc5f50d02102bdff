//! Who may use the listener, and how much.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::harness::{Agent, Process, hotspur};

const CLOSED: [&str; 6] =
    ["/", "/metrics", "/debug/pprof/profile?seconds=1", "/none", "/healthz/../metrics", "/readyz/"];

/// The whole response, to a request that no client library has tidied.
fn ask(agent: &Agent, route: &str, authorization: &str) -> String {
    let mut stream = TcpStream::connect(&agent.url["http://".len()..]).unwrap();
    let request = format!("GET {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {authorization}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = Vec::new();
    // A refusal may leave some of the request unread, and then ends in a reset.
    _ = stream.read_to_end(&mut response);
    String::from_utf8_lossy(&response).into_owned()
}

fn status(agent: &Agent, route: &str, authorization: &str) -> u16 {
    ask(agent, route, authorization)[9..12].parse().unwrap()
}

#[test]
fn a_token_closes_all_but_the_health_checks_and_may_be_replaced() {
    let (folder, target) = (TempDir::new().unwrap(), Process::spawn(&mut Command::new("cat")));
    let file = folder.path().join("token");
    fs::write(&file, "\u{feff}hush:one\r\n").unwrap();
    let agent = Agent::on(&[&target], &format!("token_file: {file:?}"));
    // The Basic ones are `hush:one` and `me:hush:one`, so only the second has the token as its password.
    for wrong in ["", "Bearer", "Bearer hush", "Bearer hush:one1", "hush:one", "Basic !", "Basic aHVzaDpvbmU="] {
        assert_eq!(CLOSED.map(|route| status(&agent, route, wrong)), [401; 6], "{wrong}");
    }
    for right in ["Bearer hush:one", "bearer  hush:one", "Basic bWU6aHVzaDpvbmU="] {
        assert_eq!(status(&agent, "/metrics", right), 200, "{right}");
    }
    assert_eq!(CLOSED.map(|route| status(&agent, route, "Bearer hush:one")), [200, 200, 200, 404, 404, 404]);
    assert!(ask(&agent, "/", "").contains("www-authenticate: Basic"));

    fs::write(&file, "hush-two").unwrap();
    assert_eq!(["Bearer hush:one", "Bearer hush-two"].map(|token| status(&agent, "/metrics", token)), [401, 200]);

    fs::write(&file, "\n").unwrap();
    assert_eq!(["Bearer ", "Bearer hush-two"].map(|token| status(&agent, "/metrics", token)), [503, 503]);
    assert_eq!(["/healthz", "/readyz"].map(|route| agent.get(route).0), [200, 200]);
    let log = agent.process.stderr();
    assert!(log.matches("token is empty").count() == 1 && !log.contains("hush"), "{log}");
}

#[test]
fn an_unusable_token_stops_the_start() {
    let (folder, target) = (TempDir::new().unwrap(), Process::spawn(&mut Command::new("cat")));
    let configuration = format!("{{listen: 127.0.0.1:0, token_file: token, targets: {{pids: [{}]}}}}", target.pid());
    fs::write(folder.path().join("hotspur.yaml"), configuration).unwrap();
    for (contents, problem) in [(None, "cannot read token"), (Some(" \n"), "is empty"), (Some("a\nb"), "one line")] {
        contents.inspect(|contents| fs::write(folder.path().join("token"), contents).unwrap());
        let mut agent = Process::spawn(hotspur().current_dir(&folder).args(["run", "--config", "hotspur.yaml"]));
        assert_eq!(agent.wait().code(), Some(1));
        assert!(agent.stderr().contains("token_file: ") && agent.stderr().contains(problem));
    }
}

#[test]
fn only_an_open_listener_without_a_token_is_warned_of() {
    let (folder, target) = (TempDir::new().unwrap(), Process::spawn(&mut Command::new("cat")));
    fs::write(folder.path().join("token"), "hush").unwrap();
    for (keys, warns) in
        [("listen: ':0'", true), ("listen: ':0'\ntoken_file: token", false), ("listen: 127.0.0.1:0", false)]
    {
        let configuration = format!("{keys}\ntargets: {{pids: [{}]}}\nstorage: {{directory: kept}}", target.pid());
        fs::write(folder.path().join("hotspur.yaml"), configuration).unwrap();
        // In a network of its own, so that nothing is really opened.
        let script = format!("ip link set lo up && exec {} run --config hotspur.yaml", crate::harness::HOTSPUR);
        let mut agent =
            Process::spawn(Command::new("unshare").current_dir(&folder).args(["--net", "sh", "-c", &script]));
        agent.wait_for_line("listening on");
        assert_eq!(agent.stderr().contains("set `token_file`"), warns, "{keys}");
    }
}

#[test]
fn an_oversized_request_is_refused() {
    let target = Process::spawn(&mut Command::new("cat"));
    let agent = Agent::on(&[&target], "");
    assert_eq!([30 << 10, 66 << 10].map(|size| status(&agent, "/healthz", &"x".repeat(size))), [200, 431]);
}

#[test]
fn idle_and_half_sent_requests_keep_no_probe_waiting_and_take_bounded_descriptors() {
    let target = Process::spawn(&mut Command::new("cat"));
    let agent = Agent::on(&[&target], "");
    let send = |text: &str| {
        let mut stream = TcpStream::connect(&agent.url["http://".len()..]).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let descriptors = || procfs::process::Process::new(agent.process.pid() as i32).unwrap().fd_count().unwrap();
    let before = descriptors();
    let mut profile = send("GET /debug/pprof/profile?seconds=2 HTTP/1.1\r\n\r\n");
    let status_of = |stream: &mut TcpStream| {
        // Idle connections end by themselves only after twice as long.
        stream.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        String::from_utf8_lossy(&status[9..]).into_owned()
    };
    for (count, text) in [(70, ""), (300, ""), (300, "GET /metrics HTTP/1.1\r\nHost: ")] {
        let _clients = Vec::from_iter((0..count).map(|_| send(text)));
        for route in ["/healthz", "/metrics"] {
            assert_eq!(status_of(&mut send(&format!("GET {route} HTTP/1.1\r\n\r\n"))), "200", "{route} {count}");
        }
        assert!(descriptors() < before + 80, "{} descriptors, from {before}", descriptors());
    }
    assert_eq!(status_of(&mut profile), "200", "a client that waits for the agent keeps its place");
}
