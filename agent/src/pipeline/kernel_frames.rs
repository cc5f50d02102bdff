//! Names kernel frames, each address once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::binary::KernelSymbols;
use crate::profile::Location;

const MAX_LOCATIONS: usize = 50_000;

pub struct KernelFrames {
    pub symbols: KernelSymbols,
    /// By address, and whether it is a return address.
    locations: FxHashMap<(u64, bool), Arc<Location>>,
    generation: u64,
}

impl KernelFrames {
    pub fn new(symbols: KernelSymbols) -> Self {
        Self { symbols, locations: FxHashMap::default(), generation: 0 }
    }

    /// Appends a stack's locations.
    pub fn name(&mut self, stack: &[u64], locations: &mut Vec<Arc<Location>>) {
        if stack.is_empty() {
            return;
        }
        let generation = self.symbols.generation();
        if std::mem::replace(&mut self.generation, generation) != generation || self.locations.len() >= MAX_LOCATIONS {
            self.locations.clear();
        }
        for (depth, &address) in stack.iter().enumerate() {
            let is_return = depth > 0;
            let name = || {
                let (binary, offset, lines) = self.symbols.resolve(address.wrapping_sub(is_return.into()));
                // Offset 0 stands for a hidden address.
                Location::new(Some(binary), offset + u64::from(is_return && offset != 0), lines)
            };
            locations.push(self.locations.entry((address, is_return)).or_insert_with(name).clone());
        }
    }
}
