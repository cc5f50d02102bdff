//! The walk of one user stack. It stops where a rule is still to come from a loader, and goes on from there.

use std::task::{Poll, ready};

use hotspur_abi::arch::{Cursor, PackedRule, Rule};
use hotspur_abi::sample::{Frame, MAX_USER_FRAMES, StackEnd};
use hotspur_abi::tables::MAX_MAPPINGS;

use super::{Outcome, outcome, reason};
use crate::library::{CodeLibrary, CodeSource};
use crate::loaders::Patience;
use crate::records::{StackCopy, UserStack};
use crate::tracker::{Mapping, Process};
use crate::{Machine, TableStore};

pub struct UserWalk {
    /// Leaf first.
    pub frames: Vec<Frame>,
    stage: WalkStage,
}

enum WalkStage {
    /// The cold path: the kernel's step, on a copy of the stack.
    Stepping(Box<StackCopy>, Box<Cursor>),
    /// Past the copy's end: the callers that frame pointers led to, last first, and why the steps ended.
    Following(Vec<Frame>, &'static str),
    /// The kernel's walk ended where it lacked a table, which it should have next time.
    Teaching(Outcome),
    /// A chain that was walked without tables is whole only if they say that its last frame has no caller.
    SeekingRoot,
    Ended(Outcome),
}

impl UserWalk {
    pub fn new(stack: UserStack, process: &Process) -> Self {
        let (frames, stage) = match stack {
            UserStack::KernelThread | UserStack::None => (Vec::new(), WalkStage::Ended(Ok(()))),
            UserStack::Walked { mut frames, end, generation } => {
                let stage = check(&mut frames, end, generation, process);
                (frames, stage)
            }
            UserStack::Copied(copy) => {
                let cursor = Box::new(Cursor::new(copy.registers));
                (Vec::new(), WalkStage::Stepping(copy, cursor))
            }
            UserStack::Chain(chain) => (chain, WalkStage::SeekingRoot),
            UserStack::CopyLost { leaf } => {
                (Vec::from_iter(leaf.map(Frame::interrupted)), WalkStage::Ended(Err(reason::COPY_LOST)))
            }
        };
        Self { frames, stage }
    }

    /// Roughly the memory that it holds on the heap.
    pub fn footprint(&self) -> usize {
        size_of_val(&self.frames[..])
            + if let WalkStage::Stepping(copy, _) = &self.stage { copy.footprint() } else { 0 }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, WalkStage::Ended(_))
    }

    pub fn poll(&mut self, unwinder: &mut Unwinder) -> Poll<Outcome> {
        let frames = &mut self.frames;
        loop {
            self.stage = match &mut self.stage {
                WalkStage::Ended(outcome) => return Poll::Ready(*outcome),
                WalkStage::Stepping(copy, cursor) => ready!(unwinder.step(copy, cursor, frames)),
                WalkStage::Following(callers, why) => {
                    WalkStage::Ended(if ready!(unwinder.follow(callers, frames)) { Ok(()) } else { Err(*why) })
                }
                WalkStage::Teaching(outcome) => {
                    unwinder.tables.republish(unwinder.process.pid());
                    _ = ready!(unwinder.last_rule(frames));
                    WalkStage::Ended(*outcome)
                }
                WalkStage::SeekingRoot => {
                    let is_root = ready!(unwinder.last_rule(frames)) == Some(Rule::Root.pack());
                    WalkStage::Ended(if is_root { Ok(()) } else { Err(reason::CHAIN_ENDED) })
                }
            };
        }
    }
}

/// The warm path: keeps the frames that the kernel found with mappings that were still true.
fn check(frames: &mut Vec<Frame>, end: StackEnd, generation: u64, process: &Process) -> WalkStage {
    let mut current: Option<&Mapping> = None;
    for (index, frame) in frames.iter().enumerate() {
        let address = frame.instruction();
        current = current.filter(|mapping| mapping.addresses.contains(&address));
        current = current.or_else(|| process.mappings.find(address));
        let (kept, why) = match current {
            None => (index, reason::UNMAPPED),
            // The frame itself is right, but the step from it used another file's rule.
            Some(mapping) if mapping.since.max(process.since) > generation => (index + 1, reason::REMAPPED),
            Some(_) => continue,
        };
        frames.truncate(kept);
        return WalkStage::Teaching(Err(why));
    }
    if end == StackEnd::NotLoaded { WalkStage::Teaching(outcome(end)) } else { WalkStage::Ended(outcome(end)) }
}

/// Finds the rules of one process's frames.
pub struct Unwinder<'a> {
    pub machine: &'a dyn Machine,
    pub process: &'a mut Process,
    pub library: &'a mut CodeLibrary,
    pub tables: &'a mut TableStore,
    pub patience: &'a mut Patience,
}

impl Unwinder<'_> {
    /// Every frame that it adds lies in a mapping.
    fn step(&mut self, copy: &StackCopy, cursor: &mut Cursor, frames: &mut Vec<Frame>) -> Poll<WalkStage> {
        let machine = self.machine;
        let read = |address| machine.stack_word(copy, address);
        while frames.len() < MAX_USER_FRAMES {
            let rule = match ready!(self.rule(cursor.frame())) {
                Ok(rule) => rule,
                Err(why) => {
                    frames.extend((why != reason::UNMAPPED).then(|| cursor.frame()));
                    return Poll::Ready(WalkStage::Ended(Err(why)));
                }
            };
            frames.push(cursor.frame());
            match cursor.step(rule, &read) {
                Ok(()) => {}
                Err(StackEnd::Unreadable) => {
                    let callers = cursor.callers_in(&copy.chain, rule, &read).unwrap_or_default();
                    let callers = callers.iter().take(MAX_USER_FRAMES - frames.len()).rev().copied().collect();
                    let why = if copy.is_partial { reason::COPY_TOO_SHORT } else { reason::UNREADABLE };
                    return Poll::Ready(WalkStage::Following(callers, why));
                }
                Err(end) => return Poll::Ready(WalkStage::Ended(outcome(end))),
            }
        }
        Poll::Ready(WalkStage::Ended(Err(reason::TOO_DEEP)))
    }

    /// Adds callers as long as the tables vouch for each link. True if they reach a root.
    fn follow(&mut self, callers: &mut Vec<Frame>, frames: &mut Vec<Frame>) -> Poll<bool> {
        while let Some(&caller) = callers.last() {
            let Ok(rule) = ready!(self.rule(caller)) else { break };
            frames.extend(callers.pop());
            if !rule.keeps_frame_pointer() {
                return Poll::Ready(rule == Rule::Root.pack());
            }
        }
        Poll::Ready(false)
    }

    fn last_rule(&mut self, frames: &[Frame]) -> Poll<Option<PackedRule>> {
        frames.last().map_or(Poll::Ready(None), |frame| self.rule(*frame).map(Result::ok))
    }

    /// Also notes that the kernel should have this mapping. It fails with the reason that a stack ends for.
    fn rule(&mut self, frame: Frame) -> Poll<Result<PackedRule, &'static str>> {
        let Self { process, library, tables, patience, .. } = self;
        let address = frame.instruction();
        let Some(mapping) = process.mappings.find(address) else { return Poll::Ready(Err(reason::UNMAPPED)) };
        let rule = match ready!(library.source(mapping, &process.relatives, patience)) {
            _ if patience.ran_out && library.known_source(mapping).is_none() => None,
            CodeSource::Binary(binary) => {
                ready!(library.readings.rule(&binary, mapping.offset_of(address), tables, patience))
            }
            CodeSource::Jit => {
                ready!(library.perf_maps.refresh(process.jit(), &process.relatives, patience));
                process.jit().rule_in(mapping.addresses.clone()).map(Rule::pack)
            }
        };
        if rule.is_some() && tables.republish(process.pid()) {
            let in_use = &mut process.mappings_in_use;
            if !in_use.iter().any(|known| mapping.addresses.contains(known)) {
                in_use.drain(..in_use.len().saturating_sub(MAX_MAPPINGS - 1));
                in_use.push(address);
            }
        }
        Poll::Ready(rule.ok_or(reason::FILE_LATE))
    }
}
