//! The walk of one user stack. It pauses when it needs an unwind rule from a loader, and later resumes there.

use std::sync::Arc;
use std::task::{Poll, ready};

use hotspur_abi::arch::{ArmFrame, Cursor, PackedRule, Rule};
use hotspur_abi::jits::JitFrame;
use hotspur_abi::sample::{Frame, MAX_USER_FRAMES, StackEnd};
use hotspur_abi::tables::MAX_MAPPINGS;

use super::{Outcome, outcome, reason};
use crate::library::{CodeLibrary, CodeSource, SharedCopy, StepsAhead};
use crate::loaders::Patience;
use crate::records::{RawSample, UserStack};
use crate::tracker::{Mapping, Process};
use crate::{Machine, TableStore, Timestamp};

pub struct UserWalk {
    /// Leaf first.
    pub frames: Vec<Frame>,
    /// What names the frames of a JIT, by their indexes.
    pub compiled: Vec<(usize, JitFrame)>,
    /// False for a chain of frame pointers or branch records, beside which no interpreter is walked.
    pub is_unwound: bool,
    /// The index of the native frame that holds the anchor, and so runs the innermost interpreted frame.
    pub anchor_frame: Option<usize>,
    anchor: Option<u64>,
    /// The indexes of the callers that derived rules led to, until each is proved.
    unproven: Vec<usize>,
    stage: WalkStage,
}

enum WalkStage {
    /// Unwinding a copy of the stack, with the same step that the kernel uses.
    Stepping(Box<CopiedWalk>),
    /// The copy has ended, so frame pointers are followed. Holds the callers that they gave, outermost first, and why
    /// stepping ended.
    Following(Vec<Frame>, &'static str),
    /// The kernel's walk lacked a table or had stale mappings. These are sent, so that its next walk gets further.
    Teaching(Outcome),
    /// Checking whether a chain of frame pointers on arm64 lacks the leaf's caller. Holds the link register.
    SeekingLeafsCaller(u64),
    /// Checking whether a chain of frame pointers or branch records is whole: its last frame's rule must say that it
    /// has no caller.
    SeekingRoot,
    Ended(Outcome),
}

struct CopiedWalk {
    copy: Arc<SharedCopy>,
    cursor: Cursor,
    ahead: StepsAhead,
    has_asked_ahead: bool,
}

impl UserWalk {
    pub fn take_from(raw: &mut RawSample, process: &Process) -> Self {
        let (stack, interpreted) =
            (std::mem::replace(&mut raw.user_stack, UserStack::None), raw.interpreted.as_deref());
        let is_unwound = !matches!(stack, UserStack::Chain(_));
        let (frames, stage) = match stack {
            UserStack::KernelThread | UserStack::None | UserStack::Excluded => (Vec::new(), WalkStage::Ended(Ok(()))),
            UserStack::Walked { mut frames, end, generation } => {
                let stage = check(&mut frames, end, generation, process);
                (frames, stage)
            }
            UserStack::Copied(copy) => {
                let (cursor, copy) = (Cursor::new(copy.registers), Arc::new(SharedCopy(copy)));
                (
                    Vec::new(),
                    WalkStage::Stepping(Box::new(CopiedWalk {
                        copy,
                        cursor,
                        ahead: StepsAhead::default(),
                        has_asked_ahead: false,
                    })),
                )
            }
            UserStack::Chain(chain) => {
                (chain, raw.link_register.map_or(WalkStage::SeekingRoot, WalkStage::SeekingLeafsCaller))
            }
            UserStack::CopyLost { leaf } => {
                (Vec::from_iter(leaf.map(Frame::interrupted)), WalkStage::Ended(Err(reason::COPY_LOST)))
            }
        };
        let (anchor, anchor_frame) = interpreted.map_or((0, None), |it| (it.summary.anchor, it.anchor_frame));
        Self {
            frames,
            compiled: std::mem::take(&mut raw.compiled),
            is_unwound,
            anchor_frame,
            anchor: Some(anchor).filter(|anchor| *anchor != 0),
            unproven: Vec::new(),
            stage,
        }
    }

    /// Roughly the memory that it holds on the heap.
    pub fn footprint(&self) -> usize {
        size_of_val(&self.frames[..])
            + size_of_val(&self.compiled[..])
            + if let WalkStage::Stepping(walk) = &self.stage { walk.copy.0.footprint() } else { 0 }
    }

    /// Whether its root is a return address that was written by hand. Such a stack lacks whoever resumed it.
    pub fn is_on_fiber(&self) -> bool {
        matches!(self.frames[..], [_, .., root] if !root.is_return())
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, WalkStage::Ended(_))
    }

    pub fn poll(&mut self, unwinder: &mut Unwinder) -> Poll<Outcome> {
        let frames = &mut self.frames;
        loop {
            self.stage = match &mut self.stage {
                WalkStage::Ended(outcome) => {
                    if outcome.is_err()
                        && let Some(root) = unwinder.process.interpreter.get().and_then(|it| it.fiber_root(frames))
                    {
                        frames.truncate(root + 1);
                        *outcome = Ok(());
                    }
                    let marked =
                        frames.iter_mut().enumerate().filter_map(|(index, it)| it.take_unproven().then_some(index));
                    self.unproven.extend(marked);
                    let Err(why) = ready!(unwinder.prove(frames, &mut self.unproven)) else {
                        return Poll::Ready(*outcome);
                    };
                    self.compiled.retain(|(index, _)| *index < frames.len());
                    self.anchor_frame.take_if(|index| *index >= frames.len());
                    WalkStage::Ended(Err(why))
                }
                WalkStage::Stepping(walk) => ready!(unwinder.step(walk, frames, |cursor, index, named| {
                    self.compiled.extend(named.map(|named| (index, named)));
                    if self.anchor.take_if(|anchor| cursor.has_passed(*anchor)).is_some() {
                        self.anchor_frame = Some(index);
                    }
                })),
                WalkStage::Following(callers, why) => {
                    WalkStage::Ended(if ready!(unwinder.follow(callers, frames)) { Ok(()) } else { Err(*why) })
                }
                WalkStage::Teaching(outcome) => {
                    unwinder.tables.republish(unwinder.process.pid());
                    _ = ready!(unwinder.last_rule(frames));
                    WalkStage::Ended(*outcome)
                }
                WalkStage::SeekingLeafsCaller(link) => {
                    ready!(unwinder.add_leafs_caller(frames, Frame::returning_to(*link)));
                    WalkStage::SeekingRoot
                }
                WalkStage::SeekingRoot => {
                    let is_root = ready!(unwinder.last_rule(frames)).is_some_and(|rule| ends_at_root(frames, rule));
                    WalkStage::Ended(if is_root { Ok(()) } else { Err(reason::CHAIN_ENDED) })
                }
            };
        }
    }
}

/// Checks a stack that the kernel walked, and cuts it where the kernel's mappings were out of date.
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
    if end == StackEnd::NotLoaded { WalkStage::Teaching(outcome(end)) } else { ended(frames, end) }
}

fn ended(frames: &mut [Frame], end: StackEnd) -> WalkStage {
    if let (StackEnd::PlantedRoot, Some(root)) = (end, frames.last_mut()) {
        *root = Frame::interrupted(root.address());
    }
    WalkStage::Ended(outcome(end))
}

/// For a chain of frame pointers. `rule` is that of its last frame.
fn ends_at_root(frames: &mut [Frame], rule: PackedRule) -> bool {
    let is_planted = rule == Rule::PlantedRoot.pack() && frames.last().is_some_and(|last| last.is_return());
    if is_planted {
        ended(frames, StackEnd::PlantedRoot);
    }
    is_planted || rule == Rule::Root.pack()
}

/// Marks the next caller as unproven if `rule`, that of its callee, is derived. `callers` are outermost first.
fn doubt_next(callers: &mut [Frame], rule: PackedRule) {
    callers.last_mut().into_iter().filter(|_| rule.is_derived()).for_each(|next| *next = next.unproven());
}

/// Finds the rules of one process's frames.
pub struct Unwinder<'a> {
    pub machine: &'a dyn Machine,
    pub process: &'a mut Process,
    pub library: &'a mut CodeLibrary,
    pub tables: &'a mut TableStore,
    pub patience: &'a mut Patience,
    pub sampled_at: Timestamp,
}

impl Unwinder<'_> {
    /// Every frame that it adds lies in a mapping. `on_step` is told each one's index, and the cursor after its step.
    fn step(
        &mut self,
        walk: &mut CopiedWalk,
        frames: &mut Vec<Frame>,
        mut on_step: impl FnMut(&Cursor, usize, Option<JitFrame>),
    ) -> Poll<WalkStage> {
        let CopiedWalk { copy: shared, cursor, ahead, has_asked_ahead } = walk;
        let copy = &*shared.0;
        let machine = self.machine;
        self.process.processor = cursor.processor();
        let read = |address| machine.stack_word(copy, address);
        while frames.len() < MAX_USER_FRAMES {
            let Poll::Ready(rule) = self.rule(cursor.frame()) else {
                // If the code keeps frame pointers, these are its callers, and one job can answer for them all.
                let likely = if std::mem::replace(has_asked_ahead, true) { &[][..] } else { &copy.chain };
                likely.iter().for_each(|caller| self.ask_ahead(*caller));
                return Poll::Pending;
            };
            let rule = match rule {
                Ok(rule) => rule,
                Err(why) => {
                    frames.extend((why != reason::UNMAPPED).then(|| cursor.frame()));
                    return Poll::Ready(WalkStage::Ended(Err(why)));
                }
            };
            let by_runtime = if rule == Rule::FRAME_POINTER.pack() {
                ready!(self.library.jits.step(self.process, (shared, cursor, self.sampled_at), ahead, self.patience))
            } else {
                ahead.discard();
                None
            };
            frames.push(cursor.frame());
            if ahead.is_outdated {
                return Poll::Ready(WalkStage::Ended(Err(reason::REMAPPED)));
            }
            // The frame pointers that the kernel followed say nothing about a runtime's frames.
            let chain = if by_runtime.is_some() { &[][..] } else { &copy.chain };
            let (named, stepped) = match by_runtime {
                Some((named, after)) => (named, after.map(|after| *cursor = after)),
                None => (None, cursor.step(rule, &read)),
            };
            on_step(cursor, frames.len() - 1, named);
            match stepped {
                Ok(()) => {}
                Err(StackEnd::Unreadable) => {
                    let callers = cursor.callers_in(chain, rule, &read).unwrap_or_default();
                    let mut callers =
                        Vec::from_iter(callers.iter().take(MAX_USER_FRAMES - frames.len()).rev().copied());
                    doubt_next(&mut callers, rule);
                    let why = if copy.is_partial { reason::COPY_TOO_SHORT } else { reason::UNREADABLE };
                    return Poll::Ready(WalkStage::Following(callers, why));
                }
                Err(end) => return Poll::Ready(ended(frames, end)),
            }
        }
        Poll::Ready(WalkStage::Ended(Err(reason::TOO_DEEP)))
    }

    /// Requests the rule for a likely caller in advance. It opens no file, since the address may not be code at all.
    fn ask_ahead(&mut self, frame: Frame) {
        if let Some(mapping) = self.process.mappings.find(frame.instruction())
            && let Some(CodeSource::Binary(binary)) = self.library.known_source(mapping)
        {
            _ = self.library.readings.rule(&binary, mapping.offset_of(frame.instruction()), self.tables, self.patience);
        }
    }

    /// Moves callers to `frames` for as long as the unwind tables confirm that each keeps a frame pointer. True if they
    /// reach a root.
    fn follow(&mut self, callers: &mut Vec<Frame>, frames: &mut Vec<Frame>) -> Poll<bool> {
        while let Some(&caller) = callers.last() {
            let Ok(rule) = ready!(self.rule(caller)) else { break };
            frames.extend(callers.pop());
            doubt_next(callers, rule);
            if rule == Rule::FRAME_POINTER.pack() && self.process.attached_jit().is_some() {
                break;
            }
            if !rule.keeps_frame_pointer() {
                return Poll::Ready(ends_at_root(frames, rule));
            }
        }
        Poll::Ready(false)
    }

    /// Puts `caller`, from the link register, after the leaf of a chain, if the leaf's rule says that it is there.
    fn add_leafs_caller(&mut self, chain: &mut Vec<Frame>, caller: Frame) -> Poll<()> {
        // Some compilers describe a frame record only a little after they have made it, and then the chain has it.
        let is_wanted = chain.get(1) != Some(&caller) && self.process.mappings.find(caller.instruction()).is_some();
        if let Some(leaf) = chain.first().filter(|_| is_wanted)
            && let Some(frame) = ready!(self.rule(*leaf)).ok().and_then(PackedRule::as_arm)
            && frame.return_address == ArmFrame::ENTERED.return_address
        {
            chain.insert(1, if frame.is_derived { caller.unproven() } else { caller });
        }
        Poll::Ready(())
    }

    fn last_rule(&mut self, frames: &[Frame]) -> Poll<Option<PackedRule>> {
        frames.last().map_or(Poll::Ready(None), |frame| self.rule(*frame).map(Result::ok))
    }

    /// The frame's unwind rule, or the reason that the stack ends here. Also notes that the kernel should be sent the
    /// frame's mapping.
    pub(super) fn rule(&mut self, frame: Frame) -> Poll<Result<PackedRule, &'static str>> {
        let Self { process, library, tables, patience, .. } = self;
        let address = frame.instruction();
        let Some(mapping) = process.mappings.find(address) else { return Poll::Ready(Err(reason::UNMAPPED)) };
        let rule = match ready!(library.source(mapping, process, patience)) {
            _ if patience.ran_out && library.known_source(mapping).is_none() => None,
            CodeSource::Binary(binary) => {
                ready!(library.readings.rule(&binary, mapping.offset_of(address), tables, patience))
            }
            CodeSource::Jit => match ready!(library.generated.rule(process, mapping, patience)) {
                None if process.attached_jit().is_some() => Some(Rule::FRAME_POINTER.pack()),
                None => {
                    ready!(library.perf_maps.refresh(process.jit(), &process.relatives, patience));
                    process.jit().rule_at(frame, mapping, process.processor)
                }
                generated => generated,
            },
        };
        if rule.is_some() && tables.republish(process.pid()) {
            process.jit.get().into_iter().for_each(|jit| jit.teach(address, tables));
            let in_use = &mut process.mappings_in_use;
            if !in_use.iter().any(|known| mapping.addresses.contains(known)) {
                in_use.drain(..in_use.len().saturating_sub(MAX_MAPPINGS - 1));
                in_use.push(address);
            }
        }
        Poll::Ready(rule.ok_or(reason::FILE_LATE))
    }
}
