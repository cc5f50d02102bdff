//! The kernel programs themselves: which of them may meet on a CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use aya::maps::{Map, MapData, MapInfo, PerCpuArray, PerCpuValues};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::harness::{Agent, HOTSPUR, Process, Program, wait_until};

/// The first bytes of a relocatable ELF file for BPF.
const OBJECT_START: &[u8] = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\xf7\0";

/// hotspur's bytes, and where the BPF object starts in them.
fn binary_and_object() -> (Vec<u8>, usize) {
    let binary = fs::read(HOTSPUR).unwrap();
    let start = (0..binary.len()).step_by(4).find(|at| binary[*at] == 0x7f && binary[*at..].starts_with(OBJECT_START));
    (binary, start.unwrap())
}

/// An NMI can interrupt a hook at any instruction, while the kernel runs only one perf event program at a time.
#[test]
fn no_hook_shares_a_ring_or_the_scratch_space_with_samples_unguarded() {
    let (binary, start) = binary_and_object();
    let object = object::File::parse(&binary[start..]).unwrap();
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for section in object.sections().filter(|section| section.kind() == object::SectionKind::Text) {
        for (_, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let map = object.symbol_by_index(symbol).unwrap().name().unwrap();
            users.entry(map).or_default().insert(section.name().unwrap());
        }
    }
    let users_of = |map| Vec::from_iter(users[map].iter().copied());
    assert_eq!(users_of("SAMPLES"), ["perf_event", "raw_tp/sched_switch"]);
    assert_eq!(users_of("RING_BUSY"), users_of("SAMPLES"));
    assert_eq!(users_of("DOORBELL"), ["raw_tp/sched_process_exec"]);
    for map in ["SCRATCH", "AYA_LOGS", "DROPPED", "WAIT_IS_STARTING"] {
        assert_eq!(users_of(map), ["perf_event"], "{map}");
    }
}

/// It takes a hardware counter to interrupt a write, so this sets the mark that the write would have set.
#[test]
fn a_sample_that_finds_the_ring_busy_is_dropped_and_counted() {
    let workload = Process::spawn(Program::new("deep.c").command().arg("3"));
    let agent = Agent::on(&[&workload], "");
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", agent.process.pid())).unwrap();
    let descriptors = descriptors.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    let mut maps =
        descriptors.filter_map(|text| text.lines().find_map(|line| line.strip_prefix("map_id:")?.trim().parse().ok()));
    let id = maps.find(|id| MapInfo::from_id(*id).unwrap().name() == b"RING_BUSY").unwrap();
    let mut marks = PerCpuArray::<_, u64>::try_from(Map::PerCpuArray(MapData::from_id(id).unwrap())).unwrap();
    let mut set_busy = |mark| {
        marks.set(0, PerCpuValues::try_from(vec![mark; aya::util::nr_cpus().unwrap()]).unwrap(), 0).unwrap();
    };
    let lost = |reason| agent.metrics().sum("hotspur_samples_lost_total", &[("reason", reason)]);
    let kept = || agent.metrics().sum("hotspur_samples_total", &[]);
    assert_eq!(lost("ring_busy"), 0.0);

    set_busy(1);
    wait_until("samples to be dropped", || lost("ring_busy") > 100.0);
    agent.profile(1);
    let (kept_before, lost_before) = (kept(), lost("ring_busy"));
    wait_until("more to be dropped", || lost("ring_busy") > lost_before + 100.0);
    assert_eq!((kept(), lost("ring_full")), (kept_before, 0.0));
    set_busy(0);
    wait_until("samples to be kept again", || kept() > kept_before);
}
