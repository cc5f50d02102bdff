//! The tarball's files under their real supervisors, on each guest's kernel. systemd is the first process there.

mod container;
mod unit;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::guest::require_guest;
use crate::harness::{DecodedProfile, IS_ARM64, Process, Program, copy_program, wait_until};

/// Where `cargo xtask vm` unpacks the tarball.
const SHIPPED: &str = "/shipped";

/// Four samples of each brief job.
pub const FREQUENCY: u32 = 199;
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7275";

fn shipped_text(file: &str) -> String {
    fs::read_to_string(Path::new(SHIPPED).join(file)).unwrap()
}

/// The one step that the manual asks for on Debian's kernels.
fn allow_perf_events() {
    require_guest();
    fs::write("/proc/sys/kernel/perf_event_paranoid", "2").unwrap();
}

/// An emulated agent takes seconds to read its first binaries. So many stack copies then wait that later samples are
/// given only a second to get their names.
fn wait_until_caught_up(address: &str) {
    wait_until("the agent to catch up", || {
        // A profile is served once its last sample has been named.
        let asked = Instant::now();
        let served = ureq::get(format!("http://{address}/debug/pprof/profile?seconds=1")).call();
        served.is_ok() && asked.elapsed() < Duration::from_secs(2)
    });
}

pub fn stored_in(folder: &Path) -> DecodedProfile {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let profiles = files.filter(|file| file.to_string_lossy().ends_with(".pb.gz"));
    DecodedProfile { stacks: profiles.flat_map(|file| DecodedProfile::read(&file).stacks).collect() }
}

/// Programs that have run for 20 ms each. No two shared a file, so the agent had to find each after its end.
pub struct BriefJobs {
    burnt_seconds: f64,
    _folders: [TempDir; 2],
}

impl BriefJobs {
    /// `address` is that of the agent that is to name them.
    pub fn run(address: &str) -> Self {
        // A sandbox may hide either.
        let folders = ["/tmp", "/home"].map(|parent| TempDir::new_in(parent).unwrap());
        let jobs = folders.iter().flat_map(|folder| (0..20).map(|job| folder.path().join(format!("job-{job}"))));
        let jobs = Vec::from_iter(jobs);
        jobs.iter().for_each(|job| copy_program(Program::new("brief.c").build(), job));
        wait_until_caught_up(address);
        let output =
            Process::spawn(Command::new("sh").args(["-ec", "for job; do $job; done", "sh"]).args(&jobs)).finish();
        let burnt = Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("burnt ")?.parse::<f64>().ok()));
        assert_eq!(burnt.len(), jobs.len());
        Self { burnt_seconds: burnt.iter().sum(), _folders: folders }
    }

    #[track_caller]
    pub fn assert_named_in(&self, profile: &DecodedProfile) {
        let jobs = profile.filter(|stack| stack.label("thread").starts_with("job-"));
        let named = jobs.seconds(|stack| stack.is_whole() && stack.has_calls(&["main", "brief_work"]));
        println!("whole and named: {named:.3} s of {:.3} s", self.burnt_seconds);
        assert!(named >= 0.9 * self.burnt_seconds, "{jobs}");
        let system_call = if IS_ARM64 { "do_el0_svc" } else { "do_syscall_64" };
        assert!(profile.seconds(|stack| stack.has(&[system_call])) > 0.0, "the kernel has no names: {profile}");
    }
}
