//! async-profiler's view of the run that hotspur records.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use tempfile::NamedTempFile;

use super::workload::methods;
use crate::harness::{DecodedProfile, assert_near, provided};

pub struct AsyncProfiler {
    /// The JVM writes it when it ends.
    folded: NamedTempFile,
}

impl AsyncProfiler {
    pub fn new() -> Self {
        Self { folded: NamedTempFile::new().unwrap() }
    }

    /// The JVM's flag. `ctimer` opens no perf event, `cstack=vm` keeps the inlined methods of a stack that it cannot
    /// finish, and `ann` marks Java's frames. The kernel checks that timer only at a tick. With an interval far below a
    /// tick each one is a sample, also of threads that run only briefly.
    pub fn flag(&self) -> String {
        let (library, file) = (provided("libasyncProfiler.so"), self.folded.path().display());
        format!(
            "-agentpath:{}=start,event=ctimer,interval=10us,cstack=vm,collapsed,dot,ann,file={file}",
            library.display()
        )
    }

    /// Asserts that the total shares agree for its ten hottest methods, by their own time and by their total.
    #[track_caller]
    pub fn assert_agrees_with(&self, profile: &DecodedProfile) {
        let folded = fs::read_to_string(self.folded.path()).unwrap();
        let theirs = MethodShares::of(with_lost_callers(&folded));
        let ours = MethodShares::of(
            profile
                .stacks
                .iter()
                .map(|it| (methods(it).iter().map(|frame| &*frame.function).collect(), it.cpu_seconds)),
        );
        assert!(theirs.own.len() >= 10, "async-profiler saw too little:\n{folded}");
        for method in hottest(&theirs.own).chain(hottest(&theirs.total)) {
            assert_near(method, ours.total.get(method).copied().unwrap_or(0.0), theirs.total[method], 0.05);
        }
    }
}

/// Its stacks of Java methods. It loses the callers of a method that has pushed a word, which in the HTTP server is one
/// sample in twenty. Such a stack gets the callers from async-profiler's own heaviest whole stack with that method.
fn with_lost_callers(folded: &str) -> impl Iterator<Item = (Vec<&str>, f64)> {
    let (mut whole, mut cut) = (Vec::new(), Vec::new());
    for line in folded.lines() {
        let (stack, samples) = line.rsplit_once(' ').unwrap();
        let java = |frame| ["_[j]", "_[i]", "_[0]", "_[1]"].iter().find_map(|mark| str::strip_suffix(frame, mark));
        let stacks = if stack.starts_with("[unknown") { &mut cut } else { &mut whole };
        stacks.push((Vec::from_iter(stack.split(';').filter_map(java)), samples.parse::<f64>().unwrap()));
    }
    whole.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (methods, _) in &mut cut {
        let place = |stack: &[&str]| stack.iter().position(|method| Some(method) == methods.first());
        let callers = whole.iter().find_map(|(stack, _)| Some(&stack[..place(stack)?]));
        *methods = [callers.unwrap_or_default(), methods].concat();
    }
    whole.into_iter().chain(cut)
}

/// Of the time in stacks that have a Java method.
#[derive(Default)]
struct MethodShares<'a> {
    own: BTreeMap<&'a str, f64>,
    total: BTreeMap<&'a str, f64>,
}

impl<'a> MethodShares<'a> {
    fn of(stacks: impl Iterator<Item = (Vec<&'a str>, f64)>) -> Self {
        let (mut shares, mut sum) = (Self::default(), 0.0);
        for (mut methods, weight) in stacks {
            // The two name generated classes differently, and async-profiler marks some stubs as Java.
            methods.retain(|name| name.contains('.') && !name.contains("$$Lambda") && !name.contains("LambdaForm$"));
            let Some(leaf) = methods.last() else { continue };
            sum += weight;
            *shares.own.entry(leaf).or_default() += weight;
            for method in BTreeSet::from_iter(methods) {
                *shares.total.entry(method).or_default() += weight;
            }
        }
        shares.own.values_mut().chain(shares.total.values_mut()).for_each(|share| *share /= sum);
        shares
    }
}

fn hottest<'a>(shares: &BTreeMap<&'a str, f64>) -> impl Iterator<Item = &'a str> {
    let mut methods = Vec::from_iter(shares.keys().copied());
    methods.sort_by(|a, b| shares[b].total_cmp(&shares[a]));
    methods.into_iter().take(10)
}
