//! Why sampling could not start, with the remedy.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use hotspur_text::cause;

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("there is no process {0}; give a pid that `ps` shows in hotspur's own pid namespace")]
    NoSuchProcess(u32),
    #[error("cannot use the cgroup {path:?}: {problem}")]
    Cgroup { path: PathBuf, problem: String },
    #[error("/proc does not belong to hotspur's pid namespace; mount it anew there (with unshare, add --mount-proc)")]
    ForeignProc,
    #[error("{0}")]
    Event(String),
    #[error("{0}")]
    Denied(String),
    #[error(
        "the kernel's type information is unusable ({0}); hotspur needs a kernel built with CONFIG_DEBUG_INFO_BTF, and /sys mounted"
    )]
    Btf(String),
    #[error("stacks cannot be unwound in this kernel: {0}; set unwind to `auto` or `user`")]
    KernelUnwind(String),
    #[error("the kernel refused the BPF programs: {0}; {remedy}", remedy = super::unwind_choice::remedy_for_refusal())]
    Refused(String),
    #[error(
        "there is no locked memory left for the perf rings; raise the limit (`ulimit -l 8192`), or grant CAP_IPC_LOCK"
    )]
    LockedMemory,
    #[error("the memory limit is too low for these events on this many CPUs; raise `memory_limit` to {}MiB or more", .0 >> 20)]
    MemoryLimit(u64),
    #[error("cannot {action}: {problem}")]
    System { action: String, problem: String },
}

impl CaptureError {
    pub fn system(action: impl Into<String>, source: impl Into<io::Error>) -> Self {
        let source = source.into();
        let problem = match source.raw_os_error() {
            Some(libc::EMFILE) => "too many files are open; raise the limit (`ulimit -n`)".into(),
            Some(libc::ENOMEM) => "the kernel is out of memory; raise the memory limit, or lower the frequency".into(),
            _ => cause(&source),
        };
        Self::System { action: action.into(), problem }
    }

    pub(super) fn read(path: &str, source: io::Error) -> Self {
        Self::system(format!("read {path}"), source)
    }
}

/// The system call's error at the bottom of a library's error.
pub(super) fn os_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    std::iter::successors(Some(error), |error| (*error).source()).find_map(|error| error.downcast_ref())
}
