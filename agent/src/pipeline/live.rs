//! The pipeline on the running kernel.

use std::sync::Arc;

use hotspur_profile::Event;

use super::resolver::Resolver;
use super::{Batch, Loss, Timestamp, now};
use crate::binary::{DebugFiles, KernelSymbols};
use crate::capture::{Availability, Capture, CaptureError, Stopper, UnwindChoice};
use crate::labels::Labeler;
use crate::memory::{self, Detail};
use crate::process::Process;
use crate::settings::Settings;
use crate::unwind::TableStore;

/// Yields a batch at least twice a second, until it is stopped and has yielded what was left.
pub struct Live {
    capture: Capture,
    resolver: Resolver,
    started: Timestamp,
}

impl Live {
    /// Sampling is on when this returns.
    pub fn start(settings: &Settings) -> Result<Self, CaptureError> {
        let debug_files = DebugFiles::new(settings.debuginfod.as_ref())
            .map_err(|source| CaptureError::system("set up debuginfod", source))?;
        let mut kernel = KernelSymbols::new();
        let mut capture = Capture::start(settings, || kernel.softirq_text())?;
        let started = now();
        let tables = TableStore::new(capture.table_budget, capture.kernel_tables.take())
            .map_err(|source| CaptureError::system("reserve memory for unwind tables", source))?;
        let mut resolver = Resolver::new(capture.events.clone(), settings.recursion, tables, kernel, debug_files);
        resolver.branch_filters = capture.branch_filters.clone();
        // Any others are read at their first sample.
        for pid in
            std::mem::take(&mut capture.first_pids).into_iter().take_while(|_| !memory::is_short_of(Detail::Caches))
        {
            resolver.processes.read_from_proc(pid, pid, started.as_nanos() as u64);
        }
        Ok(Self { capture, resolver, started })
    }

    /// Without this, every process is kept, under its executable's name.
    pub fn label_with(&mut self, labeler: Labeler) {
        self.resolver.labeler = Some(labeler);
    }

    /// Otherwise the first sample in the kernel holds up the others for it, at any time.
    pub fn read_kernel_symbols(&mut self) {
        self.resolver.kernel.symbols.read_now();
    }

    pub fn started(&self) -> Timestamp {
        self.started
    }

    pub fn events(&self) -> &[Arc<Event>] {
        &self.resolver.events
    }

    pub fn availability(&self) -> &[Availability] {
        &self.capture.availability
    }

    pub fn unwind_choice(&self) -> &UnwindChoice {
        &self.capture.unwind_choice
    }

    pub fn stopper(&self) -> Stopper {
        self.capture.stopper()
    }
}

impl Iterator for Live {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let drained = self.capture.receive()?;
        let mut batch = self.resolver.resolve(drained.records, drained.until);
        let loss =
            |(event, reason, count): (usize, _, _)| Loss { event: self.resolver.events[event].clone(), reason, count };
        batch.losses.extend(drained.losses.into_iter().map(loss));
        if drained.is_last {
            batch.late_names.extend(self.resolver.processes.iter_mut().filter_map(Process::late_names));
        }
        Some(batch)
    }
}
