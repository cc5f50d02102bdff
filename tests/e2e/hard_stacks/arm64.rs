//! Assembly, the vDSO and a fiber on arm64.

use std::path::PathBuf;

use crate::harness::{DecodedStack, Program};
use crate::whole_stacks::on_both_paths;

fn program() -> Program {
    Program::new("hard_arm64_stacks.c")
}

pub fn programs() -> Vec<PathBuf> {
    vec![program().build()]
}

#[test]
#[ignore = "runs in the guests"]
fn code_without_unwind_information_has_its_true_callers() {
    let stacks: [&[&str]; 9] = [
        &["main", "outer", "frameless"],
        &["main", "outer", "pushing"],
        &["main", "outer", "realigning"],
        &["main", "outer", "tail_calling"],
        &["main", "outer", "misdescribed"],
        &["main", "outer", "with_other_key"],
        &["seconds_on", "clock_gettime", "__kernel_clock_gettime"],
        &["main", "outer", "calling", "called"],
        &["in_fiber"],
    ];
    for profile in on_both_paths(program().command().arg("0.05")) {
        for calls in stacks {
            let innermost = &calls[calls.len().saturating_sub(if calls.contains(&"called") { 2 } else { 1 })..];
            let found = profile.filter(|stack| stack.functions().ends_with(innermost));
            assert!(found.samples() >= 10, "{calls:?} has {} samples in {profile}", found.samples());
            found.assert_share(1.0, |stack: &DecodedStack| stack.is_whole() && stack.has_calls(calls));
        }
        profile.filter(|stack| stack.leaf() == "called").assert_share(1.0, DecodedStack::is_whole);
    }
}
