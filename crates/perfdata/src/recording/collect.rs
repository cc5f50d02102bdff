//! Runs a recording's records through the pipeline, into one profile.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hotspur_memory::MemoryBudget;
use hotspur_pipeline::records::Record;
use hotspur_pipeline::records::perf::RawRecord;
use hotspur_pipeline::{Pipeline, PipelineOptions, Recursion, TableStore, Tallied};
use hotspur_profile::{Budget, Profile};
use hotspur_text::counted;

use super::decode::Decoder;
use super::deferred::Due;
use super::events::events;
use crate::machine::RecordedMachine;

const BUDGET: Budget = Budget { stacks: 2_000_000, frames: 32_000_000, branches: 500_000 };
/// Named samples are larger than raw ones, so only so many exist at once.
const BATCH_RECORDS: usize = 4096;
const TABLE_BYTES: u64 = 64 << 20;

pub struct Collector {
    decoder: Decoder,
    pipeline: Pipeline,
    profile: Profile,
    budget: Budget,
    overflowed: u64,
    /// The times of the first and the last sample.
    span: Option<(Duration, Duration)>,
}

impl Collector {
    pub fn new(decoder: Decoder, recursion: Recursion) -> io::Result<Self> {
        let (tables, budget) = (TableStore::new(TABLE_BYTES, None)?, MemoryBudget::unlimited());
        let options = PipelineOptions {
            recursion,
            plumbing: Default::default(),
            plans: None,
            tables,
            budget,
            mounts: None,
            tallies_branches: true,
        };
        let pipeline = Pipeline::new(Arc::new(RecordedMachine::new(&decoder.header.host)?), options)?;
        Ok(Self { decoder, pipeline, profile: Profile::default(), budget: BUDGET, overflowed: 0, span: None })
    }

    pub fn push(&mut self, raw: RawRecord) {
        let due = self.decoder.push(raw);
        if !due.is_empty() {
            self.add(due);
        }
    }

    pub fn has_events(&self) -> bool {
        !self.decoder.header.attributes.all.is_empty()
    }

    fn add(&mut self, records: Vec<Due>) {
        let attributes = &mut self.decoder.header.attributes;
        if std::mem::take(&mut attributes.has_changed) {
            let branch_filters = attributes.all.iter().map(|event| event.branch_sample_type).collect();
            self.pipeline.set_events(events(&attributes.all), branch_filters);
        }
        let mut records = records.into_iter().map(Due::into_record);
        loop {
            self.pipeline.begin_batch();
            let Some(until) = records.by_ref().take(BATCH_RECORDS).map(|record| self.resolve(record)).last() else {
                return;
            };
            for (time, sample) in self.pipeline.take_batch(until).samples {
                self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
                self.overflowed += u64::from(!self.budget.add(&mut self.profile, &sample));
            }
            self.add_tallied(false);
        }
    }

    /// Runs one record through the pipeline, and returns its time. It waits for the record's names, since the next
    /// record may change what the kernel's addresses mean.
    fn resolve(&mut self, record: Record) -> u64 {
        let time = record.time;
        self.pipeline.add(record);
        if self.pipeline.is_waiting() {
            self.pipeline.settle(Duration::MAX);
        }
        time
    }

    fn add_tallied(&mut self, is_last: bool) {
        for Tallied { event, branch, edge, block } in self.pipeline.take_tallied(is_last) {
            let branches = self.profile.branches.entry(self.pipeline.events()[event].name.clone()).or_default();
            branches.add_many(&branch, &edge, &block, &mut self.budget.branches);
        }
    }

    /// The profile, and what the user should know about it.
    pub fn finish(mut self) -> (Profile, Vec<String>) {
        let rest = self.decoder.finish();
        self.add(rest);
        self.add_tallied(true);
        let Self { decoder, pipeline, mut profile, overflowed, span, .. } = self;
        let events = pipeline.events();
        let Decoder { header, losses, damaged_records, has_foreign_stack_copies, .. } = decoder;

        let is_dummy = |event: usize| header.attributes.all.get(event).is_none_or(|it| it.is_dummy());
        let first_real = (0..events.len()).find(|event| !is_dummy(*event));
        for (event, reason, count) in losses.totals(is_dummy) {
            if let Some(event) = if is_dummy(event) { first_real } else { Some(event) } {
                profile.event_mut(&events[event]).add_lost(reason, count);
            }
        }
        if let Some(event) = first_real.filter(|_| profile.events.is_empty()) {
            profile.event_mut(&events[event]);
        }
        profile.events.sort_by_key(|samples| events.iter().position(|event| event.name == samples.event.name));
        if let Some((first, last)) = span {
            profile.duration = last - first;
            let since_epoch = header.epoch_offset.map(|offset| offset.wrapping_add(first.as_nanos() as u64));
            profile.start = since_epoch.map(|nanos| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos));
        }

        let mut warnings = header.host.lock().warnings();
        if damaged_records > 0 {
            warnings.push(format!("{damaged_records} damaged records were skipped; copy or record it again"));
        }
        if has_foreign_stack_copies {
            warnings.push(
                "its stack copies are of neither x86-64 nor arm64, and are not unwound; record with `perf record -g`"
                    .into(),
            );
        }
        if overflowed > 0 {
            warnings.push(format!(
                "{} under [overflow], as it has too many distinct stacks; record for less time",
                counted(overflowed, "sample is", "samples are")
            ));
        }
        (profile, warnings)
    }
}
