//! The web page, of an agent and of `hotspur view`. What happens in the browser is in `tests/browser`.

mod files;
mod live;
mod routes;

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Process, Program};

/// A function's name, and a service's.
const MARKUP: &str = r#"<img src=x onerror="alert('&amp;')">"#;
const MARKUP_SERVICE: &str = "<marquee>";

fn node(script: &str) -> Command {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/browser");
    assert!(folder.join("node_modules").exists(), "the browser tests lack their packages; run `cargo xtask test`");
    let mut node = Command::new("node");
    node.arg(folder.join(script));
    node
}

fn write_wide_profile(file: &Path, stacks: u32, seed: u32) {
    let output = node("wide-profile.js").args([stacks, seed].map(|it| it.to_string())).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::write(file, output.stdout).unwrap();
}

fn markup_program() -> Program {
    Program::new("jit.c").named(MARKUP_SERVICE)
}

/// A shell that runs the lines that it is sent, for an agent to follow.
fn shell() -> Process {
    Process::spawn(&mut Command::new("sh"))
}
