//! Turns "operation not permitted" into what is missing.

use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use super::{CaptureError, unwind_choice};
use crate::machine::proc_files::Status;

/// Whether this process has any of these capabilities in effect.
pub fn has(capability: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(capability))
}

pub(super) fn check() -> Result<(), CaptureError> {
    let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    let missing: Vec<_> =
        needed.into_iter().filter(|(capability, _)| !has(*capability)).map(|(_, name)| name).collect();
    if missing.is_empty() || has(CapabilitySet::SYS_ADMIN) {
        return Ok(());
    }
    Err(CaptureError::Denied(format!(
        "sampling needs {}, which this process lacks; run hotspur as root (sudo), or grant CAP_BPF and CAP_PERFMON \
         (in a container: --cap-add BPF --cap-add PERFMON)",
        missing.join(" and ")
    )))
}

pub(super) fn perf_event_denied() -> CaptureError {
    match kernel_setting("perf_event_paranoid") {
        Some(level @ 3..) if !has(CapabilitySet::SYS_ADMIN) => CaptureError::Denied(format!(
            "kernel.perf_event_paranoid is {level}, at which this kernel gives perf events only to CAP_SYS_ADMIN; \
             run `sysctl kernel.perf_event_paranoid=2` on the host, or grant CAP_SYS_ADMIN"
        )),
        _ => denied("perf_event_open"),
    }
}

pub(super) fn bpf_denied() -> CaptureError {
    match getrlimit(Resource::Memlock).current.filter(|_| unwind_choice::locks_maps()) {
        Some(bytes) => CaptureError::Denied(format!(
            "the bpf system call was refused: before Linux 5.11, BPF maps count against the locked-memory limit, which \
             is {} KiB; lift it (`ulimit -l unlimited`; in a container: --ulimit memlock=-1), or grant CAP_SYS_RESOURCE",
            bytes >> 10
        )),
        None => denied("bpf"),
    }
}

/// For a call that failed although the capabilities are there.
fn denied(call: &str) -> CaptureError {
    let uid_map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let cause = if !uid_map.is_empty() && !uid_map.contains(&u32::MAX.to_string()) {
        "capabilities inside a user namespace do not count; run hotspur outside it (not in a rootless container)"
    } else if Status::read_own().and_then(|status| status.number("Seccomp")).is_some_and(|mode| mode != 0) {
        "a seccomp filter is active; use a seccomp profile that allows bpf and perf_event_open"
    } else {
        "check for kernel lockdown and for an SELinux or AppArmor policy that forbids it"
    };
    CaptureError::Denied(format!("the {call} system call was refused: {cause}"))
}

/// A number under `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<i64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// A capability's name, and those that do its job.
type Capability = (&'static str, CapabilitySet);

const PTRACE: Capability = ("CAP_SYS_PTRACE", CapabilitySet::SYS_PTRACE);
const READ_ANY: Capability = ("CAP_DAC_READ_SEARCH", CapabilitySet::DAC_READ_SEARCH.union(CapabilitySet::DAC_OVERRIDE));
const MAP_FILES: Capability =
    ("CAP_CHECKPOINT_RESTORE", CapabilitySet::CHECKPOINT_RESTORE.union(CapabilitySet::SYS_ADMIN));

/// A feature whose lack loses some names, and nothing else.
pub struct Optional {
    pub topic: &'static str,
    pub gives: &'static str,
    needs: &'static [Capability],
}

pub const OPTIONAL: [Optional; 3] = [
    Optional { topic: "other users", gives: "other users' processes", needs: &[PTRACE] },
    Optional { topic: "private files", gives: "binaries in other users' private folders", needs: &[PTRACE, READ_ANY] },
    // /proc/PID/map_files is itself a private folder.
    Optional {
        topic: "deleted files",
        gives: "libraries that were deleted or replaced while in use",
        needs: &[PTRACE, READ_ANY, MAP_FILES],
    },
];

impl Optional {
    fn missing(&self) -> Vec<&'static str> {
        self.needs.iter().filter(|(_, any_of)| !has(*any_of)).map(|(name, _)| *name).collect()
    }

    pub fn is_held(&self) -> bool {
        self.missing().is_empty()
    }

    pub fn advice(&self) -> String {
        format!("{} may get no names or whole stacks; grant {}", self.gives, self.missing().join(" and "))
    }
}
