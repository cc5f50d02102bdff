//! Applies each process's samples and changes in order. A record that cannot be applied yet waits in the process's
//! backlog.

use hotspur_memory::Detail;

use super::Pipeline;
use super::backlog::{Awaited, ProcessBacklog, Turn};
use crate::aggregator::{Draft, NewSample};
use crate::records::{Record, RecordKind};
use crate::tracker::{LookupFinding, ProcessLookup};
use crate::{Lane, Timestamp};

impl Pipeline {
    /// Looks up a process that was running before the first record, so that it is known even if it ends soon.
    pub fn introduce(&mut self, pid: u32, time: u64) {
        let mut backlog = ProcessBacklog::default();
        if self.loaders.accepts(Lane::Process(pid)) {
            self.look_up(pid, &mut backlog, ProcessLookup::Program { pid, thread: pid }, (time, self.arrived), true);
            self.backlogs.insert(pid, backlog);
        }
    }

    pub(super) fn line_up(&mut self, pid: u32, turn: Turn) {
        let mut backlog = match self.backlogs.get_mut(&pid) {
            Some(backlog) if backlog.holds_records() => return backlog.held.push_back(turn),
            Some(backlog) => std::mem::take(backlog),
            None => ProcessBacklog::default(),
        };
        let refused = self.take_turn(pid, &mut backlog, turn);
        backlog.held.extend(refused);
        if !backlog.is_empty() {
            self.backlogs.insert(pid, backlog);
        }
    }

    /// A child inherits its parent's mappings as of the fork, so the fork queues behind any held records of the parent.
    pub(super) fn add_fork(&mut self, time: u64, pid: u32, parent: u32) {
        let fork = |parent| Turn::Change(Record { time, kind: RecordKind::Fork { pid, parent } });
        if self.backlogs.contains_key(&pid) {
            // An earlier process with this pid still has a backlog. By the time that clears, the parent may have
            // changed, so it counts as unknown.
            return self.line_up(pid, fork(0));
        }
        match self.backlogs.get_mut(&parent).filter(|backlog| backlog.holds_records()) {
            Some(backlog) => {
                backlog.held.push_back(fork(parent));
                self.backlogs.insert(pid, ProcessBacklog { awaited: Some(Awaited::Fork), ..ProcessBacklog::default() });
            }
            None => self.fork(time, pid, parent),
        }
    }

    fn fork(&mut self, time: u64, pid: u32, parent: u32) {
        self.processes.fork(pid, parent, time);
        self.plan_for_fork(pid, parent, time);
        self.tables.inherit(pid, parent);
    }

    pub(super) fn doubt_all(&mut self, time: u64) {
        tracing::debug!("records about processes were lost, so each is read again from /proc");
        self.processes.doubt_all();
        // Applying a held exec would clear the doubt, so queue the loss behind the held records as well.
        for backlog in self.backlogs.values_mut().filter(|backlog| backlog.holds_records()) {
            if !matches!(backlog.held.back(), Some(Turn::Change(Record { kind: RecordKind::SideBandLost, .. }))) {
                backlog.held.push_back(Turn::Change(Record { time, kind: RecordKind::SideBandLost }));
            }
        }
    }

    /// Gives the turn back if it must wait.
    fn take_turn(&mut self, pid: u32, backlog: &mut ProcessBacklog, turn: Turn) -> Option<Turn> {
        match turn {
            Turn::Sample(sample) => self.start_sample(pid, backlog, sample).map(Turn::Sample),
            Turn::Change(_) if !backlog.drafts.is_empty() => Some(turn),
            Turn::Change(record) => {
                self.change(pid, record);
                None
            }
        }
    }

    fn change(&mut self, owner: u32, Record { time, kind }: Record) {
        match kind {
            RecordKind::Map { pid, mapped } => {
                let start = mapped.addresses.start;
                self.processes.map(pid, mapped, time);
                self.expect_interpreter(pid, Some(start));
                self.tables.republish_if_known(pid);
            }
            RecordKind::Exec { pid } => {
                self.withdraw_plan(pid);
                self.processes.exec(pid, time);
                self.tables.withdraw(pid);
            }
            RecordKind::Fork { pid, parent } => self.fork(time, pid, parent),
            RecordKind::Root { pid, root } => self.processes.hold_root(pid, root, time),
            RecordKind::Exit { pid } => {
                self.withdraw_plan(pid);
                self.processes.exit(pid, time);
                self.tables.withdraw(pid);
                self.seek_late_names(pid);
            }
            _ => self.processes.doubt(owner),
        }
    }

    fn seek_late_names(&mut self, pid: u32) {
        if let Some(process) = self.processes.get(pid)
            && let Some(jit) = process.jit.get()
        {
            self.library.perf_maps.read_for_last_time(jit, &process.relatives);
        }
    }

    /// Gives the sample back if its process must be looked up first.
    fn start_sample(&mut self, pid: u32, backlog: &mut ProcessBacklog, mut sample: NewSample) -> Option<NewSample> {
        let (time, thread, label_needs) = (sample.time, sample.raw.tid, self.aggregator.label_needs(&sample.raw));
        while let Some(lookup) = self.processes.lookup_for(pid, thread, time, label_needs) {
            if !backlog.drafts.is_empty() {
                return Some(sample);
            }
            if sample.patience.arrived >= self.overdue_before && self.loaders.accepts(Lane::Process(pid)) {
                self.look_up(pid, backlog, lookup, (time, sample.patience.arrived), false);
                return Some(sample);
            }
            sample.patience.ran_out = true;
            self.processes.learn(pid, time, lookup.unanswered(), false);
        }
        let process = self.processes.sampled(pid, thread, time);
        let Some(identity) = self.aggregator.identify(&sample, process) else {
            self.aggregator.outbox.batch.excluded += 1;
            return None;
        };
        let mut draft = Draft::new(sample, identity, process, &mut self.aggregator);
        if !self.try_to_finish(&mut draft) {
            backlog.drafts.push(draft);
        }
        None
    }

    fn try_to_finish(&mut self, draft: &mut Draft) -> bool {
        let NewSample { time, raw, patience, .. } = &mut draft.sample;
        patience.is_overdue = patience.arrived < self.overdue_before;
        let process = self.processes.sampled(raw.pid, raw.tid, *time);
        draft.poll(&*self.machine, process, &mut self.library, &mut self.tables, &mut self.aggregator).is_ready()
    }

    /// Has a loader read the process from `/proc`. With `is_optional`, the loader skips that if memory is short.
    fn look_up(
        &mut self,
        pid: u32,
        backlog: &mut ProcessBacklog,
        lookup: ProcessLookup,
        (time, arrived): (u64, Timestamp),
        is_optional: bool,
    ) {
        self.last_lookup += 1;
        backlog.awaited = Some(Awaited::Lookup { number: self.last_lookup, lookup: lookup.clone(), time, arrived });
        let (machine, budget) = (self.machine.clone(), self.budget.clone());
        self.lookups.send(Lane::Process(pid), pid, (pid, self.last_lookup), move || {
            let processes = machine.processes().filter(|_| !(is_optional && budget.is_short_of(Detail::Caches)))?;
            Some(lookup.run(processes, &budget))
        });
    }

    /// Goes on with every backlog, as far as the answers reach.
    pub(super) fn resume(&mut self) {
        while let Some(((pid, number), answer)) = self.lookups.receive() {
            let Some(backlog) = self.backlogs.get_mut(&pid) else { continue };
            let is_awaited =
                |awaited: &mut _| matches!(awaited, Awaited::Lookup { number: wanted, .. } if *wanted == number);
            if let Some(Awaited::Lookup { lookup, time, .. }) = backlog.awaited.take_if(is_awaited) {
                let finding: Option<LookupFinding> = answer.unwrap_or_else(|| Some(lookup.unanswered()));
                let has_mappings = matches!(finding, Some(LookupFinding::Program(_)));
                finding.into_iter().for_each(|finding| self.processes.learn(pid, time, finding, backlog.holds_exec()));
                if has_mappings {
                    self.expect_interpreter(pid, None);
                }
            }
        }
        let mut pids = Vec::from_iter(self.backlogs.keys().copied());
        while let Some(pid) = pids.pop() {
            let Some(mut backlog) = self.backlogs.remove(&pid) else { continue };
            self.resume_one(pid, &mut backlog, &mut pids);
            if !backlog.is_empty() {
                self.backlogs.insert(pid, backlog);
            }
        }
        // A burst of processes leaves the hash map large, and each call would scan all of it.
        self.backlogs.shrink_to(64.max(2 * self.backlogs.len()));
    }

    /// Adds to `released` the children whose fork records were held in this backlog and are now applied.
    fn resume_one(&mut self, pid: u32, backlog: &mut ProcessBacklog, released: &mut Vec<u32>) {
        backlog.drafts.retain_mut(|draft| !self.try_to_finish(draft));
        let is_hopeless = |awaited: &mut _| match awaited {
            Awaited::Lookup { arrived, .. } => {
                *arrived < self.overdue_before || self.loaders.is_set_aside(Lane::Process(pid))
            }
            Awaited::Fork => false,
        };
        if let Some(Awaited::Lookup { lookup, time, .. }) = backlog.awaited.take_if(is_hopeless) {
            self.processes.learn(pid, time, lookup.unanswered(), false);
        }
        while backlog.awaited.is_none()
            && let Some(turn) = backlog.held.pop_front()
        {
            if let Turn::Change(Record { time, kind: RecordKind::Fork { pid: child, parent } }) = turn
                && child != pid
            {
                self.fork(time, child, parent);
                self.backlogs.entry(child).and_modify(|backlog| backlog.awaited = None);
                released.push(child);
            } else if let Some(refused) = self.take_turn(pid, backlog, turn) {
                return backlog.held.push_front(refused);
            }
        }
    }
}
