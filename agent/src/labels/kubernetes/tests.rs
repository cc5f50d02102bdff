//! Answers that a real API server cannot be made to give on cue.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::*;
use crate::export::Metrics;

fn pod(uid: &str, version: &str) -> Value {
    json!({"metadata": {"uid": uid, "resourceVersion": version}})
}

fn list(uid: &str, version: &str) -> String {
    json!({"metadata": {"resourceVersion": version}, "items": [pod(uid, "1")]}).to_string()
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

#[test]
fn a_watch_resumes_after_a_break_and_lists_again_when_it_cannot() {
    // What each request must ask for, the answer, and whether the connection breaks after it.
    let script = [
        ("resourceVersion=0 ", list("a", "10"), false),
        ("resourceVersion=10&", event("ADDED", pod("b", "11")), true),
        ("resourceVersion=11&", event("BOOKMARK", pod("", "20")), false),
        ("resourceVersion=20&", event("ERROR", json!({"kind": "Status", "metadata": {}, "code": 410})), false),
        ("resourceVersion=0 ", "<html>".into(), false),
        ("resourceVersion=0 ", list("c", "30"), false),
        ("resourceVersion=30&", event("ADDED", pod(&"x".repeat(5 << 20), "31")), false),
        ("resourceVersion=0 ", list("d", "40"), false),
        ("resourceVersion=40&", String::new(), false),
    ];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!("{{node: node-1, url: 'http://{}'}}", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        for (wanted, body, breaks) in script {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
            assert!(head.contains(wanted) && head.contains("spec.nodeName%3Dnode-1"), "{head} lacks {wanted}");
            assert!(!head.contains("authorization"), "{head}");
            let length = body.len() + usize::from(breaks);
            _ = stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}").as_bytes());
        }
    });

    let (config, metrics) = (yaml_serde::from_str(&config).unwrap(), Metrics::example().add_kubernetes().unwrap());
    let mut watcher = Watcher { config, metrics, pods: watch::Sender::default(), version: None, problem: None };
    let states = [(); 6].map(|()| {
        watcher.step();
        let WatchMetrics { up, pods, lists, errors } = &watcher.metrics;
        (up.get(), pods.get(), lists.get(), errors.get())
    });
    server.join().unwrap();
    assert_eq!(states, [(0, 2, 1, 1), (1, 2, 1, 1), (1, 2, 1, 1), (0, 2, 1, 2), (0, 1, 2, 3), (1, 1, 3, 3)]);
}
