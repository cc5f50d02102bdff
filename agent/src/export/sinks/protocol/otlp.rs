//! OTLP profiles over HTTP.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::{Duration, SystemTime};

use hotspur_profile::pprof::SampleType;
use hotspur_profile::{BinaryId, Function, Location, SERVICE_LABEL};
use prost::Message;
use rustc_hash::FxHashMap;

use super::labels::PART_LABEL;
use super::naming::Naming;
use super::{ProfilePart, identity, otlp_wire as wire};
use crate::config::SinkKind;
use crate::export::sinks::answer::{CollectorAnswer, Fault, SendFailure};

const SERVICE_ATTRIBUTE: &str = "service.name";
const BUILD_ID_ATTRIBUTE: &str = "process.executable.build_id.gnu";

pub fn encode(part: &ProfilePart) -> Vec<u8> {
    let Naming { columns, period, .. } = Naming::of(SinkKind::Otlp, part.samples());
    let (quantity, sample_type) = &columns[0];
    let nanos = |duration: Duration| u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
    let since_epoch = part.profile.start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());

    let mut tables = DictionaryTables::default();
    // Sorted, so that a repeat has the same bytes and identity.
    let stacks = BTreeMap::from_iter(&part.samples().stacks);
    let mut samples = Vec::new();
    for (key, totals) in stacks {
        let locations = key.stack.iter().map(|location| tables.location(location)).collect();
        samples.push(wire::OtlpSample {
            stack: tables.stacks.index(wire::OtlpStack { locations }),
            values: vec![quantity.of(totals)],
        });
    }
    let profile = wire::OtlpProfile {
        sample_type: Some(tables.value_type(sample_type)),
        samples,
        time_unix_nano: since_epoch.map_or(0, nanos),
        duration_nano: nanos(part.profile.duration),
        period_type: period.as_ref().map(|(of, _)| tables.value_type(of)),
        period: period.map_or(0, |(_, period)| period),
        profile_id: Vec::new(),
    };
    let scope = wire::OtlpScope { name: "hotspur".into(), version: env!("CARGO_PKG_VERSION").into() };
    let resource_profiles =
        wire::ResourceProfiles { resource: resource(part), scope_profiles: wire::ScopeProfiles { scope, profile } };
    let mut request = wire::OtlpRequest { resource_profiles, dictionary: tables.finish() };
    request.resource_profiles.scope_profiles.profile.profile_id = identity(&request.encode_to_vec()).into();
    request.encode_to_vec()
}

fn resource(part: &ProfilePart) -> wire::Resource {
    let mut labels = part.profile.labels.clone();
    if let Some(service) = labels.remove(SERVICE_LABEL) {
        labels.entry(SERVICE_ATTRIBUTE.into()).or_insert(service);
    }
    if part.number > 0 {
        labels.insert(PART_LABEL.into(), part.number.to_string());
    }
    let attribute = |(key, string_value)| wire::KeyValue { key, value: wire::AnyValue { string_value } };
    wire::Resource { attributes: labels.into_iter().map(attribute).collect() }
}

pub fn judge(mut answer: CollectorAnswer) -> Result<(), SendFailure> {
    if !answer.status.is_success() {
        if let Ok(status) = wire::OtlpStatus::decode(answer.body.as_slice()) {
            answer.body = status.message.into();
        }
        return answer.judge_http();
    }
    match wire::OtlpResponse::decode(answer.body.as_slice()).ok().and_then(|response| response.partial_success) {
        Some(partial) if partial.rejected_profiles > 0 => {
            Err(SendFailure::new(Fault::Rejected, format!("the collector rejected it: {}", partial.error_message)))
        }
        _ => Ok(()),
    }
}

/// Holds each value once, and the zero value at index 0.
struct DictionaryTable<T>(FxHashMap<T, i32>);

impl<T: Default + Eq + Hash> Default for DictionaryTable<T> {
    fn default() -> Self {
        Self([(T::default(), 0)].into_iter().collect())
    }
}

impl<T: Eq + Hash> DictionaryTable<T> {
    fn index(&mut self, value: T) -> i32 {
        let next = self.0.len() as i32;
        *self.0.entry(value).or_insert(next)
    }

    fn finish(self) -> Vec<T> {
        let mut entries = Vec::from_iter(self.0);
        entries.sort_unstable_by_key(|(_, index)| *index);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}

#[derive(Default)]
struct DictionaryTables<'a> {
    strings: DictionaryTable<String>,
    attributes: DictionaryTable<wire::OtlpAttribute>,
    mappings: DictionaryTable<wire::OtlpMapping>,
    functions: DictionaryTable<wire::OtlpFunction>,
    locations: DictionaryTable<wire::OtlpLocation>,
    stacks: DictionaryTable<wire::OtlpStack>,
    known_locations: FxHashMap<&'a Location, i32>,
}

impl<'a> DictionaryTables<'a> {
    fn string(&mut self, text: &str) -> i32 {
        self.strings.index(text.into())
    }

    fn value_type(&mut self, of: &SampleType) -> wire::OtlpValueType {
        wire::OtlpValueType { name: self.string(&of.name), unit: self.string(&of.unit) }
    }

    fn location(&mut self, location: &'a Location) -> i32 {
        if let Some(&index) = self.known_locations.get(location) {
            return index;
        }
        let mut line =
            |function: &Function, line: u32| wire::OtlpLine { function: self.function(function), line: line.into() };
        let lines = match location.lines() {
            // Backends drop or lump together frames without a function.
            [] => vec![line(&Function::named(location.function_names().collect::<String>()), 0)],
            lines => lines.iter().map(|at| line(&at.function, at.line)).collect(),
        };
        let mapping = location.binary().map_or(0, |binary| self.mapping(binary));
        let index = self.locations.index(wire::OtlpLocation { mapping, address: location.offset(), lines });
        self.known_locations.insert(location, index);
        index
    }

    fn function(&mut self, function: &Function) -> i32 {
        let function = wire::OtlpFunction {
            name: self.string(&function.name),
            system_name: self.string(&function.system_name),
            filename: self.string(&function.file),
            start_line: function.start_line.into(),
        };
        self.functions.index(function)
    }

    fn mapping(&mut self, binary: &BinaryId) -> i32 {
        let build_id = (!binary.build_id.is_empty()).then(|| {
            let (key, string_value) = (self.string(BUILD_ID_ATTRIBUTE), binary.build_id.clone());
            self.attributes.index(wire::OtlpAttribute { key, value: Some(wire::AnyValue { string_value }) })
        });
        // Addresses are file offsets, so each mapping spans them all.
        let mapping = wire::OtlpMapping {
            memory_limit: u64::MAX,
            filename: self.string(&binary.path),
            attributes: Vec::from_iter(build_id),
        };
        self.mappings.index(mapping)
    }

    fn finish(self) -> wire::Dictionary {
        wire::Dictionary {
            mappings: self.mappings.finish(),
            locations: self.locations.finish(),
            functions: self.functions.finish(),
            links: vec![()],
            strings: self.strings.finish(),
            attributes: self.attributes.finish(),
            stacks: self.stacks.finish(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_success_is_final_unless_it_is_only_a_warning() {
        let fault = |body: &[u8]| {
            let answer =
                CollectorAnswer { status: reqwest::StatusCode::OK, headers: Default::default(), body: body.into() };
            judge(answer).err().map(|failure| failure.fault)
        };
        assert_eq!(fault(b"\x0a\x06\x08\x01\x12\x02no"), Some(Fault::Rejected));
        assert_eq!([fault(b"\x0a\x04\x12\x02hm"), fault(b"")], [None; 2]);
    }
}
