//! What the tests share: programs to profile, ways to run hotspur, and questions to ask of a profile.

mod agent;
mod bpf;
mod isolation;
mod kubernetes;
mod metrics;
pub mod perf_data;
mod pprof;
mod process;
mod profile;
mod program;
mod record;
pub mod stored;
mod terminal;
mod turns;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use bpf::Bpf;
pub use isolation::{Cgroup, PidNamespace};
pub use kubernetes::Kubernetes;
pub use metrics::Scrape;
pub use process::{Process, copy_program, run};
pub use profile::{DecodedFrame, DecodedProfile, DecodedStack};
pub use program::Program;
pub use record::{Record, Recording};
pub use terminal::Terminal;
pub use turns::{give_way, take_turn};

pub const HOTSPUR: &str = env!("CARGO_BIN_EXE_hotspur");

/// Only a test that is failing waits this long, so it can be generous to a busy or emulated machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn hotspur() -> Command {
    Command::new(HOTSPUR)
}

/// What xtask put in `target/tmp`.
pub fn provided(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("{path:?} is missing; run `cargo xtask interpreters --install-only`"))
}

/// The kernel series, such as `6.1`, when running under `cargo xtask vm`.
pub fn guest_kernel() -> Option<String> {
    std::env::var("HOTSPUR_GUEST").ok()
}

/// Whether this is the build for arm64 guests. They have Debian 13's sqlite3, python3, java, node, ruby and php in
/// `/usr/bin`.
pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// Whether the CPU signs return addresses in code that asks for it.
pub fn has_pointer_authentication() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").unwrap().split_whitespace().any(|feature| feature == "paca")
}

/// Whether `unwind: auto` should take the kernel's path. Of the kernels that tests run on, only 5.10 lacks it.
pub fn kernel_can_unwind() -> bool {
    guest_kernel().as_deref() != Some("5.10")
}

/// `librustc_driver` and `libLLVM`, which are among the largest binaries that any machine has.
pub fn rustc_libraries() -> [PathBuf; 2] {
    let folder = PathBuf::from(run(Command::new("rustc").args(["--print", "sysroot"])).trim()).join("lib");
    ["librustc_driver-", "libLLVM.so"].map(|prefix| {
        let mut files = folder.read_dir().unwrap().map(Result::unwrap);
        files.find(|file| file.file_name().to_string_lossy().starts_with(prefix)).expect("rustup's rustc").path()
    })
}

/// Has `shell` start one rustc after another, once it is sent a line.
pub fn endless_builds(mut shell: Command, output: &Path) -> Process {
    let script = r#"read go; while rustc -O -g --edition=2024 --emit=obj --out-dir "$0" "$1"; do :; done"#;
    Process::spawn(shell.args(["-c", script]).arg(output).arg(Program::source("collections.rs")))
}

/// Polls until `probe` gives a value. `what` completes "waiting for ...".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Says that the calling test checks nothing here. The runner captures `eprintln!`, but not this.
pub fn skip(reason: &str) {
    let notice = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap_or("test"));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}

/// Asserts that `actual` is within `tolerance` of `expected`.
#[track_caller]
pub fn assert_near(what: &str, actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{what} is {actual:.4}, not {expected:.4} ± {tolerance:.4}");
}
