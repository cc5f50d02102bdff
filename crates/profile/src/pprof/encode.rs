//! From the model to pprof's messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use super::branches;
use super::columns::{COUNT, Namer};
use super::metadata::{EventMetadata, FORMAT, ProfileMetadata, WeightColumnNames};
use super::weights::{self, WeightColumns, with_bucket_labels};
use super::wire;
use crate::{BinaryId, Function, LabelValue, Labels, Location, Profile, SERVICE_LABEL, preload_names};

/// Addresses are file offsets, so each mapping spans them all. pprof merges only mappings of equal size.
const MAPPING_LIMIT: u64 = !0xfff;

pub fn encode(profile: &Profile) -> wire::PprofProfile {
    let (locations, ids) = number_locations(profile);
    let mut encoder = Encoder::with_room_for(locations.len());
    encoder.header(profile);
    encoder.mappings(&locations, profile.labels.get(SERVICE_LABEL));
    locations.iter().for_each(|location| encoder.location(location));
    encoder.samples(profile, &ids);
    let mut string_table = vec![Vec::new(); 1 + encoder.strings.len()];
    encoder.strings.into_iter().for_each(|(text, index)| string_table[index as usize] = text.into_bytes());
    wire::PprofProfile { string_table, ..encoder.message }
}

/// By address, since a frame is then looked up without reading it. Equal locations have one id.
type LocationIds = FxHashMap<*const Location, u64>;

/// The distinct locations, in the order of their ids.
fn number_locations(profile: &Profile) -> (Vec<&Location>, LocationIds) {
    let mut ids = LocationIds::default();
    let copies = Vec::from_iter(profile.locations().filter(|location| ids.insert(*location, 0).is_none()));
    preload_names(copies.iter().copied());
    let mut distinct = Vec::with_capacity(copies.len());
    for equal in in_order(copies).chunk_by(|a, b| a.offset() == b.offset() && a == b) {
        distinct.push(equal[0]);
        ids.extend(equal.iter().map(|location| (std::ptr::from_ref(*location), distinct.len() as u64)));
    }
    (distinct, ids)
}

/// Sorted, so that ids do not depend on the order of a hash map.
fn in_order(locations: Vec<&Location>) -> Vec<&Location> {
    // The offset and the name decide nearly every comparison, and are cheaper to compare than whole locations.
    let mut keyed = Vec::from_iter(locations.into_iter().map(|location| {
        let name = location.lines().first().map(|line| line.function.name.as_str());
        (location.binary().map(Arc::as_ptr), (location.offset(), name), location)
    }));
    keyed.sort_unstable_by(|(a_binary, a_place, a), (b_binary, b_place, b)| {
        (a_binary == b_binary).then(|| a_place.cmp(b_place)).filter(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b))
    });
    keyed.into_iter().map(|(.., location)| location).collect()
}

#[derive(Default)]
struct Encoder<'a> {
    message: wire::PprofProfile,
    /// All but the empty one, which is number 0.
    strings: FxHashMap<String, i64>,
    mapping_ids: FxHashMap<&'a BinaryId, u64>,
    /// By the function's message without its id, so that no text is hashed twice.
    function_ids: FxHashMap<wire::PprofFunction, u64>,
    /// Saves looking up the texts of a function that many locations share.
    ids_by_address: FxHashMap<*const Function, u64>,
    /// For each event, the first of its two columns, and those of its weights.
    columns: Vec<(usize, Option<WeightColumns>)>,
}

impl<'a> Encoder<'a> {
    fn with_room_for(locations: usize) -> Self {
        let mut encoder = Self::default();
        encoder.message.location.reserve(locations);
        encoder.function_ids.reserve(locations);
        encoder.ids_by_address.reserve(locations);
        encoder.strings.reserve(locations);
        encoder
    }

    fn string(&mut self, text: &str) -> i64 {
        if text.is_empty() {
            return 0;
        }
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = 1 + self.strings.len() as i64;
        self.strings.insert(text.into(), index);
        index
    }

    fn header(&mut self, profile: &Profile) {
        let nanos = |duration: Duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
        let since_epoch = profile.start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        self.message.time_nanos = since_epoch.map_or(0, nanos);
        self.message.duration_nanos = nanos(profile.duration);

        let default = profile.events.iter().position(|samples| samples.event.is_cpu()).unwrap_or(0);
        let mut namer = Namer::default();
        let mut events = Vec::new();
        for (index, samples) in profile.events.iter().enumerate() {
            let event = &*samples.event;
            let columns = namer.name(event, weights::unit(samples));
            let count = wire::PprofValueType { name: self.string(&columns.samples), unit: self.string(COUNT) };
            let period = wire::PprofValueType { name: self.string(&columns.period), unit: self.string(&event.unit) };
            let first = self.message.sample_type.len();
            self.message.sample_type.extend([count, period]);
            let weights = columns.weights.as_ref().map(|names| self.weight_columns(names));
            self.columns.push((first, weights));
            if index == default {
                self.message.default_sample_type = period.name;
                self.message.period_type = Some(period);
                self.message.period = event.period;
            }
            let (name, unit, lost) = (event.name.clone(), event.unit.clone(), samples.lost.clone());
            events.push(EventMetadata { name, unit, period: event.period, columns, lost });
        }
        let mut branch_columns = Vec::new();
        for (name, unit) in branches::COLUMNS.into_iter().filter(|_| !profile.branches.is_empty()) {
            let name = namer.unique(name.into());
            let column = wire::PprofValueType { name: self.string(&name), unit: self.string(unit) };
            self.message.sample_type.push(column);
            branch_columns.push(name);
        }
        let labels = profile.labels.clone();
        let metadata =
            ProfileMetadata { format: FORMAT, time_nanos: self.message.time_nanos, labels, events, branch_columns };
        self.message.comment = vec![self.string(&metadata.to_comment())];
    }

    fn weight_columns(&mut self, names: &WeightColumnNames) -> WeightColumns {
        let first = self.message.sample_type.len();
        let accesses = names.accesses.as_ref().map(|name| (name, COUNT));
        for (name, unit) in [(&names.count, COUNT), (&names.sum, names.unit.as_str())].into_iter().chain(accesses) {
            let column = wire::PprofValueType { name: self.string(name), unit: self.string(unit) };
            self.message.sample_type.push(column);
        }
        WeightColumns::starting_at(first, names)
    }

    fn mappings(&mut self, locations: &[&'a Location], service: Option<&String>) {
        let mut addresses = BTreeMap::<&BinaryId, usize>::new();
        for run in locations.chunk_by(|a, b| a.binary() == b.binary()) {
            addresses.extend(run[0].binary().map(|binary| (&**binary, run.len())));
        }
        // pprof takes the first mapping for the main executable.
        let mut binaries = Vec::from_iter(addresses);
        binaries.sort_by_key(|&(binary, addresses)| {
            let name = binary.name();
            let is_service = service.is_some_and(|service| service == name);
            (!is_service, !binary.is_file(), name.contains(".so"), Reverse(addresses))
        });
        for ((binary, _), id) in binaries.into_iter().zip(1..) {
            let mapping = wire::PprofMapping {
                id,
                memory_limit: MAPPING_LIMIT,
                filename: self.string(&binary.path),
                build_id: self.string(&binary.build_id),
                // Or else pprof names the addresses again, from whatever file now has that path.
                has_functions: true,
                ..wire::PprofMapping::default()
            };
            self.message.mapping.push(mapping);
            self.mapping_ids.insert(binary, id);
        }
    }

    fn location(&mut self, location: &'a Location) {
        let mut lines = Vec::with_capacity(location.lines().len());
        for line in location.lines() {
            let address = Arc::as_ptr(&line.function);
            let function_id = self.ids_by_address.get(&address).copied().unwrap_or_else(|| {
                let id = self.function(&line.function);
                self.ids_by_address.insert(address, id);
                id
            });
            lines.push(wire::PprofLine { function_id, line: line.line.into() });
        }
        if lines.is_empty() {
            // Backends drop or lump together frames without a function.
            let function_id = self.function(&Function::named(location.function_names().collect::<String>()));
            lines.push(wire::PprofLine { function_id, line: 0 });
        }

        let mapping_id = location.binary().map_or(0, |binary| self.mapping_ids[&**binary]);
        if let Some(index) = mapping_id.checked_sub(1) {
            let mapping = &mut self.message.mapping[index as usize];
            mapping.has_filenames |= location.lines().iter().any(|line| !line.function.file.is_empty());
            mapping.has_line_numbers |= lines.iter().any(|line| line.line != 0);
            mapping.has_inline_frames |= lines.len() > 1;
        }
        let id = self.message.location.len() as u64 + 1;
        self.message.location.push(wire::PprofLocation { id, mapping_id, address: location.offset(), line: lines });
    }

    fn function(&mut self, function: &Function) -> u64 {
        let function = wire::PprofFunction {
            id: 0,
            name: self.string(&function.name),
            // Empty if it equals the name, since pprof shortens a name that equals its `system_name`.
            system_name: self.string(&function.system_name),
            filename: self.string(&function.file),
            start_line: function.start_line.into(),
            local_to: self.string(&function.local_to),
        };
        *self.function_ids.entry(function).or_insert_with(|| {
            let id = self.message.function.len() as u64 + 1;
            self.message.function.push(wire::PprofFunction { id, ..function });
            id
        })
    }

    fn samples(&mut self, profile: &Profile, location_ids: &LocationIds) {
        let mut rows = BTreeMap::<(Vec<u64>, Labels), Vec<i64>>::new();
        let blank = || vec![0; self.message.sample_type.len()];
        for (event, &(first, weight_columns)) in profile.events.iter().zip(&self.columns) {
            let weights = weight_columns.zip(weights::unit(event));
            for (key, totals) in &event.stacks {
                let stack: Vec<_> = key.stack.iter().map(|frame| location_ids[&Arc::as_ptr(frame)]).collect();
                if let Some((columns, unit)) = weights {
                    for bucket in totals.weights.buckets() {
                        let labels = with_bucket_labels(&key.labels, bucket, unit);
                        columns.write(bucket, rows.entry((stack.clone(), labels)).or_insert_with(blank));
                    }
                }
                let row = rows.entry((stack, key.labels.clone())).or_insert_with(blank);
                (row[first], row[first + 1]) = (totals.samples, totals.period);
            }
        }
        for (key, values) in branches::to_samples(&profile.branches) {
            let stack = key.stack.iter().map(|frame| location_ids[&Arc::as_ptr(frame)]).collect();
            let row = rows.entry((stack, key.labels)).or_insert_with(blank);
            row.iter_mut().rev().zip(values.into_iter().rev()).for_each(|(cell, value)| *cell += value);
        }
        for ((location_id, labels), value) in rows {
            let label = labels.iter().map(|(key, value)| self.label(key, value)).collect();
            self.message.sample.push(wire::PprofSample { location_id, value, label });
        }
    }

    fn label(&mut self, key: &str, value: &LabelValue) -> wire::PprofLabel {
        let blank = wire::PprofLabel { key: self.string(key), ..wire::PprofLabel::default() };
        match value {
            LabelValue::Text(text) => wire::PprofLabel { text: self.string(text), ..blank },
            LabelValue::Number { value, unit } => {
                wire::PprofLabel { number: *value, number_unit: self.string(unit), ..blank }
            }
        }
    }
}
