//! pprof with the sample types that another system expects, and nothing of hotspur's own.

use prost::Message;

use super::{encode, wire};
use crate::{Profile, Totals};

/// One of a stack's totals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Samples,
    Period,
}

impl Quantity {
    pub fn of(self, totals: &Totals) -> i64 {
        match self {
            Self::Samples => totals.samples,
            Self::Period => totals.period,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SampleType {
    pub name: String,
    pub unit: String,
}

/// Encodes a profile of one event, uncompressed.
pub fn encode_as(profile: &Profile, columns: &[(Quantity, SampleType)], period: Option<&(SampleType, i64)>) -> Vec<u8> {
    let mut message = encode::encode(profile);
    for comment in std::mem::take(&mut message.comment) {
        message.string_table[comment as usize].clear();
    }
    let strings = &mut message.string_table;
    let mut index = |text: &str| {
        let known = strings.iter().position(|string| string == text.as_bytes());
        known.unwrap_or_else(|| {
            strings.push(text.into());
            strings.len() - 1
        }) as i64
    };
    let mut value_type = |of: &SampleType| wire::PprofValueType { name: index(&of.name), unit: index(&of.unit) };
    message.sample_type = columns.iter().map(|(_, of)| value_type(of)).collect();
    message.period_type = period.map(|(of, _)| value_type(of));
    message.period = period.map_or(0, |(_, period)| *period);
    message.default_sample_type = 0;
    for sample in &mut message.sample {
        // An event's columns start with these two, in the order of `Quantity`.
        sample.value = columns.iter().map(|(quantity, _)| sample.value[*quantity as usize]).collect();
    }
    message.encode_to_vec()
}
