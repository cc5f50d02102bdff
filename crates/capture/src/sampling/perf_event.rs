//! A perf event's descriptor.
#![allow(unsafe_code, reason = "perf_event_open and its ioctls have no safe wrappers")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use hotspur_pipeline::records::perf::{Attribute, RecordFields};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::ioctls;

pub struct PerfEvent(OwnedFd);

/// The nanoseconds for which an event was meant to count, and those for which it had a counter.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub enabled: u64,
    pub running: u64,
}

impl Times {
    pub const READ_FORMAT: u64 = (sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;

    pub fn plus(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl PerfEvent {
    /// For everything on one CPU, or for a cgroup's part of it.
    pub fn open(
        mut attr: perf_event_attr,
        cpu: u32,
        cgroup: Option<BorrowedFd>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let (target, scope_flag) = cgroup.map_or((-1, 0), |folder| (folder.as_raw_fd(), sys::PERF_FLAG_PID_CGROUP));
        let flags = (sys::PERF_FLAG_FD_CLOEXEC | scope_flag).into();
        let group = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: `attr` is at least as large as its `size` says.
        let fd =
            checked(unsafe { perf_event_open_sys::perf_event_open(&raw mut attr, target, cpu as i32, group, flags) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the call writes one u64.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &raw mut id) })?;
        Ok(id)
    }

    /// `None` unless it was opened with [`Times::READ_FORMAT`].
    pub fn times(&self) -> Option<Times> {
        let mut words = [0_u64; 3];
        let len = rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut words)).ok()?;
        let [_count, enabled, running] = words;
        (len == size_of_val(&words)).then_some(Times { enabled, running })
    }

    pub fn attach(&self, program: BorrowedFd) -> io::Result<()> {
        // SAFETY: the argument is no pointer.
        checked(unsafe { ioctls::SET_BPF(self.0.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    /// Sends this event's records to the ring of another on the same CPU.
    pub fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the argument is no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let call = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the argument is no pointer.
        checked(unsafe { call(self.0.as_raw_fd(), 0) }).map(drop)
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The layout of the records that an event with these attributes writes.
pub fn record_layout(attr: &perf_event_attr) -> Attribute {
    // SAFETY: the structure is the kernel's: integers without padding, which started out as zeros.
    let bytes = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attr).cast::<u8>(), size_of_val(attr)) };
    Attribute::parse(RecordFields::native(bytes)).unwrap_or_default()
}
