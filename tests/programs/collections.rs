//! A second of typical Rust, half of it on another thread: generics, closures and the allocator.

use std::collections::BTreeMap;
use std::hint::black_box;

fn thread_seconds() -> f64 {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    unsafe extern "C" {
        safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    }
    let mut time = [0; 2];
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time);
    time[0] as f64 + time[1] as f64 / 1e9
}

#[inline(never)]
fn work() {
    while thread_seconds() < 0.5 {
        let mut words: Vec<String> = (0..2000).map(|index| (index * 7919 % 2003).to_string()).collect();
        words.sort_by(|left, right| right.cmp(left));
        black_box(words.into_iter().zip(0..).collect::<BTreeMap<_, u32>>());
    }
}

fn main() {
    let other = std::thread::spawn(work);
    work();
    other.join().unwrap();
}
