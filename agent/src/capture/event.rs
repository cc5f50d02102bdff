//! From an event's name and rate to what `perf_event_open` is asked for.

use std::sync::Arc;

use hotspur_abi::arch::Registers;
use hotspur_abi::config::MAX_EVENTS;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::CaptureError;
use super::privileges::kernel_setting;
use crate::profile::Event;
use crate::settings::{EventSpec, Rate};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The kernel's timer goes no faster.
const MAX_FREQUENCY: u64 = 100_000;
const MAX_TIMER_PERIOD: u64 = 3600 * NANOS_PER_SECOND;

pub struct PerfEventSpec {
    pub event: Arc<Event>,
    pub timer_period: u64,
}

impl PerfEventSpec {
    pub fn for_all(specs: &[EventSpec]) -> Result<Vec<Self>, CaptureError> {
        if specs.is_empty() || specs.len() > MAX_EVENTS as usize {
            return Err(CaptureError::Event(format!("give between 1 and {MAX_EVENTS} events")));
        }
        specs.iter().map(Self::new).collect()
    }

    fn new(spec: &EventSpec) -> Result<Self, CaptureError> {
        if !matches!(spec.name.as_str(), "cpu" | "cpu-clock") {
            return Err(CaptureError::Event(format!("unknown event {:?}; use `cpu`", spec.name)));
        }
        let timer_period = match spec.rate {
            Rate::Frequency(hertz) => NANOS_PER_SECOND.checked_div(hertz).unwrap_or(u64::MAX),
            Rate::Period(nanos) => nanos,
        };
        if !(NANOS_PER_SECOND / MAX_FREQUENCY..=MAX_TIMER_PERIOD).contains(&timer_period) {
            return Err(CaptureError::Event(format!(
                "the cpu event's rate is out of range; give a frequency from 1 to {MAX_FREQUENCY} Hz, \
                 or a period from {} ns to an hour",
                NANOS_PER_SECOND / MAX_FREQUENCY
            )));
        }
        // The kernel lowers this limit by itself, so a rate that worked yesterday must not fail today.
        let allowed = kernel_setting("perf_event_max_sample_rate").map_or(MAX_FREQUENCY, |rate| rate.max(1) as u64);
        let shortest = NANOS_PER_SECOND / allowed;
        if timer_period < shortest {
            tracing::warn!("sampling at {allowed} Hz, which is all that kernel.perf_event_max_sample_rate allows");
        }
        let timer_period = timer_period.max(shortest);
        Ok(Self { event: Arc::new(Event::cpu(timer_period as i64)), timer_period })
    }

    /// On one busy CPU.
    pub fn samples_per_second(&self) -> u64 {
        NANOS_PER_SECOND.div_ceil(self.timer_period)
    }

    /// The kernel writes the fields asked for here only when the program wants a stack copy.
    pub fn attributes(&self, stack_copy: u32) -> perf_event_attr {
        let mut attr = software_event(sys::PERF_COUNT_SW_CPU_CLOCK);
        attr.__bindgen_anon_1.sample_period = self.timer_period;
        attr.sample_type = COPY_SAMPLE_TYPE;
        attr.sample_regs_user = Registers::PERF_MASK;
        attr.sample_stack_user = stack_copy & !7;
        attr
    }
}

pub const COPY_SAMPLE_TYPE: u64 = (sys::PERF_SAMPLE_IP
    | sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_REGS_USER
    | sys::PERF_SAMPLE_STACK_USER) as u64;

/// An event that counts nothing, and reports what processes do.
pub fn side_band_attributes() -> perf_event_attr {
    let mut attr = software_event(sys::PERF_COUNT_SW_DUMMY);
    attr.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_IDENTIFIER).into();
    attr.set_sample_id_all(1);
    // `mmap2` only chooses the record's form; `mmap` turns it on.
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr.set_ksymbol(1);
    attr
}

fn software_event(config: u32) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: sys::PERF_ATTR_SIZE_VER5,
        config: config.into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..perf_event_attr::default()
    };
    attr.set_disabled(1);
    attr.set_use_clockid(1);
    attr
}
