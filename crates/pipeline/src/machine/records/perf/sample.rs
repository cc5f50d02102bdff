//! The fields of one sample record.

use perf_event_open_sys::bindings as sys;

use super::{Attribute, RecordFields};
use crate::records::BranchRecord;

#[derive(Default)]
pub struct SampleFields<'a> {
    pub ip: Option<u64>,
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    pub period: u64,
    /// The id and the running total of each counter that was read with the sample.
    pub counters: Vec<(u64, u64)>,
    pub chain: Option<RecordFields<'a>>,
    pub branches: Vec<BranchRecord>,
    /// One of `PERF_SAMPLE_REGS_ABI_*`, and the registers that the event asked for.
    pub user_registers: Option<(u64, RecordFields<'a>)>,
    pub stack: &'a [u8],
    pub is_stack_partial: bool,
    pub weight: Option<u64>,
    pub data_source: Option<u64>,
}

impl<'a> SampleFields<'a> {
    /// `None` if the record is shorter than its event says.
    pub fn parse(mut body: RecordFields<'a>, event: &Attribute) -> Option<Self> {
        let mut sample = Self::default();
        body.u64_if(event.samples(sys::PERF_SAMPLE_IDENTIFIER))?;
        sample.ip = body.u64_if(event.samples(sys::PERF_SAMPLE_IP))?;
        if event.samples(sys::PERF_SAMPLE_TID) {
            (sample.pid, sample.tid) = (body.u32()?, body.u32()?);
        }
        sample.time = body.u64_if(event.samples(sys::PERF_SAMPLE_TIME))?;
        for unused in [sys::PERF_SAMPLE_ADDR, sys::PERF_SAMPLE_ID, sys::PERF_SAMPLE_STREAM_ID, sys::PERF_SAMPLE_CPU] {
            body.u64_if(event.samples(unused))?;
        }
        sample.period = body.u64_if(event.samples(sys::PERF_SAMPLE_PERIOD))?.unwrap_or(event.rate);
        if event.samples(sys::PERF_SAMPLE_READ) {
            sample.counters = counters(&mut body, event)?;
        }
        if event.samples(sys::PERF_SAMPLE_CALLCHAIN) {
            let len = body.u64()?.checked_mul(8)?;
            sample.chain = Some(body.part(len)?);
        }
        if event.samples(sys::PERF_SAMPLE_RAW) {
            let len = body.u32()?;
            body.bytes(len.into())?;
        }
        if event.samples(sys::PERF_SAMPLE_BRANCH_STACK) {
            sample.branches = branches(&mut body, event)?;
        }
        if event.samples(sys::PERF_SAMPLE_REGS_USER) {
            let abi = body.u64()?;
            let count = if abi == 0 { 0 } else { event.user_registers.count_ones() };
            sample.user_registers = Some((abi, body.part(8 * u64::from(count))?));
        }
        if event.samples(sys::PERF_SAMPLE_STACK_USER) {
            let len = body.u64()?;
            let (room, used) = (body.bytes(len)?, body.u64_if(len != 0)?.unwrap_or(0));
            (sample.stack, sample.is_stack_partial) = (&room[..used.min(len) as usize], used >= len);
        }
        let weight = body.u64_if(event.samples(sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_WEIGHT_STRUCT))?;
        // The struct has other latencies in its upper half. The kernel writes 0 where nothing was measured.
        let mask = if event.samples(sys::PERF_SAMPLE_WEIGHT_STRUCT) { u32::MAX.into() } else { u64::MAX };
        sample.weight = weight.map(|weight| weight & mask).filter(|weight| *weight != 0);
        sample.data_source = body.u64_if(event.samples(sys::PERF_SAMPLE_DATA_SRC))?;
        Some(sample)
    }

    /// By perf's number for it.
    pub fn user_register(&self, event: &Attribute, number: u64) -> Option<u64> {
        let earlier = (event.user_registers & ((1 << number) - 1)).count_ones();
        self.user_registers?.1.after(8 * u64::from(earlier))?.u64().filter(|_| event.user_registers >> number & 1 != 0)
    }
}

fn counters(body: &mut RecordFields, event: &Attribute) -> Option<Vec<(u64, u64)>> {
    let is_group = event.reads(sys::PERF_FORMAT_GROUP);
    let first = body.u64()?;
    body.u64_if(event.reads(sys::PERF_FORMAT_TOTAL_TIME_ENABLED))?;
    body.u64_if(event.reads(sys::PERF_FORMAT_TOTAL_TIME_RUNNING))?;
    let mut counters = Vec::new();
    for _ in 0..if is_group { first } else { 1 } {
        let value = body.u64_if(is_group)?.unwrap_or(first);
        counters.extend(body.u64_if(event.reads(sys::PERF_FORMAT_ID))?.map(|id| (id, value)));
        body.u64_if(event.reads(sys::PERF_FORMAT_LOST))?;
    }
    Some(counters)
}

fn branches(body: &mut RecordFields, event: &Attribute) -> Option<Vec<BranchRecord>> {
    let count = body.u64()?;
    body.u64_if(event.branches(sys::PERF_SAMPLE_BRANCH_HW_INDEX))?;
    let entries = body.part(count.checked_mul(24)?)?;
    if event.branches(sys::PERF_SAMPLE_BRANCH_COUNTERS) {
        body.bytes(8 * count)?;
    }
    let entry = |words: &[[u8; 8]; 3]| {
        let [from, to, flags] =
            words.map(|word| if entries.is_big_endian { u64::from_be_bytes(word) } else { u64::from_le_bytes(word) });
        BranchRecord { from, to, flags: if entries.is_big_endian { mirror_bit_fields(flags) } else { flags } }
    };
    Some(entries.rest.as_chunks().0.as_chunks().0.iter().map(entry).collect())
}

/// A big-endian compiler fills a branch entry's bit fields from the top.
fn mirror_bit_fields(flags: u64) -> u64 {
    const WIDTHS: [u32; 9] = [1, 1, 1, 1, 16, 4, 2, 4, 3];
    let place = |(mirrored, at): (u64, u32), width: u32| (mirrored | flags << at >> (64 - width) << at, at + width);
    WIDTHS.into_iter().fold((0, 0), place).0
}

#[cfg(test)]
mod tests {
    #[test]
    fn big_endian_branch_flags_keep_their_values() {
        let (mispredicted, cycles, call) = (1, 300, 4);
        let stored = mispredicted << 63 | cycles << 44 | call << 40;
        assert_eq!(super::mirror_bit_fields(stored), mispredicted | cycles << 4 | call << 20);
    }
}
