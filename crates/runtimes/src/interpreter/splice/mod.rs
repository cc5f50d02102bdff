//! Merges a native stack and an interpreted one.
//!
//! Native code runs interpreted code by calling the interpreter's entry function, such as `_PyEval_EvalFrameDefault`.
//! The first interpreted frame of each such call is marked. The marks split the interpreted frames into groups, and
//! each group takes the place of one native frame of the entry function.

use std::sync::Arc;

use hotspur_profile::{BinaryId, Line, Location};
use serde::Deserialize;

use super::{Support, Vocabulary};

const COLLECTOR: &str = "[garbage collector]";

/// What becomes of the interpreter's native frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Plumbing {
    /// Leave out an interpreter's own native frames, but for its allocator and garbage collector
    #[default]
    Hide,
    /// Store them too
    Keep,
}

/// Where a native frame's code is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeOwner {
    /// In the interpreter's file, at this offset.
    Interpreter(u64),
    /// The interpreter generated it.
    Generated,
    /// It has no file, and nothing says whose it is.
    Anonymous,
    Other,
}

/// Both stacks are leaf first.
pub struct SpliceParts<'a> {
    pub native: Vec<(Arc<Location>, CodeOwner)>,
    /// Each frame, and whether native code called it. One without a location only marks such a call.
    pub interpreted: &'a [(Option<Arc<Location>>, bool)],
    /// The native frame that is known to run the innermost interpreted one.
    pub anchor: Option<usize>,
    pub are_both_whole: bool,
    /// The interpreted stack was truncated, so native frames past its end are dropped: they would seem to have called
    /// it.
    pub is_cut: bool,
    pub is_collecting: bool,
    pub is_first_thread: bool,
    /// The stand-in binary of interpreted frames, such as `[python]`.
    pub binary: &'a Arc<BinaryId>,
}

fn starts_with_any(line: &Line, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| line.function.name.starts_with(prefix))
}

impl Support {
    /// Appends the frames, leaf first.
    pub fn splice(&self, parts: SpliceParts, plumbing: Plumbing, stack: &mut Vec<Arc<Location>>) {
        let vocabulary = self.build.interpreter().vocabulary();
        let is_entry = |owner: &CodeOwner| match owner {
            CodeOwner::Interpreter(offset) => self.is_entry(*offset),
            CodeOwner::Generated => vocabulary.jumps_to_generated_code,
            CodeOwner::Anonymous | CodeOwner::Other => false,
        };
        let entries = Vec::from_iter((0..parts.native.len()).filter(|index| is_entry(&parts.native[*index].1)));
        if vocabulary.has_one_stack && entries.is_empty() && !parts.is_first_thread {
            return stack.extend(parts.native.into_iter().map(|(location, _)| location));
        }
        let groups = Vec::from_iter(parts.interpreted.split_inclusive(|(_, is_called)| *is_called));
        let places = places(&entries, groups.len(), &parts);
        let mut groups = groups.into_iter().zip(places).rev().peekable();

        // From the root, since what a frame is depends on its callers.
        let (start, mut is_inside) = (stack.len(), false);
        let mut add_groups_at = |place: usize, stack: &mut Vec<_>| {
            while let Some((group, _)) = groups.next_if(|(_, own)| *own >= place) {
                stack.extend(group.iter().rev().filter_map(|(location, _)| location.clone()));
            }
        };
        let mut has_collector = false;
        let kept = if parts.is_cut {
            entries.get(parts.interpreted.split_inclusive(|frame| frame.1).count() - 1)
        } else {
            None
        };
        let native = &parts.native[..kept.map_or(parts.native.len(), |last| last + 1)];
        add_groups_at(native.len(), stack);
        for (index, (location, owner)) in native.iter().enumerate().rev() {
            let (mut is_plumbing, mut visible_part) = (is_inside, None);
            match *owner {
                CodeOwner::Other => (is_inside, is_plumbing) = (false, false),
                CodeOwner::Anonymous => {}
                CodeOwner::Generated => (is_inside, is_plumbing) = (true, true),
                CodeOwner::Interpreter(offset) => {
                    let (function, builtin) = (location.lines().last(), self.builtin_at(offset, parts.binary));
                    let is_own =
                        is_entry(owner) || function.is_some_and(|line| starts_with_any(line, vocabulary.plumbing));
                    is_inside = builtin.is_none() && (is_inside || is_own);
                    is_plumbing = is_inside || builtin.is_some() || function.is_none();
                    stack.extend(builtin.cloned());
                    visible_part = memory_management(location, vocabulary);
                    has_collector |= location.lines().iter().any(|line| starts_with_any(line, vocabulary.collector));
                }
            }
            // A perf map names generated code after the function that it runs, which would then show twice.
            let is_twin = *owner == CodeOwner::Generated && !location.lines().is_empty();
            let is_shown = !is_plumbing || (plumbing == Plumbing::Keep && !is_twin);
            stack.extend(is_shown.then(|| location.clone()));
            add_groups_at(index, stack);
            stack.extend(visible_part.filter(|_| !is_shown));
        }
        // The collector's flag covers all threads. One that has released the interpreter's lock is not collecting, and
        // runs other code than the interpreter's own.
        let is_own = |(_, owner): &(_, CodeOwner)| matches!(owner, CodeOwner::Interpreter(offset) if self.builtin_at(*offset, parts.binary).is_none());
        let called = &native[..entries.first().map_or(0, |first| *first)];
        if parts.is_collecting && !has_collector && !called.is_empty() && called.iter().all(is_own) {
            stack.push(Location::new(Some(parts.binary.clone()), 0, vec![Line::named(COLLECTOR)]));
        }
        stack[start..].reverse();
    }
}

/// For each group, the index of the native frame that runs it. An index past the stack's end puts the group at the
/// root.
fn places(entries: &[usize], groups: usize, parts: &SpliceParts) -> Vec<usize> {
    // A call that is just beginning or ending has its frame on one of the stacks only. Greenlets, fibers and cut stacks lack
    // frames at the root instead.
    let is_changing = parts.are_both_whole && entries.len().abs_diff(groups) == 1;
    let (idle_entries, early_groups) = match parts.anchor {
        Some(anchor) => (entries.partition_point(|entry| *entry < anchor), 0),
        None if is_changing => (entries.len().saturating_sub(groups), groups.saturating_sub(entries.len())),
        None => (0, 0),
    };
    let early = std::iter::repeat_n(0, early_groups);
    early.chain(entries[idle_entries..].iter().copied()).chain(std::iter::repeat(usize::MAX)).take(groups).collect()
}

/// The part of a frame that is still shown: its outermost allocator or collector function, and what is inlined into
/// that. `None` if it has none.
fn memory_management(location: &Arc<Location>, vocabulary: &Vocabulary) -> Option<Arc<Location>> {
    let lines = location.lines();
    let manages = |line| starts_with_any(line, vocabulary.allocator) || starts_with_any(line, vocabulary.collector);
    Some(match lines.iter().rposition(manages)? + 1 {
        len if len == lines.len() => location.clone(),
        len => Location::new(location.binary().cloned(), location.offset(), lines[..len].to_vec()),
    })
}

#[cfg(test)]
mod tests;
