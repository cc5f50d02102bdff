//! Writes perf.data recordings, for what only hardware would otherwise give: weights and branch records.

use std::path::{Path, PathBuf};

use perf_event_open_sys::bindings as sys;

pub const PID: u32 = 4242;
pub const USER_MARKER: u64 = -512_i64 as u64;
pub const KERNEL_MARKER: u64 = -128_i64 as u64;

const KERNEL_MODE: u16 = 1;
const USER_MODE: u16 = 2;
const EVENT_ID: u64 = 7;
const ATTRIBUTE_SIZE: u64 = 96;

/// A file of real recordings; `None`, with a notice, if their folder is absent.
pub fn real_recording(name: &str) -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/recordings");
    let folder = std::env::var_os("HOTSPUR_RECORDINGS").map_or_else(beside, PathBuf::from);
    if !folder.is_dir() {
        super::skip("there are no real recordings in ../shared/recordings, or in $HOTSPUR_RECORDINGS");
        return None;
    }
    Some(folder.join(name))
}

#[derive(Clone, Default)]
pub struct PerfSample {
    /// It struck in the kernel if the top bit is set.
    pub ip: u64,
    pub period: u64,
    /// Leaf first, with context markers.
    pub chain: Vec<u64>,
    /// `[from, to, flags]`, newest first.
    pub branches: Vec<[u64; 3]>,
    /// The whole of `PERF_SAMPLE_WEIGHT_STRUCT`.
    pub weight: u64,
    pub data_source: u64,
    pub link_register: u64,
}

/// A recording of `cycles`. Set the first four fields before adding records.
#[derive(Default)]
pub struct PerfData {
    pub is_big_endian: bool,
    /// `PERF_SAMPLE_BRANCH_*` bits. With none, samples have no branch records.
    pub branch_filter: u32,
    pub has_weights: bool,
    /// As with `perf record -g` on arm64.
    pub has_link_register: bool,
    /// Of the records that follow; [`PID`] by default.
    pub pid: Option<u32>,
    /// In nanoseconds. Each record moves it on a little.
    pub time: u64,
    records: Vec<u8>,
    build_ids: Vec<u8>,
}

impl PerfData {
    /// Each number with its size in bytes.
    fn numbers(&self, numbers: &[(u64, usize)]) -> Vec<u8> {
        let bytes = |&(number, size): &(u64, usize)| match self.is_big_endian {
            true => number.to_be_bytes()[8 - size..].to_vec(),
            false => number.to_le_bytes()[..size].to_vec(),
        };
        numbers.iter().flat_map(bytes).collect()
    }

    fn words(&self, words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| self.numbers(&[(*word, 8)])).collect()
    }

    fn record(&self, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
        [&self.numbers(&[(kind.into(), 4), (misc.into(), 2), (8 + body.len() as u64, 2)]), body].concat()
    }

    fn task(&self) -> Vec<u8> {
        self.numbers(&[(self.pid.unwrap_or(PID).into(), 4); 2])
    }

    fn side_band(&mut self, kind: u32, misc: u16, body: &[u8]) {
        self.time += 1000;
        let record = self.record(kind, misc, &[body, &self.task(), &self.words(&[self.time])].concat());
        self.records.extend(record);
    }

    /// Code of `path` from `file_offset` on. An address with the top bit set is the kernel's.
    pub fn map(&mut self, path: impl AsRef<Path>, address: u64, len: u64, file_offset: u64) {
        let body = [self.task(), self.words(&[address, len, file_offset, 0, 0, 0, 0]), padded(path.as_ref())];
        self.side_band(sys::PERF_RECORD_MMAP2, mode(address), &body.concat());
    }

    pub fn build_id(&mut self, path: impl AsRef<Path>, build_id: &[u8]) {
        let mut id = build_id.to_vec();
        id.resize(24, 0);
        let entry = self.record(0, USER_MODE, &[vec![0xff; 4], id, padded(path.as_ref())].concat());
        self.build_ids.extend(entry);
    }

    /// The user part of the chains that end in this cookie.
    #[allow(dead_code, reason = "the benchmarks do not use it")]
    pub fn deferred_chain(&mut self, cookie: u64, chain: &[u64]) {
        const CALLCHAIN_DEFERRED: u32 = 22;
        self.side_band(CALLCHAIN_DEFERRED, USER_MODE, &self.words(&[&[cookie, chain.len() as u64], chain].concat()));
    }

    pub fn lose(&mut self, samples: u64) {
        self.side_band(sys::PERF_RECORD_LOST, 0, &self.words(&[EVENT_ID, samples]));
    }

    /// Marks that every CPU's buffer has been written once.
    pub fn end_round(&mut self) {
        const FINISHED_ROUND: u32 = 68;
        self.records.extend(self.record(FINISHED_ROUND, 0, &[]));
    }

    pub fn sample(&mut self, sample: &PerfSample) {
        self.time += 1000;
        let mut words = vec![self.time, sample.period, sample.chain.len() as u64];
        words.extend(&sample.chain);
        if self.branch_filter != 0 {
            words.push(sample.branches.len() as u64);
            words.extend(sample.branches.as_flattened());
        }
        if self.has_link_register {
            words.extend([sys::PERF_SAMPLE_REGS_ABI_64.into(), sample.link_register]);
        }
        if self.has_weights {
            words.extend([sample.weight, sample.data_source]);
        }
        let body = [self.words(&[sample.ip]), self.task(), self.words(&words)].concat();
        let record = self.record(sys::PERF_RECORD_SAMPLE, mode(sample.ip), &body);
        self.records.extend(record);
    }

    fn attribute(&self) -> Vec<u8> {
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let mut fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
        fields |= sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_CALLCHAIN;
        fields |= if self.branch_filter != 0 { sys::PERF_SAMPLE_BRANCH_STACK } else { 0 };
        fields |= if self.has_weights { sys::PERF_SAMPLE_WEIGHT_STRUCT | sys::PERF_SAMPLE_DATA_SRC } else { 0 };
        fields |= if self.has_link_register { sys::PERF_SAMPLE_REGS_USER } else { 0 };
        let registers = u64::from(self.has_link_register) << 30;
        let flags = if self.is_big_endian { SAMPLE_ID_ALL.reverse_bits() } else { SAMPLE_ID_ALL };
        let words = self.words(&[0, 1000, fields.into(), 0, flags, 0, 0, 0, self.branch_filter.into(), registers, 0]);
        [self.numbers(&[(0, 4), (ATTRIBUTE_SIZE, 4)]), words].concat()
    }

    /// As `perf record -o FILE` writes it.
    pub fn file(&self) -> Vec<u8> {
        const IDS: u64 = 104;
        const BUILD_ID_FEATURE: u64 = 1 << 2;
        // It is empty, but without it `perf report` passes over the branch records.
        let branch_feature = u64::from(self.branch_filter != 0) << 15;
        let (features, sections) = (BUILD_ID_FEATURE | branch_feature, if branch_feature == 0 { 1 } else { 2 });
        let (entry, len) = (ATTRIBUTE_SIZE + 16, self.records.len() as u64);
        let data = IDS + 8 + entry;
        let build_ids_at = data + len + 16 * sections as u64;
        [
            self.words(&[magic(), IDS, entry, IDS + 8, entry, data, len, 0, 0, features, 0, 0, 0, EVENT_ID]),
            self.attribute(),
            self.words(&[IDS, 8]),
            self.records.clone(),
            self.words(&[build_ids_at, self.build_ids.len() as u64, build_ids_at, 0][..2 * sections]),
            self.build_ids.clone(),
        ]
        .concat()
    }

    /// As `perf record -o -` writes it, which is without build ids.
    pub fn pipe(&self) -> Vec<u8> {
        let attribute = self.record(64, 0, &[self.attribute(), self.words(&[EVENT_ID])].concat());
        [self.words(&[magic(), 16]), attribute, self.records.clone()].concat()
    }
}

fn magic() -> u64 {
    u64::from_le_bytes(*b"PERFILE2")
}

fn mode(address: u64) -> u16 {
    if address >> 63 == 1 { KERNEL_MODE } else { USER_MODE }
}

fn padded(path: &Path) -> Vec<u8> {
    let mut bytes = path.as_os_str().as_encoded_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
    bytes
}
