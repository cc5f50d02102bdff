//! What `perf_event_open` is asked for.

use std::ops::RangeInclusive;
use std::path::Path;

use hotspur_abi::arch::Processor;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::name::{EventSource, Privilege};
use super::pmu::{Configs, Pmu};
use crate::{EventSpec, Rate};

pub const NO_PMU: &str = "this machine has no hardware counters (PMU), as is usual in a virtual machine";

/// An event as one kind of CPU counts it.
#[derive(Clone)]
pub struct Variant {
    /// `None` for all.
    pub cpus: Option<Vec<RangeInclusive<u32>>>,
    pub attr: perf_event_attr,
    /// An event that must lead its group.
    pub leader: Option<perf_event_attr>,
    /// Whether it is AMD's instruction-based sampling (IBS), which is precise without `precise_ip`.
    pub is_ibs: bool,
}

impl Variant {
    pub fn runs_on(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.iter().any(|range| range.contains(&cpu)))
    }

    pub fn asks_for(&self, sample_bits: u32) -> bool {
        self.attr.sample_type & u64::from(sample_bits) != 0
    }

    /// Sets `precise_ip`, and asks for call chains if the event is precise. The kernel attaches a BPF program that
    /// reads stacks to a precise event only then. Call chains also keep Intel's PEBS from batching samples, of which
    /// the program would see only the last.
    ///
    /// IBS needs them too: only then is its stack taken from the interrupt's registers. Otherwise its ip is paired with
    /// a later stack.
    pub fn set_precision(&mut self, level: u64) {
        self.attr.set_precise_ip(level);
        self.attr.sample_type &= !u64::from(sys::PERF_SAMPLE_CALLCHAIN);
        self.attr.sample_type |= if level > 0 || self.is_ibs { sys::PERF_SAMPLE_CALLCHAIN.into() } else { 0 };
    }
}

/// The best form of the event for each kind of CPU, or what the machine lacks.
pub fn variants(spec: &EventSpec, rate: Rate, stack_copy: u32, devices: &Path) -> Result<Vec<Variant>, String> {
    let on = |pmu: Option<&Pmu>, type_id, configs| variant(spec, rate, stack_copy, pmu, type_id, configs);
    let software = |config: u32| Ok(vec![on(None, sys::PERF_TYPE_SOFTWARE, [config.into(), 0, 0])?]);
    let by_terms = |pmu: &Pmu, terms: &str| on(Some(pmu), pmu.type_id, pmu.encode(terms)?);
    let cores = || Some(Pmu::cores(devices)).filter(|cores| !cores.is_empty()).ok_or(NO_PMU);
    match &spec.name.source {
        EventSource::Timer => software(sys::PERF_COUNT_SW_CPU_CLOCK),
        EventSource::OffCpu => software(sys::PERF_COUNT_SW_CONTEXT_SWITCHES),
        EventSource::Software(config) => software(*config),
        EventSource::Generic(type_id, config) => {
            let cores = cores()?;
            // On a hybrid CPU, the config's upper half says which PMU is meant.
            let pmu_bits = |pmu: &Pmu| if cores.len() > 1 { u64::from(pmu.type_id) << 32 } else { 0 };
            cores.iter().map(|pmu| on(Some(pmu), *type_id, [config | pmu_bits(pmu), 0, 0])).collect()
        }
        EventSource::Raw(config) => cores()?.iter().map(|pmu| on(Some(pmu), pmu.type_id, [*config, 0, 0])).collect(),
        EventSource::CoreAlias(alias) => {
            let listing: Vec<_> = cores()?.into_iter().filter(|pmu| pmu.alias(alias).is_some()).collect();
            match Pmu::named(devices, "ibs_op").filter(|_| alias == "mem-loads") {
                _ if !listing.is_empty() => listing.iter().map(|pmu| by_terms(pmu, alias)).collect(),
                Some(ibs) => Ok(vec![by_terms(&ibs, "")?]),
                None => Err(format!("this CPU's PMU lists no {alias} event, which takes Intel's PEBS or AMD's IBS")),
            }
        }
        EventSource::Pmu { pmu, terms } => match Pmu::named(devices, pmu) {
            Some(pmu) => Ok(vec![by_terms(&pmu, terms)?]),
            None if pmu == "cpu" => cores()?.iter().map(|pmu| by_terms(pmu, terms)).collect(),
            None => {
                Err(format!("this machine has no PMU named {pmu}; {} lists those that it has", super::pmu::DEVICES))
            }
        },
    }
}

fn variant(
    spec: &EventSpec,
    rate: Rate,
    stack_copy: u32,
    pmu: Option<&Pmu>,
    type_id: u32,
    configs: Configs,
) -> Result<Variant, String> {
    let is_ibs = pmu.is_some_and(|pmu| pmu.name.starts_with("ibs_"));
    let mut attr = base(type_id, configs);
    match rate {
        Rate::Frequency(hertz) => {
            attr.set_freq(1);
            attr.__bindgen_anon_1.sample_freq = hertz;
        }
        Rate::Period(period) => {
            attr.__bindgen_anon_1.sample_period = period.next_multiple_of(if is_ibs { 16 } else { 1 })
        }
    }
    // These are written only when the program wants a stack copy. PERIOD is not among them, since with it
    // a software event would make a sample of every occurrence.
    let mut sample_type = sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
    sample_type |= sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER;
    (attr.sample_regs_user, attr.sample_stack_user) = (Processor::NATIVE.perf_registers(), stack_copy & !7);

    let is_listed = |alias| {
        let listed = pmu.and_then(|pmu| pmu.alias(alias).and_then(|_| pmu.encode(alias).ok()));
        listed.is_some_and(|listed| listed[0] == configs[0])
    };
    let measures_memory =
        is_listed("mem-loads") || is_listed("mem-stores") || pmu.is_some_and(|pmu| pmu.name == "ibs_op");
    if spec.name.source != EventSource::OffCpu && (spec.weights || measures_memory) {
        sample_type |= sys::PERF_SAMPLE_WEIGHT_STRUCT | sys::PERF_SAMPLE_DATA_SRC;
    }
    if let Some(filter) = spec.branches {
        // Linux before 6.8 opens such an event, and leaves the records out.
        if is_ibs {
            return Err("AMD's IBS records no branches; use an event such as cycles".into());
        }
        sample_type |= sys::PERF_SAMPLE_BRANCH_STACK;
        attr.branch_sample_type = filter.bits();
    }
    attr.sample_type = sample_type.into();

    attr.set_exclude_kernel((spec.name.only == Some(Privilege::User)).into());
    attr.set_exclude_user((spec.name.only == Some(Privilege::Kernel)).into());
    if let Some(ibs) = pmu.filter(|_| is_ibs && spec.name.only.is_some()) {
        if !ibs.has_term("swfilt") {
            return Err("IBS cannot tell user from kernel code on this kernel; leave out the u or k".into());
        }
        attr.__bindgen_anon_4.config2 = configs[2] | ibs.encode("swfilt")?[2];
    }

    let needs_leader = pmu.filter(|pmu| is_listed("mem-loads") && pmu.alias("mem-loads-aux").is_some());
    let leader = needs_leader.map(|pmu| pmu.encode("mem-loads-aux")).transpose()?.map(|configs| base(type_id, configs));
    let leader = leader.or_else(|| (spec.name.source == EventSource::OffCpu).then(after_each_switch));
    let mut variant = Variant { cpus: pmu.and_then(|pmu| pmu.cpus.clone()), attr, leader, is_ibs };
    if let Some(pmu) = pmu {
        variant.set_precision(if is_ibs || pmu.is_arms() { 0 } else { spec.name.precision.unwrap_or(3).into() });
    }
    Ok(variant)
}

/// The event for the BPF program that starts a wait's clock, which must run after the sampler. The kernel runs software
/// events in the reverse of the order in which it scheduled them, and schedules a group's leader first. So this one is
/// made the sampler's leader.
fn after_each_switch() -> perf_event_attr {
    let mut attr = base(sys::PERF_TYPE_SOFTWARE, [sys::PERF_COUNT_SW_CONTEXT_SWITCHES.into(), 0, 0]);
    attr.__bindgen_anon_1.sample_period = 1;
    attr
}

/// An event that counts nothing, and reports what processes do.
pub fn side_band() -> perf_event_attr {
    let mut attr = base(sys::PERF_TYPE_SOFTWARE, [sys::PERF_COUNT_SW_DUMMY.into(), 0, 0]);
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

fn base(type_id: u32, [config, config1, config2]: Configs) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: type_id,
        size: sys::PERF_ATTR_SIZE_VER5,
        config,
        clockid: libc::CLOCK_MONOTONIC,
        ..perf_event_attr::default()
    };
    attr.__bindgen_anon_3.config1 = config1;
    attr.__bindgen_anon_4.config2 = config2;
    attr.set_disabled(1);
    attr.set_use_clockid(1);
    attr
}
