//! Files that are small on disk and large once read. Each command runs in a limited address space.

mod convert;
mod crafted;
mod expansion;

use std::path::Path;
use std::process::Command;

use crate::harness::HOTSPUR;

/// `hotspur COMMAND FILE`, which aborts if it asks for more memory than this.
fn within(mebibytes: u32, command: &str, file: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit -v {} && exec "$0" "$@""#, mebibytes << 10), HOTSPUR, command]).arg(file);
    shell
}
