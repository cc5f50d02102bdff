//! A sample's interpreted frames: named, and then spliced into its native stack.

use std::sync::Arc;
use std::task::{Poll, ready};

use hotspur_abi::interpreters::{InterpretedFrame, WalkEnd};
use hotspur_abi::sample::Frame;
use hotspur_profile::{Language, Location};
use hotspur_runtimes::{CodeOwner, Plumbing, SpliceParts};

use crate::library::{CodeLibrary, GeneratedRules, InterpreterFailure, RunningInterpreter};
use crate::loaders::Patience;
use crate::records::{InterpreterStack, RawSample};
use crate::tracker::Process;
use crate::unwind::{Outcome, UserWalk, reason};

pub struct InterpretedFrames {
    /// `None` if the kernel walked none, or with a plan that was not this process's.
    stack: Option<Box<InterpreterStack>>,
    /// The frames named so far, in the form of [`SpliceParts::interpreted`].
    named: Vec<(Option<Arc<Location>>, bool)>,
    pub failure: Option<InterpreterFailure>,
    is_first_thread: bool,
}

impl InterpretedFrames {
    pub fn take_from(raw: &mut RawSample) -> Self {
        let mut stack = raw.interpreted.take();
        // A walk can also run out of steps before it has found its thread.
        let has_failed = |it: &InterpreterStack| {
            it.summary.end == WalkEnd::Unreadable as u32
                || (it.summary.end != WalkEnd::Root as u32 && it.words.is_empty())
        };
        let failure = stack.as_mut().filter(|stack| has_failed(stack)).map(|stack| {
            stack.words.clear();
            InterpreterFailure::Unreadable
        });
        Self { stack, named: Vec::new(), failure, is_first_thread: raw.tid == raw.pid }
    }

    /// Roughly the memory that it holds on the heap.
    pub fn footprint(&self) -> usize {
        self.stack.as_ref().map_or(0, |stack| 2 * stack.footprint())
    }

    /// If one frame must wait, the later ones are still requested, so that one loader job answers them all.
    pub fn name(&mut self, process: &Process, library: &mut CodeLibrary, patience: &mut Patience) -> Poll<()> {
        let Some(stack) = &self.stack else { return Poll::Ready(()) };
        // The kernel copies a plan at a fork, so a sample can have interpreted frames before the agent knows the
        // process's interpreter. Opening the file finds it.
        if let Some(mapping) = process.mappings.find(stack.summary.code).filter(|_| process.interpreter.get().is_none())
        {
            _ = ready!(library.source(mapping, process, patience));
        }
        let Some(running) = process.interpreter.get().filter(|running| running.has_planned(stack.summary.code)) else {
            library.plans_to_send.insert(process.pid());
            self.stack = None;
            return Poll::Ready(());
        };
        let words = running.support().map_or(1, |support| support.words_per_frame());
        let frames = stack.words.chunks_exact(words);
        let mut is_pending = false;
        for frame in frames.skip(self.named.len()).filter_map(InterpretedFrame::from_words) {
            let mut location = || library.functions.location(running, &process.relatives, &frame, patience);
            match if frame.is_function() { location() } else { Poll::Ready(Ok(None)) } {
                Poll::Pending => is_pending = true,
                Poll::Ready(_) if is_pending => {}
                Poll::Ready(Ok(location)) => self.named.push((location, frame.is_entry)),
                Poll::Ready(Err(failure)) => {
                    self.failure.get_or_insert(failure);
                    self.named.push((Some(running.loaded.unresolved()), frame.is_entry));
                }
            }
        }
        if is_pending { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Merges the interpreted frames into `stack`, whose last `native` entries are the walk's user frames. Returns how
    /// the merged stack ends.
    pub fn splice(
        &self,
        stack: &mut Vec<Arc<Location>>,
        (walk, native, outcome): (&UserWalk, usize, Outcome),
        process: &Process,
        library: &mut CodeLibrary,
        plumbing: Plumbing,
    ) -> Outcome {
        let Some(running) = process.interpreter.get() else { return outcome };
        self.failure.into_iter().for_each(|failure| library.failures.count(running, failure));
        let start = stack.len() - native;
        let owners = || {
            stack[start..].iter().zip(&walk.frames).map(|(location, frame)| owner(location, *frame, running, process))
        };
        let (Some(support), Some(InterpreterStack { summary, .. })) = (running.support(), self.stack.as_deref()) else {
            let runs_code = |owner| match (owner, running.support()) {
                (owner, Some(support)) if support.is_jit() => owner == CodeOwner::Anonymous,
                (CodeOwner::Interpreter(offset), Some(support)) => support.is_entry(offset),
                (owner, _) => matches!(owner, CodeOwner::Interpreter(_) | CodeOwner::Generated),
            };
            if walk.is_unwound && walk.compiled.is_empty() && owners().any(runs_code) {
                library.count_missing_walk(process.pid(), running);
                // A JVM keeps no frame pointers unless it is told to, so callers may be missing.
                let is_unknown =
                    |(location, owner): (&Arc<Location>, _)| runs_code(owner) && location.lines().is_empty();
                if running.loaded.file.language == Language::Java && stack[start..].iter().zip(owners()).any(is_unknown)
                {
                    return outcome.and(Err(reason::NO_UNWIND_INFO));
                }
            }
            return outcome;
        };
        if !self.named.iter().any(|(location, _)| location.as_ref().is_some_and(|it| !it.lines().is_empty())) {
            return outcome;
        }
        let (owners, is_cut) = (Vec::from_iter(owners()), summary.end != WalkEnd::Root as u32);
        let parts = SpliceParts {
            native: stack.drain(start..).zip(owners).collect(),
            interpreted: &self.named,
            anchor: walk.anchor_frame,
            are_both_whole: outcome.is_ok() && !is_cut && !walk.is_on_fiber(),
            is_cut,
            is_collecting: summary.is_collecting != 0,
            is_first_thread: self.is_first_thread,
            binary: &running.loaded.language,
        };
        support.splice(parts, plumbing, stack);
        if is_cut { Err(reason::TOO_DEEP) } else { outcome }
    }
}

/// Whether a last native frame whose return address is 0 is a true root. Ruby starts each fiber that way.
pub fn is_fiber_root(frame: Option<&Arc<Location>>, process: &Process) -> bool {
    let ruby = process.interpreter.get().filter(|running| running.loaded.file.language == Language::Ruby);
    ruby.zip(frame).is_some_and(|(ruby, frame)| frame.binary() == Some(&ruby.binary))
}

fn owner(location: &Location, frame: Frame, running: &RunningInterpreter, process: &Process) -> CodeOwner {
    if location.binary() == Some(&running.binary) {
        return CodeOwner::Interpreter(frame.at(location.offset()).instruction());
    }
    match process.mappings.find(frame.instruction()).filter(|mapping| mapping.is_anonymous()) {
        None => CodeOwner::Other,
        Some(mapping) if matches!(GeneratedRules::known_rule(process, mapping), Poll::Ready(Some(_))) => {
            CodeOwner::Generated
        }
        Some(_) => CodeOwner::Anonymous,
    }
}
