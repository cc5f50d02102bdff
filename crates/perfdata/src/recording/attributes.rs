//! The events that a recording was made with, and which of them a record belongs to.

use hotspur_pipeline::records::perf::{Attribute, RecordFields};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

pub const MAX_EVENTS: usize = 4096;
const MAX_IDS: usize = 1 << 20;

#[derive(Default)]
pub struct Attributes {
    pub all: Vec<Attribute>,
    by_id: FxHashMap<u64, usize>,
    /// Set by every change, for the reader to clear.
    pub has_changed: bool,
}

impl Attributes {
    pub fn add(&mut self, attribute: RecordFields, ids: RecordFields) -> Option<()> {
        let index = Some(self.all.len()).filter(|index| *index < MAX_EVENTS)?;
        self.all.push(Attribute::parse(attribute)?);
        self.by_id.extend(ids.words().take(MAX_IDS - self.by_id.len()).map(|id| (id, index)));
        self.has_changed = true;
        Some(())
    }

    pub fn name(&mut self, index: usize, name: String) {
        if let Some(attribute) = self.all.get_mut(index) {
            (attribute.name, self.has_changed) = (Some(name), true);
        }
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index of a sample's event. perf makes sure that the id is at the same position in the samples of all events.
    pub fn of_sample(&self, body: RecordFields) -> Option<usize> {
        let first = self.all.first()?;
        let before_id = if self.all.len() == 1 || !first.samples(sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_ID) {
            return Some(0);
        } else if first.samples(sys::PERF_SAMPLE_IDENTIFIER) {
            0
        } else {
            first.count(sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_ADDR)
        };
        self.with_id(body.after(8 * before_id)?.u64()?)
    }

    /// The thread of a record that is no sample.
    pub fn thread_in_trailer(&self, body: RecordFields) -> Option<u32> {
        self.all.get(self.trailer(body).0)?.thread_in_trailer(body)
    }

    /// The event and the time of a record that is no sample. Those that perf itself makes up have id 0 and time 0.
    pub fn trailer(&self, body: RecordFields) -> (usize, Option<u64>) {
        let Some(first) = self.all.first().filter(|first| first.has_trailers()) else { return (0, None) };
        let index = first.id_in_trailer(body).and_then(|id| self.with_id(id)).unwrap_or(0);
        (index, self.all[index].time_in_trailer(body))
    }
}
