//! Names kernel frames, each address once.

use std::sync::Arc;

use hotspur_profile::Location;
use rustc_hash::FxHashMap;

use super::recorded_kernel::RecordedKernel;
use crate::binary::KernelSymbols;
use crate::records::MappedCode;

const MAX_LOCATIONS: usize = 50_000;

pub struct KernelFrames {
    pub symbols: KernelSymbols,
    /// `None` for live samples.
    pub recorded: Option<RecordedKernel>,
    /// By address, and whether it is a return address.
    locations: FxHashMap<(u64, bool), Arc<Location>>,
    generation: u64,
}

impl KernelFrames {
    pub fn new(symbols: KernelSymbols) -> Self {
        Self { symbols, recorded: None, locations: FxHashMap::default(), generation: 0 }
    }

    pub fn map(&mut self, mapped: &MappedCode) {
        self.recorded.iter_mut().for_each(|kernel| kernel.map(mapped));
        self.locations.clear();
    }

    pub fn register(&mut self, address: u64, len: u32, name: &str) {
        let Some(kernel) = &mut self.recorded else { return self.symbols.register(address, len, name) };
        kernel.register(address, len, name);
        self.locations.clear();
    }

    pub fn unregister(&mut self, address: u64) {
        let Some(kernel) = &mut self.recorded else { return self.symbols.unregister(address) };
        kernel.unregister(address);
        self.locations.clear();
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
                let instruction = address.wrapping_sub(is_return.into());
                let (binary, offset, lines) = match &mut self.recorded {
                    Some(kernel) => kernel.resolve(instruction, &mut self.symbols),
                    None => self.symbols.resolve(instruction),
                };
                // Offset 0 stands for a hidden address.
                Location::new(Some(binary), offset.wrapping_add(u64::from(is_return && offset != 0)), lines)
            };
            locations.push(self.locations.entry((address, is_return)).or_insert_with(name).clone());
        }
    }
}
