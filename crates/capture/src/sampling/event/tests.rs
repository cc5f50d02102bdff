//! The attributes for CPUs that the test machine may lack, from copies of the shape of their sysfs trees.
#![allow(unsafe_code, reason = "the attributes' unions hold plain integers, which the tests read")]

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;

use super::*;
use crate::Targets;

const INTEL_FORMAT: &str = "format/event=config:0-7 format/umask=config:8-15 format/ldlat=config1:0-15";
const BIG_CORE_LOADS: &str = "events/mem-loads=event=0xcd,umask=0x1,ldlat=3";

/// Each PMU's files are `path=contents`, with spaces between them.
fn sysfs(pmus: &[(&str, &[&str])]) -> TempDir {
    let devices = TempDir::new().unwrap();
    for (pmu, files) in pmus {
        for (file, contents) in
            files.iter().flat_map(|files| files.split(' ')).map(|file| file.split_once('=').unwrap())
        {
            let path = devices.path().join(pmu).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{contents}\n")).unwrap();
        }
    }
    devices
}

fn intel() -> TempDir {
    sysfs(&[("cpu", &["type=4", INTEL_FORMAT, BIG_CORE_LOADS]), ("software", &["type=1"])])
}

fn amd() -> TempDir {
    sysfs(&[("cpu", &["type=4 format/event=config:0-7,32-35"]), ("ibs_op", &["type=11 format/cnt_ctl=config:19"])])
}

fn hybrid() -> TempDir {
    sysfs(&[
        ("cpu_core", &["type=4 cpus=0-1", INTEL_FORMAT, BIG_CORE_LOADS, "events/mem-loads-aux=event=0x03,umask=0x82"]),
        ("cpu_atom", &["type=10 cpus=2,3", INTEL_FORMAT, "events/mem-loads=event=0xd0,umask=0x5,ldlat=3"]),
    ])
}

fn spec(name: &str) -> EventSpec {
    EventSpec { name: name.parse().unwrap(), rate: Rate::Period(1001), weights: false, branches: None }
}

/// `refuse` plays the kernel.
fn plan_all(
    devices: &TempDir,
    events: Vec<EventSpec>,
    tolerates_lacks: bool,
    refuse: impl Fn(&Variant) -> Option<i32>,
) -> Result<(Vec<PlannedEvent>, Vec<Availability>), String> {
    let try_open =
        |variant: &Variant, _| refuse(variant).map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)));
    Planner { try_open: &try_open, ..planner(devices) }
        .plan_all(&Settings { tolerates_lacks, ..Settings::new(Targets::default(), events) })
        .map_err(|error| error.to_string())
}

/// With a kernel that accepts everything.
fn planner(devices: &TempDir) -> Planner<'_> {
    Planner {
        devices: devices.path(),
        cpus: &[0, 1, 2, 3],
        stack_copy: 1024,
        try_open: &|_, _| Ok(()),
        try_in_cgroup: None,
        is_before: |_| false,
        copies: 1,
    }
}

fn planned_by(planner: &Planner, events: Vec<EventSpec>) -> Result<Vec<PlannedEvent>, String> {
    Ok(planner.plan_all(&Settings::new(Targets::default(), events)).map_err(|error| error.to_string())?.0)
}

fn plan(devices: &TempDir, spec: EventSpec, refuse: impl Fn(&Variant) -> Option<i32>) -> Result<Vec<Variant>, String> {
    Ok(plan_all(devices, vec![spec], false, refuse)?.0.remove(0).variants)
}

fn accepted(devices: &TempDir, name: &str) -> Vec<Variant> {
    plan(devices, spec(name), |_| None).unwrap()
}

/// The type, config, config1 and period.
fn numbers(attr: &sys::perf_event_attr) -> (u32, u64, u64, u64) {
    // SAFETY: every member of these unions is an initialised u64.
    unsafe { (attr.type_, attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_1.sample_period) }
}

#[test]
fn each_cpus_timer_has_a_period_of_its_own_within_a_thousandth() {
    let timer = EventSpec { rate: Rate::Frequency(1000), ..spec("cpu") };
    let planned = planned_by(&planner(&intel()), vec![timer, spec("cycles")]).unwrap();
    let periods =
        |event: usize| Vec::from_iter((0..256).map(|cpu| numbers(&planned[event].variant_for(cpu).unwrap().attr).3));
    assert_eq!(periods(0)[..4], [1_000_000, 1_000_618, 1_000_236, 1_000_854]);
    let distinct = BTreeSet::from_iter(periods(0));
    assert_eq!(distinct.range(1_000_000..1_001_000).count(), 256);
    assert_eq!(periods(1), [1001; 256]);
}

#[test]
fn intel_loads_are_precise_weighted_and_never_batched() {
    let [loads] = &accepted(&intel(), "mem-loads")[..] else { panic!("one kind of core") };
    assert_eq!((numbers(&loads.attr), loads.attr.precise_ip()), ((4, 0x01cd, 3, 1001), 3));
    // CALLCHAIN is bit 5, DATA_SRC 15 and WEIGHT_STRUCT 24; PERIOD, 8, and WEIGHT, 14, must be absent.
    assert_eq!(loads.attr.sample_type & (1 << 5 | 1 << 8 | 1 << 14 | 1 << 15 | 1 << 24), 1 << 5 | 1 << 15 | 1 << 24);
    assert_eq!((loads.attr.exclude_callchain_user(), loads.attr.exclude_callchain_kernel()), (0, 0));
    assert!(loads.leader.is_none());
    let planned = plan_all(&intel(), vec![spec("mem-loads"), spec("cycles")], false, |_| None).unwrap().0;
    assert_eq!([0, 1].map(|index| planned[index].event.weight_unit.as_deref()), [Some("cycles"), None]);

    let slow = &accepted(&intel(), "cpu/mem-loads,ldlat=30/upp")[0];
    assert_eq!(
        (numbers(&slow.attr), slow.attr.precise_ip(), slow.attr.exclude_kernel()),
        ((4, 0x01cd, 30, 1001), 2, 1)
    );
    assert!(slow.asks_for(sys::PERF_SAMPLE_WEIGHT_STRUCT));
}

#[test]
fn an_arm_core_is_asked_for_no_precision() {
    let arm = sysfs(&[("armv8_pmuv3_0", &["type=8 cpus=0-3 format/event=config:0-15"])]);
    for name in ["cycles", "instructions:pp", "r11"] {
        let event = &accepted(&arm, name)[0];
        assert_eq!((event.attr.precise_ip(), event.asks_for(sys::PERF_SAMPLE_CALLCHAIN)), (0, false), "{name}");
    }
}

#[test]
fn precision_and_the_weights_form_step_down() {
    let old = |variant: &Variant| {
        let too_precise = (variant.attr.precise_ip() > 1).then_some(libc::EOPNOTSUPP);
        variant.asks_for(sys::PERF_SAMPLE_WEIGHT_STRUCT).then_some(libc::EINVAL).or(too_precise)
    };
    let loads = &plan(&intel(), spec("mem-loads"), old).unwrap()[0];
    assert_eq!((loads.attr.precise_ip(), loads.asks_for(sys::PERF_SAMPLE_WEIGHT)), (1, true));

    let imprecise = |variant: &Variant| (variant.attr.precise_ip() > 0).then_some(libc::EOPNOTSUPP);
    let cycles = &plan(&intel(), spec("cycles"), imprecise).unwrap()[0];
    assert_eq!((numbers(&cycles.attr), cycles.asks_for(sys::PERF_SAMPLE_CALLCHAIN)), ((0, 0, 0, 1001), false));
}

#[test]
fn amd_loads_come_from_ibs_by_its_rules() {
    for name in ["mem-loads", "ibs_op", "ibs_op//"] {
        let ibs = &accepted(&amd(), name)[0];
        assert_eq!((numbers(&ibs.attr), ibs.attr.precise_ip(), ibs.is_ibs), ((11, 0, 0, 1008), 0, true));
        assert_eq!((ibs.attr.exclude_kernel(), ibs.attr.exclude_hv(), ibs.attr.exclude_guest()), (0, 0, 0));
        assert!(ibs.asks_for(sys::PERF_SAMPLE_WEIGHT_STRUCT) && ibs.asks_for(sys::PERF_SAMPLE_DATA_SRC));
        assert!(ibs.asks_for(sys::PERF_SAMPLE_CALLCHAIN));
    }
    assert_eq!(accepted(&amd(), "ibs_op/cnt_ctl/")[0].attr.config, 1 << 19);
    assert_eq!(accepted(&amd(), "cpu/event=0x28f/")[0].attr.config, 2 << 32 | 0x8f);
    assert!(plan(&amd(), spec("ibs_op:u"), |_| None).err().unwrap().contains("leave out the u or k"));
}

#[test]
fn each_kind_of_core_gets_its_own_encoding() {
    let [big, small] = &accepted(&hybrid(), "mem-loads")[..] else { panic!("two kinds of core") };
    assert_eq!((numbers(&big.attr), numbers(&small.attr)), ((4, 0x01cd, 3, 1001), (10, 0x05d0, 3, 1001)));
    assert_eq!((big.leader.as_ref().map(numbers), small.leader.is_some()), (Some((4, 0x8203, 0, 0)), false));
    assert_eq!(
        [0, 1, 2, 3].map(|cpu| (big.runs_on(cpu), small.runs_on(cpu))),
        [(true, false), (true, false), (false, true), (false, true)]
    );

    let configs = |name| {
        accepted(&hybrid(), name).iter().map(|variant| (variant.attr.type_, variant.attr.config)).collect::<Vec<_>>()
    };
    assert_eq!(configs("instructions"), [(0, 4 << 32 | 1), (0, 10 << 32 | 1)]);
    assert_eq!(configs("LLC-load-misses"), [(3, 4 << 32 | 0x1_0002), (3, 10 << 32 | 0x1_0002)]);
    assert_eq!(configs("r3c"), [(4, 0x3c), (10, 0x3c)]);
    assert_eq!(configs("cpu_atom/event=0x3c/"), [(10, 0x3c)]);

    let big_only = |variant: &Variant| variant.runs_on(2).then_some(libc::ENOENT);
    assert_eq!(plan(&hybrid(), spec("ref-cycles"), big_only).unwrap().len(), 1);
}

#[test]
fn what_is_lacking_is_named() {
    for (devices, name, lack) in [
        (sysfs(&[("software", &["type=1"])]), "cycles", "no hardware counters"),
        (intel(), "ibs_op", "no PMU named ibs_op"),
        (intel(), "mem-stores", "lists no mem-stores"),
        (intel(), "cpu/evnt=1/", "no event or term `evnt`"),
        (intel(), "cpu/event=0x100/", "too large"),
        (intel(), "cpu/event=x/", "needs a number"),
    ] {
        let error = plan(&devices, spec(name), |_| None).err().unwrap();
        assert!(error.contains(name) && error.contains(lack), "{error}");
    }
}

#[test]
fn without_branch_hardware_an_agent_keeps_the_samples() {
    let events = || vec![EventSpec { branches: Some("any,u".parse().unwrap()), ..spec("cycles") }, spec("mem-stores")];
    let with_lbr = plan_all(&intel(), events(), true, |_| None).unwrap().0;
    assert_eq!(with_lbr[0].variants[0].attr.branch_sample_type, 0b1001);
    assert!(with_lbr[0].variants[0].asks_for(1 << 11));

    let no_lbr = |variant: &Variant| variant.asks_for(sys::PERF_SAMPLE_BRANCH_STACK).then_some(libc::EOPNOTSUPP);
    assert!(plan_all(&intel(), events(), false, no_lbr).err().unwrap().contains("cannot record branches with cycles"));
    let (planned, availability) = plan_all(&intel(), events(), true, no_lbr).unwrap();
    let states: Vec<_> = availability.iter().map(|event| (event.samples, event.branches)).collect();
    assert_eq!((planned.len(), states), (1, vec![(true, Some(false)), (false, None)]));
}

#[test]
fn amd_branch_records_never_go_to_ibs() {
    let with_branches = |name| EventSpec { branches: Some(BranchFilter::any()), ..spec(name) };
    // Before 6.8, IBS takes precisions 1 and 2 whether or not branches are asked for.
    let old = |variant: &Variant| (variant.attr.precise_ip() > 2).then_some(libc::EOPNOTSUPP);
    let precision = |devices, spec| plan(&devices, spec, old).unwrap()[0].attr.precise_ip();
    assert_eq!(["cycles", "cycles:pp", "rc1"].map(|name| precision(amd(), with_branches(name))), [0; 3]);
    assert_eq!((precision(amd(), spec("cycles")), precision(intel(), with_branches("cycles"))), (2, 2));
    for name in ["ibs_op", "mem-loads"] {
        assert!(plan(&amd(), with_branches(name), old).err().unwrap().contains("IBS records no branches"));
    }
}

#[test]
fn a_cgroup_gets_the_precision_that_its_kernel_allows() {
    let devices = amd();
    let in_cgroup = |name, code| {
        let refuse_ibs = |variant: &Variant, _| match variant.is_ibs || variant.attr.precise_ip() > 0 {
            true => Err(io::Error::from_raw_os_error(code)),
            false => Ok(()),
        };
        let planner = Planner { try_in_cgroup: Some(&refuse_ibs), ..planner(&devices) };
        planned_by(&planner, vec![spec(name)]).map(|planned| planned[0].variants[0].attr.precise_ip())
    };
    assert_eq!(in_cgroup("cycles", libc::EINVAL), Ok(0));
    assert!(in_cgroup("mem-loads", libc::EINVAL).unwrap_err().contains("cannot sample a cgroup"));
    // A cgroup without the perf_event controller says nothing about the event.
    assert_eq!(in_cgroup("cycles:pp", libc::ENOENT), Ok(2));
}

#[test]
fn call_records_that_a_context_switch_clears_are_warned_of() {
    let devices = intel();
    let caveat = |filter: &str, is_before| {
        let event = EventSpec { branches: Some(filter.parse().unwrap()), ..spec("cycles") };
        planned_by(&Planner { is_before, ..planner(&devices) }, vec![event]).unwrap()[0].caveat
    };
    assert!(caveat("stack", |version| (6, 14, 0) < version).unwrap().contains("loses a thread's callers"));
    assert_eq!(caveat("stack", |version| (6, 15, 0) < version), None);
    assert_eq!(caveat("any", |version| (6, 14, 0) < version), None);
}

#[test]
fn events_do_not_crowd_onto_the_one_most_precise_counter() {
    let precisions = |devices: TempDir, copies, names: &[&str]| {
        let events = names.iter().map(|name| spec(name)).collect();
        let planned = planned_by(&Planner { copies, ..planner(&devices) }, events).unwrap();
        Vec::from_iter(planned.iter().map(|event| event.variants[0].attr.precise_ip()))
    };
    assert_eq!(precisions(intel(), 1, &["cycles", "page-faults"]), [3, 0]);
    assert_eq!(precisions(intel(), 1, &["cycles", "mem-loads", "instructions:ppp"]), [2, 2, 3]);
    assert_eq!(precisions(intel(), 2, &["cycles"]), [2]);
    assert_eq!(precisions(amd(), 1, &["cycles", "mem-loads"]), [0, 0]);
    assert_eq!(precisions(amd(), 1, &["cycles:pp", "instructions"]), [2, 0]);
}

#[test]
fn only_counters_are_asked_how_long_they_ran() {
    let event = |name| EventSpec { rate: Rate::Period(10_000_000), ..spec(name) };
    let planned = planned_by(&planner(&intel()), ["cycles", "cpu", "off-cpu"].map(event).into()).unwrap();
    // TOTAL_TIME_ENABLED is bit 0, and TOTAL_TIME_RUNNING bit 1.
    assert_eq!(Vec::from_iter(planned.iter().map(|event| event.variants[0].attr.read_format)), [0b11, 0, 0]);
}
