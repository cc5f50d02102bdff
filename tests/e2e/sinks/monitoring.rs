//! The alert rules and the dashboard in `deploy/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::server::{OK, Server};
use super::wait_for_metric;
use crate::harness::{Agent, Process, Program, run};
use crate::prometheus::check_with_promtool;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

#[test]
fn the_alerts_fire_when_they_should() {
    run(Command::new("promtool").args(["test", "rules"]).arg(in_checkout("tests/fixtures/alerts-test.yaml")));
}

#[test]
fn every_query_is_valid_and_names_only_metrics_that_the_agent_has() {
    let dashboard = fs::read_to_string(in_checkout("deploy/grafana-dashboard.json")).unwrap();
    let panels = serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].as_array().unwrap().clone();
    let queries = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |query: &Value| json!({"record": "panel", "expr": query["expr"].as_str().unwrap().replace("$__rate_interval", "1m")});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "all", "rules": Vec::from_iter(queries.map(rule))}]}).to_string())
        .unwrap();
    run(Command::new("promtool").args(["check", "rules", "--lint=none"]).arg(file.path()));

    let (server, workload) = (Server::start(|_| OK), Process::spawn(&mut Program::new("split.c").command()));
    let agent = Agent::on(&[&workload], &format!("interval: 200ms\nsinks: {}", server.sinks("")));
    wait_for_metric(&agent, "profiles_sent_total", &[], 3);
    let metrics = agent.metrics();
    check_with_promtool(&metrics);
    let text = dashboard + &fs::read_to_string(in_checkout("deploy/prometheus-alerts.yaml")).unwrap();
    for name in text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("hotspur_")) {
        assert!(metrics.sum_if_any(name, &[]).is_some(), "{name}");
    }
}
