//! Reads a perf event's ring.
#![allow(unsafe_code, reason = "the ring is memory shared with the kernel")]

use std::borrow::Cow;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hotspur_pipeline::records::perf::{Attribute, RawRecord, RecordFields};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::SharedMemory;
use super::perf_event::PerfEvent;

const HEAD_WORD: usize = offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL_WORD: usize = offset_of!(perf_event_mmap_page, data_tail) / 8;
const HEADER_BYTES: usize = 8;

pub struct PerfRing {
    /// A control page, then the data.
    memory: SharedMemory,
    data_bytes: usize,
    layout: Attribute,
}

impl PerfRing {
    /// `data_bytes` is a power of two, and whole pages.
    pub fn map(event: &PerfEvent, data_bytes: usize, layout: Attribute) -> io::Result<Self> {
        let memory = SharedMemory::map(event.as_fd(), rustix::param::page_size() + data_bytes)?;
        Ok(Self { memory, data_bytes, layout })
    }

    /// Visits the records that are there now, and frees their room.
    pub fn drain(&mut self, mut visit: impl FnMut(RawRecord, &Attribute)) {
        let control = self.memory.words();
        let (head, mut tail) = (control[HEAD_WORD].load(Acquire), control[TAIL_WORD].load(Relaxed));
        while tail < head {
            // Records are multiples of 8 bytes, so a header never wraps.
            let header = self.unread(tail, HEADER_BYTES).0;
            let &[t0, t1, t2, t3, m0, m1, s0, s1] = header else { break };
            let size = usize::from(u16::from_ne_bytes([s0, s1]));
            if size == 0 || size % HEADER_BYTES != 0 || size as u64 > head - tail {
                // The kernel writes no such record. Nothing tells where the next one starts.
                return control[TAIL_WORD].store(head, Release);
            }
            let body = match self.unread(tail + HEADER_BYTES as u64, size - HEADER_BYTES) {
                (whole, []) => Cow::from(whole),
                (first, rest) => [first, rest].concat().into(),
            };
            let (kind, misc) = (u32::from_ne_bytes([t0, t1, t2, t3]), u16::from_ne_bytes([m0, m1]));
            visit(RawRecord { kind, misc, body: RecordFields::native(&body) }, &self.layout);
            tail += size as u64;
            control[TAIL_WORD].store(tail, Release);
        }
    }

    /// Bytes between the tail and the head, in two parts if they wrap.
    fn unread(&self, position: u64, len: usize) -> (&[u8], &[u8]) {
        let (start, len) = (position as usize % self.data_bytes, len.min(self.data_bytes));
        let first = len.min(self.data_bytes - start);
        let data = &self.memory.bytes()[rustix::param::page_size()..];
        let plain = |range: std::ops::Range<usize>| {
            let shared = &data[range];
            // SAFETY: the kernel leaves bytes alone from when the head passes them until the tail does.
            unsafe { std::slice::from_raw_parts(shared.as_ptr().cast::<u8>(), shared.len()) }
        };
        (plain(start..start + first), plain(0..len - first))
    }
}

impl PerfRing {
    /// For tests and fuzzing: a ring that holds `bytes`, starting `before_end` bytes before it wraps.
    pub fn holding(bytes: &[u8], before_end: usize, layout: Attribute) -> Self {
        let (page, data_bytes) = (rustix::param::page_size(), bytes.len().max(4096).next_power_of_two());
        let (memory, tail) = (SharedMemory::private(page + data_bytes).expect("memory"), data_bytes - before_end);
        (tail..).zip(bytes).for_each(|(at, byte)| memory.bytes()[page + at % data_bytes].store(*byte, Relaxed));
        memory.words()[TAIL_WORD].store(tail as u64, Relaxed);
        memory.words()[HEAD_WORD].store((tail + bytes.len()) as u64, Relaxed);
        Self { memory, data_bytes, layout }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::{event, perf_event};

    #[test]
    fn a_record_of_an_impossible_size_is_not_read_and_blocks_nothing() {
        let header = |size: u64| (size << 48).to_ne_bytes();
        for size in [0, 4, 12, 24, 0xfff8] {
            let layout = perf_event::record_layout(&event::side_band());
            let (mut ring, mut read) = (PerfRing::holding([8, size, 8].map(header).as_flattened(), 16, layout), 0);
            ring.drain(|_, _| read += 1);
            let control = ring.memory.words();
            assert_eq!((read, control[TAIL_WORD].load(Relaxed)), (1, control[HEAD_WORD].load(Relaxed)), "{size}");
        }
    }
}
