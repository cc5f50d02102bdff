//! Node.js, on the workloads in `tests/programs/compiled/node`.

mod calls;
mod churn;
pub mod portable;
mod real_programs;
mod replays;
mod split;
mod stripped;
mod workers;

use std::path::PathBuf;
use std::process::Command;

use super::ProvidedJit;
use crate::harness::{DecodedFrame, DecodedProfile, DecodedStack, Process, Program, Record};

const MAGLEV: &str = "--max-opt=2";

/// The flags that keep a program in the interpreter, in baseline code, and in Maglev's, which is on from Node.js 24.
fn lower_tiers(node: &ProvidedJit) -> &'static [&'static str] {
    &["--max-opt=0", "--max-opt=1", MAGLEV][..if node.major < 24 { 2 } else { 3 }]
}

fn script(name: &str) -> PathBuf {
    Program::source(&format!("compiled/node/{name}"))
}

fn addon() -> PathBuf {
    Program::new("compiled/node/addon.c").named("addon.node").flags(&["-shared", "-fPIC"]).build()
}

fn workload(node: &ProvidedJit, flags: &[&str], name: &str) -> Command {
    let mut command = node.command("node");
    command.env("ADDON", addon()).args(flags).arg(script(name));
    command
}

#[track_caller]
fn start(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.wait_for_line("ready");
    process
}

/// Until the kernel has its tables, stacks are unwound from copies. The event loop's frame outgrows the usual one, and
/// that start would be a large part of a short recording.
fn recording(hertz: &str) -> Record {
    Record::new().options(&["--stack-copy", "48KiB", "-F", hertz])
}

/// At least so many samples of the threads that run JavaScript, from when a workload has warmed up.
#[track_caller]
fn record_warm(command: &mut Command, samples: u64) -> DecodedProfile {
    let (process, mut profile) = (start(command), DecodedProfile::default());
    // A busy machine gives a workload less time in each.
    for _ in 0..20 {
        let recorded = recording("499").pid(process.pid(), &format!("{}ms", samples * 5 / 2)).profile;
        profile.stacks.extend(recorded.filter(|stack| !is_helper(stack)).stacks);
        if profile.samples() >= samples {
            return profile;
        }
    }
    panic!("the workload hardly ran:\n{profile}");
}

/// V8's helper threads compile and collect. A stack that is cut never counts as theirs.
fn is_helper(stack: &DecodedStack) -> bool {
    stack.frames.iter().take(6).any(|frame| frame.function.contains("PlatformWorkerThread"))
}

fn is_javascript(frame: &DecodedFrame) -> bool {
    frame.binary == "[node]"
}
