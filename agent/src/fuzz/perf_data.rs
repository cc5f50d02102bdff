//! Recordings, through the whole pipeline to a stored profile.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use hotspur_perfdata::examples::compressed;
use hotspur_perfdata::{self as perfdata, Options};
use hotspur_pipeline::records::examples::perf_record;
use indicatif::ProgressBar;
use perf_event_open_sys::bindings as sys;
use rustix::fs::MemfdFlags;

use super::pprof::assert_can_be_stored;
use super::words;

pub fn run(bytes: &[u8]) -> bool {
    let Some(start) = bytes.get(..perfdata::START_LEN as usize).filter(|start| perfdata::is_recording(start)) else {
        return false;
    };
    let mut file = File::from(rustix::fs::memfd_create("perf.data", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    file.seek(SeekFrom::Start(perfdata::START_LEN)).unwrap();
    let options = Options { symfs: None, recursion: Default::default() };
    let Ok((profile, warnings)) = perfdata::read(start, file, &options, &ProgressBar::hidden()) else { return false };
    assert_can_be_stored(&profile);
    !profile.branches.is_empty() && !warnings.iter().any(|text| text.contains("damaged") || text.contains("cut off"))
}

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const ID: u64 = 7;
const TASK: u64 = 42 << 32 | 42;
const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// An event whose samples have every field that is read.
fn attribute() -> [u64; 12] {
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    let fields = (sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_ID)
        | (sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_READ | sys::PERF_SAMPLE_CALLCHAIN)
        | (sys::PERF_SAMPLE_BRANCH_STACK | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER)
        | (sys::PERF_SAMPLE_WEIGHT_STRUCT | sys::PERF_SAMPLE_DATA_SRC);
    let (read_format, filter) = (sys::PERF_FORMAT_GROUP | sys::PERF_FORMAT_ID, sys::PERF_SAMPLE_BRANCH_ANY);
    let bp_sp_ip = 0b111 << 6;
    [96 << 32, 0, 1000, fields.into(), read_format.into(), SAMPLE_ID_ALL, 0, 0, 0, filter.into(), bp_sp_ip, 16]
}

fn records() -> Vec<u8> {
    let side_band = |kind, misc, numbers: &[u64], text| perf_record(kind, misc, numbers, text, &[TASK, 1, ID]);
    let sample = |time: u64, chain: &[u64], stack_bytes: u64| {
        let parts: [&[u64]; 7] = [
            &[0x1010, TASK, time, ID, 1000],
            &[1, 1000 * time, ID],
            &[chain.len() as u64],
            chain,
            &[2, 0x1020, 0x5000, 9 << 4, 0x5008, 0x1010, 1],
            &[2, 0x7000, 0x7000, 0x5004, 16, 0x7010, 0x1008, stack_bytes],
            &[250, 0x142],
        ];
        perf_record(sys::PERF_RECORD_SAMPLE, 2, &parts.concat(), "", &[])
    };
    let [in_kernel, in_user, deferred] = [-128, -512, -640].map(i64::cast_unsigned);
    let records = [
        side_band(sys::PERF_RECORD_MMAP, 1, &[u64::MAX, KERNEL, 0x1000, KERNEL], "[kernel.kallsyms]_text"),
        side_band(sys::PERF_RECORD_KSYMBOL, 0, &[KERNEL + 0x2000, 64], "bpf_prog"),
        side_band(sys::PERF_RECORD_FORK, 0, &[42, 42, 1], ""),
        side_band(sys::PERF_RECORD_COMM, 1 << 13, &[TASK], "app"),
        side_band(sys::PERF_RECORD_MMAP2, 2, &[TASK, 0x1000, 0x1000, 0, 0, 0, 0, 0], "/no/app"),
        side_band(sys::PERF_RECORD_MMAP2, 2, &[TASK, 0x5000, 0x1000, 0, 0, 0, 0, 0], "//anon"),
        sample(2, &[in_kernel, KERNEL + 0x2000, KERNEL, in_user, 0x1010, 0x1020], 16),
        perf_record(68, 0, &[], "", &[]),
        sample(3, &[], 16),
        sample(4, &[deferred, 9], 0),
        perf_record(22, 2, &[9, 2, 0x1010, 0x1020], "", &[TASK, 5, ID]),
        sample(6, &[deferred, 11], 0),
        side_band(sys::PERF_RECORD_LOST, 0, &[ID, 3], ""),
        side_band(sys::PERF_RECORD_LOST_SAMPLES, 0, &[3], ""),
        side_band(sys::PERF_RECORD_EXIT, 0, &[42, 42, 1], ""),
    ];
    records.concat()
}

/// A recording in pipe mode, up to its first record about a process.
fn pipe_header() -> Vec<u8> {
    let name = perf_record(78, 0, &[2, ID], "cpu_core/cycles/ppp", &[]);
    let clock = perf_record(80, 0, &[29, 1, 1 << 60, 1], "", &[]);
    [words(&[MAGIC, 16]), perf_record(64, 0, &attribute(), "", &[ID]), name, clock].concat()
}

/// As `perf record -g -b -o -` writes it on arm64.
fn with_link_register() -> Vec<u8> {
    let fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_CALLCHAIN | sys::PERF_SAMPLE_REGS_USER;
    let (fields, filter) = (fields | sys::PERF_SAMPLE_BRANCH_STACK, sys::PERF_SAMPLE_BRANCH_ANY);
    let records = [
        words(&[MAGIC, 16]),
        perf_record(64, 0, &[96 << 32, 0, 1000, fields.into(), 0, 0, 0, 0, 0, filter.into(), 1 << 30, 0], "", &[ID]),
        perf_record(sys::PERF_RECORD_MMAP2, 2, &[TASK, 0x1000, 0x1000, 0, 0, 0, 0, 0], "/no/app", &[]),
        perf_record(
            sys::PERF_RECORD_SAMPLE,
            2,
            &[0x1010, TASK, 2, 0x1010, 0x1020, 1, 0x1018, 0x1008, 0, 2, 0x1030],
            "",
            &[],
        ),
    ];
    records.concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    const BUILD_IDS_AND_NAMES: u64 = 1 << 2 | 1 << 12;
    let (records, data) = (records(), 104 + 8 + 112);
    let build_ids = perf_record(0, 2, &[1, 2, 3], "\0\0\0\0/no/app", &[]);
    let names = [&words(&[1, 8 << 32 | 1])[..], b"cycles\0\0", &words(&[ID])].concat();
    let (len, ids_len) = (records.len() as u64, build_ids.len() as u64);
    let file = [
        words(&[MAGIC, 104, 112, 112, 112, data, len, 0, 0, BUILD_IDS_AND_NAMES, 0, 0, 0, ID]),
        words(&attribute()),
        words(&[104, 8]),
        records.clone(),
        words(&[data + len + 32, ids_len, data + len + 32 + ids_len, names.len() as u64]),
        build_ids,
        names,
    ];
    vec![
        file.concat(),
        [pipe_header(), compressed(&records)].concat(),
        [pipe_header(), records].concat(),
        with_link_register(),
    ]
}
