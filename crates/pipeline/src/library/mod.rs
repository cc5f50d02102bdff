//! What is known of the code behind mappings. What is not known yet is asked of the loaders, and is `Pending`.

mod binary;
mod jit;
mod openings;
mod questions;
mod readings;
mod shelf;

use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

pub use binary::LoadedBinary;
use hotspur_memory::{Detail, MemoryBudget};
pub use jit::JitCode;
pub use openings::FileSlot;

use self::jit::PerfMaps;
use self::openings::Openings;
use self::readings::Readings;
use self::shelf::Shelf;
use crate::loaders::{Loaders, Patience};
use crate::tracker::{Backing, Mapping};
use crate::{Machine, MappedFile, Relatives, TableStore};

/// Where the names and rules of a mapping's code come from.
#[derive(Clone)]
pub enum CodeSource {
    Binary(Rc<LoadedBinary>),
    /// The perf map of its process.
    Jit,
}

pub struct CodeLibrary {
    pub readings: Readings,
    pub perf_maps: PerfMaps,
    openings: Openings,
    shelf: Shelf,
    vdso: Rc<FileSlot>,
    /// A 32-bit process has another vDSO than ours, so this one gives no names.
    vdso32: Rc<FileSlot>,
}

impl CodeLibrary {
    pub fn new(machine: &Arc<dyn Machine>, loaders: &Rc<Loaders>, budget: &MemoryBudget) -> Self {
        let mut shelf = Shelf::new(loaders, budget);
        Self {
            readings: Readings::new(loaders),
            perf_maps: PerfMaps::new(machine, loaders, budget),
            openings: Openings::new(machine, loaders),
            vdso: FileSlot::new(MappedFile::vdso("[vdso]")),
            vdso32: FileSlot::without_names(MappedFile::vdso("[vdso32]"), &mut shelf),
            shelf,
        }
    }

    fn slot<'a>(&'a self, mapping: &'a Mapping) -> Option<&'a Rc<FileSlot>> {
        match &mapping.backing {
            Backing::File(slot) => Some(slot),
            Backing::Vdso if mapping.addresses.end <= 1 << 32 => Some(&self.vdso32),
            Backing::Vdso => Some(&self.vdso),
            Backing::Anonymous => None,
        }
    }

    /// Has the mapping's file opened, if this is its first use.
    pub fn source(&mut self, mapping: &Mapping, relatives: &Relatives, patience: &mut Patience) -> Poll<CodeSource> {
        let Some(slot) = self.slot(mapping).cloned() else { return Poll::Ready(CodeSource::Jit) };
        self.openings.source(&slot, relatives, &mut self.shelf, patience)
    }

    /// `None` unless it is known already.
    pub fn known_source(&self, mapping: &Mapping) -> Option<CodeSource> {
        self.slot(mapping).map_or(Some(CodeSource::Jit), |slot| slot.known_source())
    }

    /// Takes in what the loaders have answered.
    pub fn receive(&mut self, tables: &mut TableStore) {
        self.openings.receive(&mut self.shelf, &mut self.readings, tables);
        self.readings.receive(&mut self.shelf, tables);
        self.perf_maps.receive();
    }

    /// Keeps the caches within their bounds, and takes in what has improved. Call it once a second.
    pub fn sweep(&mut self, tables: &mut TableStore) {
        for binary in self.shelf.sweep() {
            self.readings.look_after(&binary, &mut self.shelf, tables);
        }
    }

    pub fn relieve(&mut self, detail: Detail) {
        self.shelf.relieve(detail);
    }
}
