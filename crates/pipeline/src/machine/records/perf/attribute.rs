//! The settings of an event, which say what fields its records have.

use perf_event_open_sys::bindings as sys;

use super::RecordFields;

const AFTER_ID: u32 = sys::PERF_SAMPLE_STREAM_ID | sys::PERF_SAMPLE_CPU | sys::PERF_SAMPLE_IDENTIFIER;

/// What a reader needs of a `perf_event_attr`.
#[derive(Clone, Debug, Default)]
pub struct Attribute {
    /// As the user gave it to perf.
    pub name: Option<String>,
    pub kind: u32,
    pub config: u64,
    /// A period or a frequency.
    pub rate: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
}

impl Attribute {
    /// Fields that an older perf did not know are zero.
    pub fn parse(mut fields: RecordFields) -> Option<Self> {
        let (kind, size) = (fields.u32()?, fields.u32()?);
        let words: Vec<_> = fields.words().take((size.max(64) as usize / 8 - 1).min(10)).collect();
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        Some(Self {
            name: None,
            kind,
            config: word(0),
            rate: word(1),
            sample_type: word(2),
            read_format: word(3),
            // A big-endian compiler fills bit fields from the top.
            flags: if fields.is_big_endian { word(4).reverse_bits() } else { word(4) },
            branch_sample_type: word(8),
            user_registers: word(9),
        })
    }

    /// Whether its samples have any of these `PERF_SAMPLE_*` fields.
    pub fn samples(&self, fields: u32) -> bool {
        self.sample_type & u64::from(fields) != 0
    }

    pub fn reads(&self, format: u32) -> bool {
        self.read_format & u64::from(format) != 0
    }

    pub fn branches(&self, filter: u32) -> bool {
        self.branch_sample_type & u64::from(filter) != 0
    }

    pub fn is_inherited(&self) -> bool {
        self.flags & 1 << 1 != 0
    }

    pub fn has_frequency(&self) -> bool {
        self.flags & 1 << 10 != 0
    }

    /// Whether records other than samples end in a sample's identifying fields.
    pub fn has_trailers(&self) -> bool {
        self.flags & 1 << 18 != 0
    }

    pub fn has_user_chains(&self) -> bool {
        self.samples(sys::PERF_SAMPLE_CALLCHAIN) && self.flags & 1 << 22 == 0
    }

    /// Whether it is perf's `dummy` event, which takes no samples and only carries the records about processes.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into())
    }

    /// The event's id in a record that is no sample.
    pub fn id_in_trailer(&self, body: RecordFields) -> Option<u64> {
        if self.samples(sys::PERF_SAMPLE_IDENTIFIER) {
            body.last(8)?.u64()
        } else {
            body.last(8 * self.count(AFTER_ID) + 8)?.u64().filter(|_| self.samples(sys::PERF_SAMPLE_ID))
        }
    }

    pub fn time_in_trailer(&self, body: RecordFields) -> Option<u64> {
        let later = self.count(sys::PERF_SAMPLE_ID | AFTER_ID);
        body.last(8 * later + 8)?.u64().filter(|_| self.samples(sys::PERF_SAMPLE_TIME))
    }

    pub fn thread_in_trailer(&self, body: RecordFields) -> Option<u32> {
        let later = self.count(sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_ID | AFTER_ID);
        body.last(8 * later + 4)?.u32().filter(|_| self.has_trailers() && self.samples(sys::PERF_SAMPLE_TID))
    }

    /// How many of these `PERF_SAMPLE_*` fields its samples have.
    pub fn count(&self, fields: u32) -> u64 {
        (self.sample_type & u64::from(fields)).count_ones().into()
    }
}
