//! Decides whether stacks are unwound in the kernel.

use hotspur_abi::arch::Processor;

use super::CaptureError;
use super::programs::ProgramSettings;
use crate::UnwindMode;

const DETAILS: &str = "-v shows the details";

/// Where stacks are unwound.
pub enum UnwindChoice {
    Kernel,
    UserSpace { why: String },
}

impl std::fmt::Display for UnwindChoice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Kernel => write!(formatter, "unwinding in the kernel"),
            Self::UserSpace { why } => write!(formatter, "unwinding in user space: {why}"),
        }
    }
}

/// Loads the programs for the mode asked for, and says what was chosen. `load` is told whether to walk.
pub fn load<T>(
    settings: &ProgramSettings,
    load: impl Fn(&ProgramSettings, bool) -> Result<T, CaptureError>,
) -> Result<(T, UnwindChoice), CaptureError> {
    let in_user_space = |why: &str| Ok((load(settings, false)?, UnwindChoice::UserSpace { why: why.into() }));
    if settings.unwind.mode == UnwindMode::User {
        return in_user_space("as configured");
    }
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let too_old = format!("Linux {release} refuses the unwinder, which needs 5.17 or later");
    let obstacle = if !can_read_user_memory() {
        format!("on Linux {release}, reading a stack from an interrupt can lock up the machine")
    } else if locks_maps() {
        // Do not even try: a failed attempt's maps would count against the locked-memory limit for a while.
        too_old
    } else {
        match load(settings, true) {
            Ok(programs) => return Ok((programs, UnwindChoice::Kernel)),
            Err(CaptureError::Refused(_)) if is_before((5, 17, 0)) => too_old,
            Err(CaptureError::Refused(why)) => format!("Linux {release} refuses the unwinder: {why} ({DETAILS})"),
            Err(error) => return Err(error),
        }
    };
    match settings.unwind.mode {
        UnwindMode::Kernel => Err(CaptureError::KernelUnwind(obstacle)),
        _ => in_user_space(&obstacle),
    }
}

/// Whether a BPF program can safely read user memory from an interrupt on this kernel.
fn can_read_user_memory() -> bool {
    let system = rustix::system::uname();
    !may_lock_up(&system.release().to_string_lossy(), &system.version().to_string_lossy())
}

/// Why this kernel cannot walk the stacks of languages' runtimes, if it cannot.
pub fn obstacle_to_runtimes() -> Option<&'static str> {
    if !can_read_user_memory() {
        Some("on this kernel, walking their stacks can lock up the machine")
    } else if Processor::NATIVE == Processor::Aarch64 && is_before((6, 0, 0)) {
        // It allows no tail call in a program that has functions.
        Some("on arm64, this kernel refuses the programs that walk their stacks")
    } else {
        None
    }
}

/// Whether BPF maps count against the locked-memory limit.
pub fn locks_maps() -> bool {
    is_before((5, 11, 0))
}

/// Blames the kernel's age only if it is too old.
pub fn remedy_for_refusal() -> &'static str {
    if is_before((5, 10, 0)) { "hotspur needs Linux 5.10 or later" } else { DETAILS }
}

pub fn is_before(version: (u32, u32, u32)) -> bool {
    version_numbers(&rustix::system::uname().release().to_string_lossy()).is_some_and(|running| running < version)
}

/// From 5.19 until fixed in 6.1.36 and 6.3.10, reading user memory can wait for a lock that the interrupted
/// code holds. That cannot be probed, so this goes by the version, and says yes when in doubt.
fn may_lock_up(release: &str, build: &str) -> bool {
    let Some((major, minor, patch)) = version_numbers(release) else { return true };
    // Debian's release ends in .0 whatever it is based on, and its build string has the real version.
    let debian = build.split_once("Debian ").and_then(|(_, version)| version_numbers(version));
    let patch = debian.filter(|debian| (debian.0, debian.1) == (major, minor)).map_or(patch, |debian| debian.2);
    match (major, minor) {
        (5, 19) | (6, 0) | (6, 2) => true,
        (6, 1) => patch < 36,
        (6, 3) => patch < 10,
        _ => false,
    }
}

fn version_numbers(text: &str) -> Option<(u32, u32, u32)> {
    let dotted = text.split(|character: char| !character.is_ascii_digit() && character != '.').next()?;
    let mut numbers = dotted.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listed_kernels_take_the_safe_path() {
        for release in ["5.19.17", "6.0.0-rc1", "6.1.35", "6.1-36", "6.2.16-300.fc38", "6.3.9-arch1", "custom"] {
            assert!(may_lock_up(release, "#1 SMP"), "{release}");
        }
        for release in ["5.10.0-32-amd64", "5.18.19", "6.1.36", "6.1.112-124.190.amzn2023", "6.3.10", "6.4", "7.3.0"] {
            assert!(!may_lock_up(release, "#1 SMP"), "{release}");
        }
    }

    #[test]
    fn debian_is_judged_by_its_upstream_version() {
        assert!(may_lock_up("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
        assert!(!may_lock_up("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)"));
        assert!(may_lock_up("6.1.0-custom", "#1 SMP Debian 12.2.40"));
    }
}
