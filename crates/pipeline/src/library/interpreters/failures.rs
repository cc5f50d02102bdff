//! Why samples lack an interpreter's frames, or their names.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use hotspur_profile::Language;
use hotspur_text::printable;

use super::RunningInterpreter;

const MAX_LOGGED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InterpreterFailure {
    UnsupportedVersion,
    UnsupportedKernel,
    /// The kernel had no plan for the process yet.
    Starting,
    Unreadable,
    Denied,
    Ended,
    Freed,
}

impl InterpreterFailure {
    pub const ALL: [Self; 7] = [
        Self::UnsupportedVersion,
        Self::UnsupportedKernel,
        Self::Starting,
        Self::Unreadable,
        Self::Denied,
        Self::Ended,
        Self::Freed,
    ];

    pub fn label(self) -> &'static str {
        ["unsupported_version", "unsupported_kernel", "starting", "unreadable", "denied", "ended", "freed"]
            [self as usize]
    }
}

/// Classifies an error from opening a process's memory.
impl From<io::Error> for InterpreterFailure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Denied,
            io::ErrorKind::NotFound => Self::Ended,
            _ => Self::Unreadable,
        }
    }
}

#[derive(Default)]
pub struct InterpreterFailures {
    /// Samples affected since the last batch took these counts.
    pub counts: BTreeMap<(Language, InterpreterFailure), u64>,
    /// The failures already logged, by the interpreter's title, such as `Python 3.13.2`.
    logged: BTreeMap<String, BTreeSet<InterpreterFailure>>,
}

impl InterpreterFailures {
    /// Counts a failure, and logs the first of each kind for each interpreter version.
    pub fn count(&mut self, running: &RunningInterpreter, failure: InterpreterFailure) {
        let file = &running.loaded.file;
        *self.counts.entry((file.language, failure)).or_default() += 1;
        let is_logged =
            self.logged.get(&file.title).map_or(self.logged.len() >= MAX_LOGGED, |known| known.contains(&failure));
        if is_logged {
            return;
        }
        self.logged.entry(file.title.clone()).or_default().insert(failure);
        let (title, path) = (printable(&file.title), printable(&running.binary.path));
        let native = format_args!("{title} ({path}) has only native stacks");
        match failure {
            InterpreterFailure::UnsupportedVersion => {
                tracing::warn!(
                    "{native}: {}",
                    file.support.as_ref().err().map_or("its structures are not as hotspur knows them", String::as_str)
                );
            }
            InterpreterFailure::UnsupportedKernel => {
                tracing::warn!(
                    "{native}: this kernel cannot walk its frames, or not safely; `hotspur doctor` says why"
                );
            }
            InterpreterFailure::Denied => {
                tracing::warn!(
                    "{native}: its memory cannot be read; give hotspur CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
                );
            }
            InterpreterFailure::Unreadable => {
                tracing::info!("a sample of {title} ({path}) lacks its functions, as their frames could not be read");
            }
            InterpreterFailure::Starting | InterpreterFailure::Ended | InterpreterFailure::Freed => {
                tracing::debug!("a sample of {title} ({path}) lacks names: {}", failure.label());
            }
        }
    }
}
