//! Counters by service and function, with a bounded number of series for the hottest functions.
//!
//! Functions are ranked by "heat": their recent counts, which fade by half every [`HEAT_HALF_LIFE`].

use std::ops::{AddAssign, Deref};
use std::sync::Arc;
use std::time::Duration;

use hotspur_pipeline::Timestamp;
use hotspur_profile::{Function, Language, Line, Location};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::function_labels::FunctionLabels;
use crate::config::PinnedFunction;
use crate::export::OTHER;

const HEAT_HALF_LIFE: Duration = Duration::from_secs(30);
/// Ranking visits every function, so it runs only at a scrape, after this long, or after [`MAX_NEWCOMERS`] new
/// functions.
const RANK_EVERY: Duration = Duration::from_secs(20);
const MAX_NEWCOMERS: usize = 4000;
/// It also runs once this many functions are known by their addresses, which it forgets.
const MAX_ADDRESSES: usize = 20_000;
/// How much hotter a function must be to take another's series, so that near equals do not take turns.
const DISPLACEMENT_MARGIN: f64 = 1.5;
/// The most candidates: functions that have no series, but whose heat is remembered so that they can earn one.
pub const MAX_CANDIDATES: usize = 2000;
/// For each service, the most interpreted functions that get a series because their name is pinned. One name can occur
/// in many files. Further ones are ranked as any other.
const MAX_PINNED_NAMESAKES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct SeriesLimits {
    /// Over all services.
    pub functions: usize,
    pub services: usize,
    pub expire_after: Duration,
}

/// What a function's series hold.
pub trait SeriesCounts: Copy + Default + AddAssign {
    fn heat(&self) -> f64;
}

pub struct Hottest<C> {
    limits: SeriesLimits,
    pub services: FxHashMap<Arc<str>, Service<C>>,
    now: Timestamp,
    ranked_at: Timestamp,
    /// How many functions the last ranking kept.
    kept: usize,
    pins: Vec<PinnedFunction>,
}

#[derive(Default)]
pub struct Service<C> {
    /// Of all its functions.
    pub total: C,
    /// What went to no function's series.
    pub other: C,
    /// Takes the counts of `[other]` itself, which never gets a function's series.
    nameless: TrackedFunction<C>,
    functions: IndexMap<Box<str>, TrackedFunction<C>, FxBuildHasher>,
    /// By the address of a frame's function, until the next ranking. That saves reading and hashing its name.
    by_address: FxHashMap<(usize, Option<Language>), FoundFunction>,
    /// A reused buffer for the key that is being looked up.
    key: String,
    pinned_names: FxHashSet<Box<str>>,
    /// A pin names it, so it never expires.
    is_pinned: bool,
    last_seen: Timestamp,
}

struct FoundFunction {
    /// Into [`Service::functions`].
    index: Option<usize>,
    /// Held, so that no other can take its address.
    _function: Arc<Function>,
}

#[derive(Default)]
struct TrackedFunction<C> {
    /// The counts since it got its series; `None` for a candidate, which has none.
    series: Option<C>,
    /// Since the last ranking.
    pending: C,
    mark: u64,
    heat: f64,
    last_seen: Timestamp,
    forgotten: bool,
    standing: SeriesStanding,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum SeriesStanding {
    #[default]
    Ranked,
    /// An interpreted function with a pinned name. It keeps its series whatever its rank, but expires when it is no
    /// longer sampled, as after its file has moved.
    Namesake,
    Pinned,
}

impl<C: SeriesCounts> Hottest<C> {
    pub fn new(limits: SeriesLimits) -> Self {
        Self {
            limits,
            services: FxHashMap::default(),
            now: Timestamp::ZERO,
            ranked_at: Timestamp::ZERO,
            kept: 0,
            pins: Vec::new(),
        }
    }

    /// Gives these functions a series whatever their rank. Must be called before the first batch.
    pub fn pin(&mut self, functions: &[PinnedFunction]) {
        self.pins = functions.into();
        for name in functions.iter().filter_map(|pin| pin.service.as_ref()) {
            let service = Service { is_pinned: true, ..Service::new(&name.0, functions) };
            self.services.insert(name.0.as_str().into(), service);
        }
    }

    /// Ranks first, so that the counts include every batch so far.
    pub fn services(&mut self) -> impl Iterator<Item = (&str, &Service<C>)> {
        self.settle();
        self.services.iter().map(|(name, service)| (&**name, service))
    }

    /// Takes in a batch, whose counts `add` supplies.
    pub fn observe(&mut self, until: Timestamp, add: impl FnOnce(&mut Self)) {
        // Before the time moves on, so that nothing expires with counts that are pending.
        if until >= self.ranked_at + RANK_EVERY.min(self.limits.expire_after) {
            self.settle();
        }
        self.now = self.now.max(until);
        add(self);
        let addresses: usize = self.services.values().map(|service| service.by_address.len()).sum();
        if self.functions() >= self.kept + MAX_NEWCOMERS || addresses >= MAX_ADDRESSES {
            self.settle();
        }
    }

    fn functions(&self) -> usize {
        self.services.values().map(|service| service.functions.len()).sum()
    }

    fn settle(&mut self) {
        let elapsed = self.now - std::mem::replace(&mut self.ranked_at, self.now);
        self.expire();
        self.rank(0.5_f64.powf(elapsed.div_duration_f64(HEAT_HALF_LIFE)));
        self.services.values_mut().for_each(Service::settle);
        self.kept = self.functions();
    }

    pub fn service(&mut self, name: &Arc<str>) -> &mut Service<C> {
        let has_room = self.services.len() < self.limits.services || self.services.contains_key(name);
        let entry = self.services.entry(if has_room { name.clone() } else { OTHER.into() });
        let service = entry.or_insert_with_key(|name| Service::new(name, &self.pins));
        service.last_seen = self.now;
        service
    }

    fn expire(&mut self) {
        let is_fresh = |last_seen| self.now - last_seen < self.limits.expire_after;
        self.services.retain(|_, service| {
            service.functions.retain(|_, it| it.standing == SeriesStanding::Pinned || is_fresh(it.last_seen));
            service.is_pinned || is_fresh(service.last_seen)
        });
    }

    /// Gives the series to the hottest functions, and marks the coldest candidates to be forgotten.
    fn rank(&mut self, decay: f64) {
        let mut functions: Vec<_> =
            self.services.values_mut().flat_map(|service| service.functions.values_mut()).collect();
        functions.retain(|function| function.standing == SeriesStanding::Ranked);
        functions.iter_mut().for_each(|function| function.heat = function.heat * decay + function.pending.heat());
        let (hottest, others) = split_hottest(&mut functions, self.limits.functions);
        hottest.iter_mut().for_each(|function| _ = function.series.get_or_insert_default());
        others.iter_mut().for_each(|function| function.series = None);
        split_hottest(others, MAX_CANDIDATES).1.iter_mut().for_each(|function| function.forgotten = true);
    }
}

impl<C: SeriesCounts> TrackedFunction<C> {
    fn with_series(standing: SeriesStanding) -> Self {
        Self { series: Some(C::default()), standing, ..Self::default() }
    }
}

fn split_hottest<C, F: Deref<Target = TrackedFunction<C>>>(functions: &mut [F], count: usize) -> (&mut [F], &mut [F]) {
    let standing = |function: &F| function.heat * if function.series.is_some() { DISPLACEMENT_MARGIN } else { 1.0 };
    if count < functions.len() {
        functions.select_nth_unstable_by(count, |a, b| standing(b).total_cmp(&standing(a)));
    }
    functions.split_at_mut(count.min(functions.len()))
}

impl<C: SeriesCounts> Service<C> {
    fn new(name: &str, pins: &[PinnedFunction]) -> Self {
        let mut service = Self::default();
        let own = pins.iter().filter(|pin| pin.service.as_ref().is_none_or(|service| service.0 == name));
        for pin in own.filter(|pin| pin.function.0 != OTHER) {
            FunctionLabels::named(&pin.function.0).write_key(&mut service.key);
            service.functions.insert(service.key.as_str().into(), TrackedFunction::with_series(SeriesStanding::Pinned));
            service.pinned_names.insert(pin.function.0.as_str().into());
        }
        service
    }

    pub fn series(&self) -> impl Iterator<Item = (FunctionLabels<'_>, C)> {
        self.functions.iter().filter_map(|(key, function)| Some((FunctionLabels::from_key(key), function.series?)))
    }

    #[cfg(test)]
    pub fn remembered(&self) -> usize {
        self.functions.len()
    }

    /// A function's counts since the last ranking, and a mark for the caller's use. CPU time keeps the last sample's
    /// number there, to count a recursive function once for each sample.
    pub fn pending(&mut self, labels: FunctionLabels) -> (&mut C, &mut u64) {
        let index = self.index_of(labels);
        self.pending_at(index)
    }

    /// The same for one of a frame's functions.
    pub fn pending_of(&mut self, frame: &Location, line: &Line) -> (&mut C, &mut u64) {
        let address = (Arc::as_ptr(&line.function).addr(), frame.language());
        let index = self.by_address.get(&address).map(|found| found.index).unwrap_or_else(|| {
            let index = self.index_of(FunctionLabels::at(frame, line));
            self.by_address.insert(address, FoundFunction { index, _function: line.function.clone() });
            index
        });
        self.pending_at(index)
    }

    /// `None` for `[other]`.
    fn index_of(&mut self, labels: FunctionLabels) -> Option<usize> {
        labels.write_key(&mut self.key);
        let key = self.key.as_str();
        let known = self.functions.get_index_of(key);
        if labels.name != OTHER && known.is_none() {
            let namesakes = || self.functions.values().filter(|it| it.standing == SeriesStanding::Namesake).count();
            let is_namesake = self.pinned_names.contains(labels.name) && namesakes() < MAX_PINNED_NAMESAKES;
            let function = if is_namesake {
                TrackedFunction::with_series(SeriesStanding::Namesake)
            } else {
                TrackedFunction::default()
            };
            return Some(self.functions.insert_full(key.into(), function).0);
        }
        known
    }

    fn pending_at(&mut self, index: Option<usize>) -> (&mut C, &mut u64) {
        let function = index.map_or(&mut self.nameless, |index| &mut self.functions[index]);
        function.last_seen = self.last_seen;
        (&mut function.pending, &mut function.mark)
    }

    /// Moves each pending count to exactly one series.
    fn settle(&mut self) {
        let mut settle = |function: &mut TrackedFunction<C>| {
            let pending = std::mem::take(&mut function.pending);
            *function.series.as_mut().unwrap_or(&mut self.other) += pending;
            self.total += pending;
            !function.forgotten
        };
        settle(&mut self.nameless);
        self.by_address = FxHashMap::default();
        self.functions.retain(|_, function| settle(function));
        // Otherwise each service's table would stay as large as it was at its busiest.
        self.functions.shrink_to(2 * self.functions.len());
    }
}
