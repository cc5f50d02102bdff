//! Real programs, against V8's own profiler, which watches the same run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{ProvidedJit, is_helper, recording, script};
use crate::harness::{DecodedStack, take_turn};

/// A name, a file and a first line.
type ScriptFunctionKey = (String, String, u64);

/// The share of each named function with all that it called, among the samples that were in JavaScript.
fn totals_by_v8(file: &Path) -> BTreeMap<ScriptFunctionKey, f64> {
    let profile: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let nodes = BTreeMap::from_iter(profile["nodes"].as_array().unwrap().iter().map(|it| (it["id"].as_u64(), it)));
    let (mut totals, mut all, mut pending) = (BTreeMap::new(), 0.0, vec![(Some(1), BTreeSet::new())]);
    while let Some((id, mut callers)) = pending.pop() {
        let (node, frame) = (nodes[&id], &nodes[&id]["callFrame"]);
        let (name, url) = (frame["functionName"].as_str().unwrap(), frame["url"].as_str().unwrap());
        if !url.is_empty() {
            let line = (frame["lineNumber"].as_i64().unwrap() + 1) as u64;
            callers.insert((name.to_owned(), url.trim_start_matches("file://").to_owned(), line));
        }
        let hits = node["hitCount"].as_f64().filter(|_| !callers.is_empty()).unwrap_or(0.0);
        all += hits;
        callers.iter().for_each(|key| *totals.entry(key.clone()).or_insert(0.0) += hits);
        pending.extend(node["children"].as_array().into_iter().flatten().map(|id| (id.as_u64(), callers.clone())));
    }
    totals.into_iter().filter(|(key, _)| !key.0.is_empty()).map(|(key, hits)| (key, hits / all)).collect()
}

#[track_caller]
fn assert_agreement(node: &ProvidedJit, add_program: impl FnOnce(&mut Command) -> &mut Command) {
    // V8 samples by the wall clock, which is the CPU's only while the program has one to itself.
    take_turn();
    let (folder, mut command) = (TempDir::new().unwrap(), node.command("node"));
    add_program(command.args(["--cpu-prof", "--cpu-prof-name=v8.json", "--cpu-prof-dir"]).arg(folder.path()));
    // About V8's own rate. At a far lower one, chance alone moves a share by points.
    let recorded = recording("997").command(&command).profile;
    // The server's client is the later process.
    let first = recorded.pids().first().copied();
    let profile = recorded.filter(|stack| Some(stack.pid()) == first && !is_helper(stack));
    profile.assert_share(0.95, DecodedStack::is_whole);

    // V8 gives a collection no callers. Nor does it see the start-up, or its own profiler's start and end.
    let unseen = ["v8::internal::Heap::CollectGarbage", "node::profiler::"];
    let in_scripts = profile.filter(|stack| {
        stack.frames.iter().any(|frame| frame.binary == "[node]")
            && !stack.frames.iter().any(|frame| unseen.iter().any(|name| frame.function.starts_with(name)))
    });
    let mut totals = Vec::from_iter(totals_by_v8(&folder.path().join("v8.json")));
    totals.sort_by(|(_, left), (_, right)| right.total_cmp(left));
    assert!(totals.len() > 10, "{totals:?}");
    for ((name, file, line), theirs) in &totals[..10] {
        let ours = in_scripts.share(|stack| {
            stack.frames.iter().any(|it| (&it.function, &it.file, &it.start_line) == (name, file, line))
        });
        eprintln!("{name}: {ours:.3}, and {theirs:.3} by V8");
        assert!((ours - theirs).abs() <= 0.05, "{name} in {file}:{line} differs:\n{in_scripts}");
    }
}

#[test]
fn the_typescript_compiler() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/browser");
    let compiler = project.join("node_modules/typescript");
    assert_agreement(&ProvidedJit::newest("node"), |node| {
        node.args([script("compile.js"), compiler, project.join("live.js")])
    });
}

#[test]
fn an_http_server() {
    assert_agreement(&ProvidedJit::newest("node"), |node| node.arg(script("server.js")));
}
