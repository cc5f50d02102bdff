//! The functions that symbol tables have named so far. A further address in one then takes no demangling.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hotspur_profile::Function;

/// Past this many, all are forgotten.
const MAX_RANGES: usize = 1 << 16;

/// By the start of a range of link-time addresses: its end, and its function.
#[derive(Default)]
pub struct NamedRanges(BTreeMap<u64, (u64, Arc<Function>)>);

impl NamedRanges {
    pub fn find(&self, address: u64) -> Option<Arc<Function>> {
        let (_, (end, function)) = self.0.range(..=address).next_back()?;
        (address < *end).then(|| function.clone())
    }

    pub fn add(&mut self, range: Range<u64>, function: Arc<Function>) {
        if self.0.len() >= MAX_RANGES {
            self.0.clear();
        }
        self.0.insert(range.start, (range.end, function));
    }
}
