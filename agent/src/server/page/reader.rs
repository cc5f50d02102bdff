//! Reads profiles one by one, into the index or into a bounded merge, and keeps the last two merges.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::mem::take;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use hotspur_analysis::{MergeDetail, Merger, Trust};
use hotspur_profile::pprof::ReadError;
use hotspur_profile::{Event, EventProfile, LabelValue, Labels, Profile, SERVICE_LABEL, StackKey};
use serde::Serialize;

use super::PageState;
use super::index::{Index, service_of};
use super::library::LibraryEntry;
use super::query::PageSelection;
use crate::server::Refusal;

/// A range and its baseline.
const CACHED_MERGES: usize = 2;
/// How long one request adds to the index. The page asks again for the rest.
const INDEXING_TIME: Duration = Duration::from_millis(300);
const MAX_REFUSALS: u32 = 10;

#[derive(Default)]
pub struct Caches {
    index: Index,
    /// Tries in a row that found no room for a profile.
    refusals: u32,
    /// The most recently used first.
    merges: VecDeque<Rc<Merged>>,
}

/// A selection's stacks, by function.
pub struct Merged {
    selection: PageSelection,
    /// The number of entries in its range and the last of them, which tell whether it is still current.
    version: (usize, Option<u64>),
    /// Has exactly one event.
    pub profile: Profile,
    pub coverage: Coverage,
    pub trust: Trust,
}

/// Which profiles went into a merge.
#[derive(Default, Serialize)]
pub struct Coverage {
    pub profiles: usize,
    pub too_large: usize,
    pub damaged: usize,
    /// Those whose event has the name, but not the unit, of the first one's.
    pub other_unit: usize,
}

enum Unread {
    Gone,
    TooLarge,
    Damaged,
}

/// Serves one request.
pub struct QueryReader<'a> {
    pub page: &'a PageState,
    pub caches: &'a mut Caches,
    pub is_abandoned: &'a dyn Fn() -> bool,
}

impl Merged {
    pub fn samples(&self) -> &EventProfile {
        &self.profile.events[0]
    }
}

impl QueryReader<'_> {
    pub fn entries(&self, range: &Range<u64>) -> Vec<LibraryEntry> {
        let mut entries = self.page.library.entries();
        entries.retain(|entry| range.contains(&entry.start));
        entries
    }

    fn read(&self, entry: &LibraryEntry) -> Result<Profile, Unread> {
        self.page.library.read(entry.number).map_err(|error| match error {
            ReadError::Io(error) if error.kind() == ErrorKind::NotFound => Unread::Gone,
            ReadError::Io(error) if error.kind() == ErrorKind::OutOfMemory => Unread::TooLarge,
            _ => Unread::Damaged,
        })
    }

    /// Indexes for a moment, the newest first. Returns the index, and whether it has no room for the rest.
    pub fn index(&mut self, entries: &[LibraryEntry]) -> (&Index, bool) {
        let (started, room) = (Instant::now(), self.page.limits.index);
        if self.caches.index.is_full(room) {
            self.caches.index.retain(|number| entries.binary_search_by_key(&number, |entry| entry.number).is_ok());
        }
        for entry in entries.iter().rev() {
            if self.caches.index.has(entry.number) {
                continue;
            }
            if self.caches.index.is_full(room) && !self.caches.index.drop_oldest_before(entry.number) {
                return (&self.caches.index, true);
            }
            let profile = self.read(entry);
            // Memory may be short only for the moment.
            if matches!(profile, Err(Unread::TooLarge)) && self.caches.refusals < MAX_REFUSALS {
                self.caches.refusals += 1;
                std::thread::sleep(INDEXING_TIME);
                break;
            }
            let profile = profile.inspect(|_| self.caches.refusals = 0).ok();
            self.caches.index.add(entry.number, profile.as_ref());
            if started.elapsed() > INDEXING_TIME {
                break;
            }
        }
        (&self.caches.index, false)
    }

    /// Visits the selection's profiles, with all their events.
    pub fn each(&mut self, selection: &PageSelection, mut visit: impl FnMut(Profile)) -> Result<Coverage, Refusal> {
        let mut entries = self.entries(&selection.range);
        let service = selection.service.as_deref();
        entries.retain(|entry| service.is_none_or(|service| !self.caches.index.rules_out(entry.number, service)));
        let mut coverage = Coverage::default();
        for (done, entry) in entries.iter().enumerate() {
            if (self.is_abandoned)() {
                return Err((StatusCode::REQUEST_TIMEOUT, String::new()));
            }
            self.page.progress[0].store(done, Relaxed);
            self.page.progress[1].store(entries.len(), Relaxed);
            match self.read(entry) {
                Ok(profile) if service.is_none_or(|service| service == service_of(&profile)) => {
                    coverage.profiles += 1;
                    visit(profile);
                }
                Ok(_) | Err(Unread::Gone) => {}
                Err(Unread::TooLarge) => coverage.too_large += 1,
                Err(Unread::Damaged) => coverage.damaged += 1,
            }
        }
        Ok(coverage)
    }

    /// Returns the bytes that they could take.
    pub fn drop_merges(&mut self) -> usize {
        self.caches.merges.clear();
        CACHED_MERGES * self.page.limits.merged
    }

    pub fn merged(&mut self, selection: &PageSelection) -> Result<Rc<Merged>, Refusal> {
        let entries = self.entries(&selection.range);
        let version = (entries.len(), entries.last().map(|entry| entry.number));
        drop(entries);
        let cached = self.caches.merges.iter().position(|merged| merged.selection == *selection);
        let merged = match cached.and_then(|at| self.caches.merges.remove(at)).filter(|it| it.version == version) {
            Some(merged) => merged,
            None => {
                self.caches.merges.truncate(CACHED_MERGES - 1);
                Rc::new(self.merge(selection, version)?)
            }
        };
        self.caches.merges.push_front(merged.clone());
        Ok(merged)
    }

    fn merge(&mut self, selection: &PageSelection, version: (usize, Option<u64>)) -> Result<Merged, Refusal> {
        let (mut merger, mut trust) = (Merger::new(MergeDetail::Functions, self.page.limits.merged), Trust::default());
        let (mut with_samples, mut other_unit, mut unit) = (0, 0, None);
        let mut coverage = self.each(selection, |mut profile| {
            keep_event(&mut profile, selection);
            // Files of different tools may give one name to events of different units.
            let events = profile.events.len();
            profile.events.retain(|it| *unit.get_or_insert_with(|| it.event.unit.clone()) == it.event.unit);
            other_unit += usize::from(profile.events.len() < events);
            with_samples += usize::from(profile.events.iter().any(|samples| !samples.stacks.is_empty()));
            let service = profile.labels.get(SERVICE_LABEL).filter(|_| selection.service.is_none());
            let labels: Labels =
                service.map(|it| (SERVICE_LABEL.into(), LabelValue::Text(it.clone()))).into_iter().collect();
            for samples in &mut profile.events {
                trust.add(samples);
                for (key, totals) in take(&mut samples.stacks) {
                    samples.add(StackKey { labels: labels.clone(), ..key }, &totals);
                }
            }
            merger.add(profile);
        })?;
        (coverage.profiles, coverage.other_unit) = (with_samples, other_unit);
        let mut profile = merger.finish();
        if profile.events.is_empty() {
            profile.event_mut(&Event { name: selection.event.clone(), ..Event::cpu(0) }.into());
        }
        Ok(Merged { selection: selection.clone(), version, profile, coverage, trust })
    }
}

/// Leaves only the selected event, measured by the selected value.
pub fn keep_event(profile: &mut Profile, selection: &PageSelection) {
    profile.events.retain(|samples| samples.event.name == selection.event);
    if selection.by_weight {
        profile.events.iter_mut().for_each(EventProfile::measure_by_weight);
    }
}
