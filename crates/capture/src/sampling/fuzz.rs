//! Fuzz targets for what the rings hold.

use bytemuck::Zeroable;
use hotspur_abi::arch::Processor;
use hotspur_abi::config::FEATURE_PRECISE;
use hotspur_abi::sample::USER_EXCLUDED;
use hotspur_abi::sections::{SampleSection, SampleWriter};
use hotspur_abi::waits::WaitEnd;
use hotspur_pipeline::records::examples::perf_record;
use perf_event_open_sys::bindings as sys;

use super::perf_event::record_layout;
use super::perf_ring::PerfRing;
use super::{decode, event};

pub fn bpf_ring(bytes: &[u8]) -> bool {
    decode::ring_record(bytes).is_some()
}

pub fn bpf_ring_seeds() -> Vec<Vec<u8>> {
    let sample = |user_stack| {
        let mut writer = SampleWriter::zeroed();
        (writer.header.user_stack, writer.header.features) = (user_stack, FEATURE_PRECISE);
        SampleSection::ALL.into_iter().for_each(|section| writer.add_words(section, [0x1000]));
        writer.add_words(SampleSection::Branches, [0x1000; 6]);
        writer.bytes().to_vec()
    };
    (0..=USER_EXCLUDED).map(sample).chain([vec![0; size_of::<WaitEnd>()]]).collect()
}

/// The records must be the same wherever the ring's end cuts them.
pub fn perf_ring(bytes: &[u8]) -> bool {
    let mut copying = event::side_band();
    let fields =
        sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER;
    (copying.sample_type, copying.sample_regs_user) = (fields.into(), Processor::NATIVE.perf_registers());
    let read = |before_end: usize| {
        let mut found = Vec::new();
        PerfRing::holding(bytes, before_end, record_layout(&copying)).drain(|raw, event| {
            found.extend(decode::stack_copy(raw, event).map(|copy| format!("{} {:?}", copy.time, copy.stack)));
        });
        PerfRing::holding(bytes, before_end, record_layout(&event::side_band())).drain(|raw, event| {
            let record = decode::side_band(raw, event, || true);
            found.extend(record.map(|record| format!("{:?} {record:?}", event.id_in_trailer(raw.body))));
        });
        found
    };
    let in_one_piece = read(0);
    assert_eq!(read(bytes.last().map_or(0, |words| 8 * usize::from(*words))), in_one_piece);
    !in_one_piece.is_empty()
}

pub fn perf_ring_seeds() -> Vec<Vec<u8>> {
    const TASK: u64 = 42 << 32 | 42;
    // The last byte of each says where it is cut.
    const CUT: u64 = 3 << 56;
    let side_band = |kind, misc, numbers: &[u64], text| perf_record(kind, misc, numbers, text, &[TASK, 1, CUT]);
    let registers = vec![0x1000; Processor::NATIVE.perf_registers().count_ones() as usize];
    let copy = [&[TASK, 1, 2][..], &registers, &[16, 1, 2, 8, CUT]].concat();
    vec![
        perf_record(sys::PERF_RECORD_SAMPLE, 2, &copy, "", &[]),
        side_band(sys::PERF_RECORD_MMAP2, 2, &[TASK, 0x1000, 0x1000, 0, 0, 0, 0, 0], "/bin/app"),
        side_band(sys::PERF_RECORD_COMM, 1 << 13, &[TASK], "app"),
        side_band(sys::PERF_RECORD_KSYMBOL, 0, &[0x2000, 64], "bpf_prog"),
        [sys::PERF_RECORD_FORK, sys::PERF_RECORD_EXIT, sys::PERF_RECORD_LOST]
            .map(|kind| side_band(kind, 0, &[TASK, TASK, 1], ""))
            .concat(),
    ]
}
