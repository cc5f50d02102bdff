//! Node.js on every kernel. All runtimes with a JIT compiler share one kernel program, which each verifier must take.

use std::path::{Path, PathBuf};

use super::split::is_named;
use super::{ProvidedJit, addon, is_helper, start, workload};
use crate::harness::{Agent, IS_ARM64, kernel_can_unwind, take_turn, wait_until};

fn oldest_node() -> ProvidedJit {
    if IS_ARM64 {
        return ProvidedJit::of_arm64_guest("node");
    }
    // A guest has it under this path, which here is a link.
    ProvidedJit { name: "node-20".into(), major: 20, folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join("node-20") }
}

pub fn minimal_node() -> Vec<PathBuf> {
    if IS_ARM64 { vec![addon()] } else { vec![oldest_node().folder.join("bin/node"), addon()] }
}

#[test]
fn node_has_its_names() {
    take_turn();
    let process = start(&mut workload(&oldest_node(), &[], "split.js"));
    let (pid, events) = (process.pid(), "events: [{name: cpu, frequency: 99}]");
    let mut agent = Agent::start(&format!("targets: {{pids: [{pid}]}}\n{events}"));
    wait_until("whole stacks", || agent.metrics().sum("hotspur_samples_total", &[("stack", "whole")]) > 200.0);
    if kernel_can_unwind() {
        // An emulated verifier takes many seconds over the program, and stacks are copied until then.
        wait_until("the kernel to unwind", || agent.share_unwound_in_kernel(200.0) >= 0.9);
    }
    let profile = agent.profile(4).filter(|stack| !is_helper(stack));
    profile.assert_share(0.97, is_named);
    agent.stop();
    assert!(!agent.process.stderr().contains("cannot walk"), "{}", agent.process.stderr());
}
