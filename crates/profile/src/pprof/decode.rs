//! From pprof's messages, whoever wrote them, to the model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::branches;
use super::columns::{self, EventColumns, SampleType};
use super::limits::{Expansion, MAX_COMMENT_BYTES, MAX_SAMPLE_TYPES};
use super::metadata::Metadata;
use super::weights::without_bucket_labels;
use super::{ReadError, kinds, wire};
use crate::{BinaryId, Function, LabelValue, Labels, Line, Location, Profile, StackKey};

pub fn decode(message: &wire::Profile) -> Result<Profile, ReadError> {
    if message.string_table.first().is_none_or(|first| !first.is_empty()) {
        return Err(ReadError::NotPprof);
    }
    let mut decoder = Decoder { message, expansion: Expansion::default() };
    let (mut profile, events, branch_columns) = decoder.header()?;
    let locations = decoder.locations()?;
    let slots: Vec<_> = events.iter().map(|columns| profile.event_index(&columns.event)).collect();

    let mut label_sets = HashMap::<&[wire::Label], Labels>::new();
    for sample in &message.sample {
        if sample.value.len() != message.sample_type.len() {
            return Err(ReadError::Damaged("a sample has the wrong number of values"));
        }
        let frame = |id| locations.get(id).cloned().ok_or(ReadError::Damaged("a location is missing"));
        let stack = sample.location_id.iter().map(frame).collect::<Result<Arc<[_]>, _>>()?;
        let labels = decoder.labels(&sample.label)?;
        let key = StackKey { stack, labels: label_sets.entry(&sample.label).or_insert(labels).clone() };

        let size = expanded_size(&key);
        if let Ok(columns) = <[usize; _]>::try_from(&branch_columns[..]) {
            decoder.expansion.add(size)?;
            branches::add_sample(&mut profile.branches, &key, columns.map(|column| sample.value[column]));
        }
        for (columns, &slot) in events.iter().zip(&slots) {
            if let Some(totals) = columns.totals(&sample.value) {
                decoder.expansion.add(size)?;
                profile.events[slot].add(key.clone(), &totals);
            }
            if let Some(bucket) = columns.weights.and_then(|weights| weights.read(&sample.value, &key.labels)) {
                decoder.expansion.add(size)?;
                let key = StackKey { stack: key.stack.clone(), labels: without_bucket_labels(&key.labels) };
                profile.events[slot].stacks.entry(key).or_default().weights.add(bucket);
            }
        }
    }
    Ok(profile)
}

struct Decoder<'a> {
    message: &'a wire::Profile,
    expansion: Expansion,
}

impl Decoder<'_> {
    fn string(&mut self, index: i64) -> Result<String, ReadError> {
        let bytes = self.message.string_table.get(index as usize).ok_or(ReadError::Damaged("a string is missing"))?;
        self.expansion.add(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    fn sample_type(&mut self, of: &wire::ValueType) -> Result<SampleType, ReadError> {
        Ok((self.string(of.name)?, self.string(of.unit)?))
    }

    /// The profile without its samples, and where to find those of its events and its branches.
    fn header(&mut self) -> Result<(Profile, Vec<EventColumns>, Vec<usize>), ReadError> {
        let message = self.message;
        if message.sample_type.len() > MAX_SAMPLE_TYPES {
            return Err(ReadError::TooLarge(format!("over {MAX_SAMPLE_TYPES} sample types")));
        }
        let comments = message.comment.iter().filter_map(|comment| message.string_table.get(*comment as usize));
        if comments.map(Vec::len).sum::<usize>() > MAX_COMMENT_BYTES {
            return Err(ReadError::TooLarge(format!("over {} MiB of comments", MAX_COMMENT_BYTES >> 20)));
        }
        // A merge by `go tool pprof -proto` leaves the comment of each input.
        let mut described = Vec::new();
        for &comment in &message.comment {
            self.expansion.add(size_of::<Metadata>())?;
            described.extend(Metadata::from_comment(&self.string(comment)?)?);
        }
        let described_events = || described.iter().flat_map(|metadata| &metadata.events);

        let types = message.sample_type.iter().map(|of| self.sample_type(of)).collect::<Result<Vec<_>, _>>()?;
        let period = message.period_type.map(|of| self.sample_type(&of)).transpose()?.map(|of| (of, message.period));
        let names = described.iter().map(|metadata| &metadata.branch_columns).find(|names| !names.is_empty());
        let names = names.into_iter().flatten().take(branches::COLUMNS.len());
        let branch_columns: Vec<_> = names.filter_map(|name| types.iter().position(|of| of.0 == *name)).collect();
        let default_type = self.string(message.default_sample_type)?;
        let events = columns::assign(&types, described_events(), period, &default_type, &branch_columns);

        let nanos = |nanos| Duration::from_nanos(u64::try_from(nanos).unwrap_or(0));
        let mut profile = Profile {
            start: (message.time_nanos > 0).then(|| SystemTime::UNIX_EPOCH + nanos(message.time_nanos)),
            duration: nanos(message.duration_nanos),
            labels: described.first().map(|metadata| metadata.labels.clone()).unwrap_or_default(),
            ..Profile::default()
        };
        profile.labels.retain(|key, value| described.iter().all(|metadata| metadata.labels.get(key) == Some(value)));
        for EventColumns { event, .. } in &events {
            let same = described_events().filter(|other| other.name == event.name && other.unit == event.unit);
            let samples = profile.event_mut(event);
            same.flat_map(|other| &other.lost).for_each(|(reason, count)| samples.add_lost(reason, *count));
        }
        Ok((profile, events, branch_columns))
    }

    fn functions(&mut self) -> Result<HashMap<u64, Arc<Function>>, ReadError> {
        let mut functions = HashMap::new();
        for function in &self.message.function {
            let (mut name, mut system_name) = (self.string(function.name)?, self.string(function.system_name)?);
            if name.is_empty() || name == system_name {
                name = std::mem::take(&mut system_name);
            }
            let (file, start_line) = (self.string(function.filename)?, function.start_line.try_into().unwrap_or(0));
            functions
                .insert(function.id, Arc::new(Function { system_name, file, start_line, ..Function::named(name) }));
        }
        Ok(functions)
    }

    fn locations(&mut self) -> Result<HashMap<u64, Arc<Location>>, ReadError> {
        let functions = self.functions()?;
        let mut mappings = HashMap::new();
        for mapping in &self.message.mapping {
            let path = self.string(mapping.filename)?;
            let binary =
                BinaryId::new(kinds::of_binary(&path, mapping.memory_start), path, self.string(mapping.build_id)?);
            mappings.insert(mapping.id, (mapping, (binary != BinaryId::default()).then(|| Arc::new(binary))));
        }
        let unknown = Arc::new(BinaryId::unmapped());

        let mut locations = HashMap::new();
        for location in &self.message.location {
            let (mut binary, offset) = match mappings.get(&location.mapping_id) {
                Some((mapping, binary)) => (binary.clone(), file_offset(location.address, mapping)),
                None => (None, location.address),
            };
            self.expansion.add(binary.as_ref().map_or(0, |binary| binary.path.len() + binary.build_id.len()))?;

            let mut lines = Vec::new();
            for line in &location.line {
                let function = functions.get(&line.function_id).ok_or(ReadError::Damaged("a function is missing"))?;
                self.expansion.add(function.name.len() + function.system_name.len() + function.file.len())?;
                if !function.name.is_empty() {
                    lines.push(Line { function: function.clone(), line: line.line.try_into().unwrap_or(0) });
                }
            }
            if let (Some(binary), [only]) = (&binary, lines.as_slice())
                && only.function.name == binary.name_offset(offset)
            {
                lines.clear();
            }
            if let [only] = lines.as_mut_slice() {
                let kind = kinds::of_function(&only.function, binary.as_deref(), offset);
                if kind != only.function.kind {
                    Arc::make_mut(&mut only.function).kind = kind;
                }
            }
            if lines.is_empty() {
                binary.get_or_insert_with(|| unknown.clone());
            }
            locations.insert(location.id, Location::new(binary, offset, lines));
        }
        Ok(locations)
    }

    fn labels(&mut self, encoded: &[wire::Label]) -> Result<Labels, ReadError> {
        let mut labels = Vec::new();
        for label in encoded {
            let value = match label {
                wire::Label { number: 0, number_unit: 0, .. } | wire::Label { text: 1.., .. } => {
                    LabelValue::Text(self.string(label.text)?)
                }
                _ => LabelValue::Number { value: label.number, unit: self.string(label.number_unit)? },
            };
            labels.push((self.string(label.key)?, value));
        }
        labels.sort();
        Ok(labels.into())
    }
}

fn expanded_size(key: &StackKey) -> usize {
    let frames = key.stack.iter().map(|frame| frame.lines().len().max(1) * size_of_val(frame));
    let labels = key.labels.iter().map(|(name, value)| match value {
        LabelValue::Text(text) | LabelValue::Number { unit: text, .. } => name.len() + text.len() + 1,
    });
    size_of_val(key) + frames.chain(labels).sum::<usize>()
}

fn file_offset(address: u64, mapping: &wire::Mapping) -> u64 {
    address.checked_sub(mapping.memory_start).map_or(address, |inside| inside.wrapping_add(mapping.file_offset))
}
