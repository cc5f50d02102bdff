//! CPU time to the microsecond; `/proc` counts it in hundredths of a second.
#![allow(unsafe_code, reason = "rustix has neither call")]

/// Of all children that have been waited for, and of theirs, in seconds.
pub fn ended_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), 0);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

/// Of all threads of a running process, in seconds.
pub fn process(pid: u32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the value that it is lent.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(pid as i32, &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
