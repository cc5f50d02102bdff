use std::io::Write;

use hotspur_abi::arch::{Processor, Registers};
use hotspur_profile::Location;

use super::*;
use crate::machine::example::{ExampleMachine, mapped};
use crate::records::{StackCopy, UserStack};
use crate::{ProcessFacts, reason};

const CODE: u64 = 1 << 40;
const SECOND: u64 = 1_000_000_000;

struct Bench {
    machine: Arc<ExampleMachine>,
    pipeline: Pipeline,
    time: u64,
}

impl Bench {
    fn new(has_threads: bool) -> Self {
        let machine = Arc::new(ExampleMachine::default());
        let options = PipelineOptions {
            recursion: Recursion::Keep,
            plumbing: Plumbing::Hide,
            plans: None,
            tables: TableStore::new(1 << 20, None).unwrap(),
            budget: MemoryBudget::unlimited(),
            mounts: has_threads.then(|| machine.clone() as Arc<dyn Mounts>),
            tallies_branches: false,
        };
        let mut pipeline = Pipeline::new(machine.clone(), options).unwrap();
        pipeline.set_events(vec![Arc::new(Event::cpu(1))], Vec::new());
        Self { machine, pipeline, time: 0 }
    }

    fn pass(&mut self, nanos: u64) {
        self.time += nanos;
        self.machine.world().now = Timestamp::from_nanos(self.time);
    }

    fn add(&mut self, records: impl IntoIterator<Item = RecordKind>) {
        self.pipeline.begin_batch();
        for kind in records {
            self.time += 1;
            self.pipeline.add(Record { time: self.time, kind });
        }
    }

    fn settled(&mut self) -> Batch {
        assert!(self.pipeline.settle(Duration::from_secs(60)));
        self.pipeline.take_batch(self.time)
    }

    fn stacks(&mut self, records: impl IntoIterator<Item = RecordKind>) -> Vec<String> {
        self.add(records);
        stacks(&self.settled())
    }
}

fn stacks(batch: &Batch) -> Vec<String> {
    let name = |frame: &Arc<Location>| frame.lines().first().map_or("?".into(), |line| line.function.name.clone());
    batch.samples.iter().map(|(_, sample)| Vec::from_iter(sample.key.stack.iter().map(name)).join(" ")).collect()
}

fn start(pid: u32, path: &str) -> [RecordKind; 2] {
    [RecordKind::Exec { pid }, RecordKind::Map { pid, mapped: mapped(CODE, path) }]
}

fn sample(pid: u32) -> RecordKind {
    let registers = Registers::new(Processor::X86_64, CODE + 8, 0);
    let copy = StackCopy { registers, bytes: Vec::new(), is_partial: false, chain: Vec::new(), more: Vec::new() };
    RecordKind::Sample(RawSample {
        pid,
        tid: pid,
        user_stack: UserStack::Copied(Box::new(copy)),
        ..RawSample::example()
    })
}

fn sampled_start(pid: u32, path: &str) -> impl Iterator<Item = RecordKind> {
    start(pid, path).into_iter().chain([sample(pid)])
}

#[test]
fn a_sample_that_waits_keeps_the_mappings_of_its_own_time() {
    for has_threads in [false, true] {
        let mut bench = Bench::new(has_threads);
        let forks = [RecordKind::Fork { pid: 2, parent: 1 }, sample(2), RecordKind::Fork { pid: 3, parent: 2 }];
        let records = (sampled_start(1, "/a").chain(start(1, "/b")).chain(forks))
            .chain(sampled_start(1, "/c").chain(sampled_start(2, "/a")).chain([sample(3)]));
        assert_eq!(bench.stacks(records), ["a", "b", "c", "a", "b"]);
        assert_eq!(bench.machine.world().opened.len(), 3, "each file is read once");
    }
}

#[test]
fn a_device_that_hangs_costs_only_its_own_names_and_only_while_it_hangs() {
    let mut bench = Bench::new(true);
    bench.machine.world().hung_device = Some(b'h'.into());
    bench.add(sampled_start(1, "/hung").chain(sampled_start(2, "/well")));
    let batch = bench.settled();
    assert_eq!(stacks(&batch), ["? [truncated]", "well"]);
    assert_eq!((batch.loaders.late_samples, batch.unwinding.truncated[reason::FILE_LATE]), (1, 1));
    assert_eq!(Vec::from_iter(batch.loaders.stalled_mounts), ["/h"]);

    bench.add(sampled_start(3, "/hung too").chain(sampled_start(4, "/new")));
    assert_eq!(stacks(&bench.settled()), ["? [truncated]", "new"]);

    bench.machine.world().hung_device = None;
    while !bench.settled().loaders.stalled_mounts.is_empty() {}
    assert_eq!(bench.stacks([sample(1), sample(3)]), ["hung", "hung too"]);
}

#[test]
fn a_hung_mount_that_many_containers_use_holds_one_thread() {
    let mut bench = Bench::new(true);
    bench.machine.world().hung_device = Some(b'h'.into());
    let containers = (0..40).flat_map(|pid| {
        let mut program = mapped(2 * CODE, "/program");
        program.inode.device = 1000 + u64::from(pid);
        let [exec, library] = start(pid, "/hung");
        [exec, RecordKind::Map { pid, mapped: program }, library, sample(pid)]
    });
    assert_eq!(bench.stacks(containers.chain(sampled_start(99, "/well"))).last().unwrap(), "well");
    bench.machine.world().hung_device = None;
}

#[test]
fn later_samples_stay_behind_one_that_waits_until_it_is_overdue() {
    let mut bench = Bench::new(true);
    assert_eq!(bench.stacks(sampled_start(2, "/well")), ["well"]);
    bench.machine.world().hung_device = Some(b'h'.into());
    bench.add(sampled_start(1, "/hung").chain([sample(2)]));
    let early = bench.pipeline.take_batch(bench.time);
    assert_eq!((early.samples.len(), early.until), (0, Timestamp::from_nanos(bench.time - 2)));

    bench.pass(11 * SECOND);
    bench.pipeline.settle(Duration::ZERO);
    assert_eq!(stacks(&bench.pipeline.take_batch(bench.time)), ["? [truncated]", "well"]);
    bench.machine.world().hung_device = None;
}

#[test]
fn without_hurry_only_names_are_left_for_later() {
    let mut bench = Bench::new(false);
    let mut unhurried = |nanos, records: Vec<RecordKind>| {
        bench.pass(nanos);
        bench.add(records);
        assert!(bench.pipeline.settle_what_is_urgent(Duration::MAX));
        (stacks(&bench.pipeline.take_batch(bench.time)), bench.machine.world().opened.len())
    };
    assert_eq!(unhurried(0, sampled_start(1, "/a").collect()), (vec![], 1));
    assert_eq!(unhurried(SECOND / 2, vec![sample(1)]), (vec![], 1));
    assert_eq!(unhurried(SECOND, vec![]), (vec![], 1));
    assert_eq!(unhurried(0, vec![]), (vec!["a".into(), "a".into()], 1));
}

#[test]
fn a_file_and_a_process_that_could_not_be_read_are_tried_again() {
    let mut bench = Bench::new(false);
    bench.machine.world().processes.insert(2, ProcessFacts { mapped: vec![mapped(CODE, "/b")], ..Default::default() });
    bench.machine.world().is_out_of_descriptors = true;
    assert_eq!(bench.stacks(sampled_start(1, "/a").chain([sample(2)])), ["? [truncated]", "[unknown] [truncated]"]);

    bench.machine.world().is_out_of_descriptors = false;
    bench.pass(2 * SECOND);
    assert_eq!(bench.stacks([sample(1), sample(2)]), ["? [truncated]", "b"], "no sample waits for a retry");
    assert_eq!(bench.stacks([sample(1)]), ["a"]);
}

#[test]
fn a_name_that_comes_after_the_last_sample_is_handed_on_once() {
    let mut bench = Bench::new(false);
    assert_eq!(bench.stacks(sampled_start(1, "//anon")), ["? [truncated]"]);
    let mut map = tempfile::tempfile().unwrap();
    writeln!(map, "{CODE:x} 100 late").unwrap();
    bench.machine.world().perf_map = Some(map);

    let mut names = Vec::new();
    for _ in 0..5 {
        bench.pass(SECOND);
        let late = bench.settled().late_names;
        names
            .extend(late.iter().flat_map(|late| late.locations.values()).map(|it| it.lines()[0].function.name.clone()));
    }
    assert_eq!(names, ["late"]);
}
