//! What a command and its BPF programs cost.

use std::fs;
use std::process::Command;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::clocks;
use crate::harness::Process;

/// In seconds and MiB.
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub peak_memory: f64,
}

/// A command whose standard output is thrown away.
pub struct Measured {
    pub process: Process,
    started: Instant,
    peak: NamedTempFile,
}

impl Measured {
    pub fn start(command: &Command) -> Self {
        let peak = NamedTempFile::new().unwrap();
        // A direct child would start with this process's peak memory as its own.
        let mut launcher = Command::new("sh");
        launcher.args(["-c", r#"exec /usr/bin/time -q -f %M -o "$0" "$@" > /dev/null"#]).arg(peak.path());
        let started = Instant::now();
        Self { process: Process::spawn(launcher.arg(command.get_program()).args(command.get_args())), started, peak }
    }

    /// As Ctrl-C would.
    pub fn interrupt(self) -> Cost {
        kill_process(Pid::from_raw(self.process.innermost_pid() as i32).unwrap(), Signal::INT).unwrap();
        self.finish(&[0, 128 + libc::SIGINT])
    }

    fn finish(mut self, statuses: &[i32]) -> Cost {
        let before = clocks::ended_children();
        let status = self.process.wait_without_limit();
        let (cpu, wall) = (clocks::ended_children() - before, self.started.elapsed().as_secs_f64());
        assert!(status.code().is_some_and(|code| statuses.contains(&code)), "{status}");
        let kibibytes: f64 = fs::read_to_string(self.peak.path()).unwrap().trim().parse().unwrap();
        Cost { cpu, wall, peak_memory: kibibytes / 1024.0 }
    }
}

pub fn of(command: &Command) -> Cost {
    Measured::start(command).finish(&[0])
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
