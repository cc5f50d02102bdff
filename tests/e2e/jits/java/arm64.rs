//! Debian's JVM in the arm64 guest.

use std::path::PathBuf;

use super::split::assert_split;
use super::workload::{JavaWorkload, classes};
use crate::harness::{Agent, wait_until};
use crate::jits::ProvidedJit;
use crate::replays::{compare_and_save, record_running};

const PRICING: &str = "call_helper;call_stub;Shop.main:57;Shop.run:44;Shop.serve:31;Shop.price";

fn jdk() -> ProvidedJit {
    ProvidedJit::of_arm64_guest("java")
}

pub fn programs() -> Vec<PathBuf> {
    ["Shop.class", "Common.class"].map(|class| classes(&jdk()).join(class)).into()
}

#[test]
#[ignore = "runs in the guests"]
fn the_shop_has_its_names_lines_and_split_and_replays() {
    let shop = JavaWorkload::new(&jdk(), "Shop");
    let process = shop.start(&[]);
    let events = "events: [{name: cpu, frequency: 99}]";
    let mut agent = Agent::start(&format!("targets: {{pids: [{}]}}\n{events}", process.pid()));
    // An emulated verifier takes many seconds over the program, and stacks are copied until then.
    wait_until("the kernel to unwind", || agent.share_unwound_in_kernel(100.0) >= 0.9);
    assert_split(&shop, &agent.profile(5));
    agent.stop();

    let (tape, stacks) = record_running(&process);
    compare_and_save("java-arm64", &tape, &stacks, &[PRICING]);
}
