//! User stacks: finishes in user space what the kernel could not, and teaches the kernel to do it next time.

mod publish;
mod store;

use hotspur_abi::arch::{Cursor, PackedRule, Rule};
use hotspur_abi::sample::{Frame, MAX_USER_FRAMES, StackEnd};
use hotspur_abi::tables::MAX_MAPPINGS;

pub use self::store::TableStore;
use crate::pipeline::Binaries;
use crate::process::{Mapping, Process};
use crate::records::StackCopy;

/// Why a stack did not reach its root. The names are label values in metrics.
pub mod reason {
    pub const TOO_DEEP: &str = "too_deep";
    pub const COPY_TOO_SHORT: &str = "copy_too_short";
    pub const COPY_LOST: &str = "copy_lost";
    pub const NO_UNWIND_INFO: &str = "no_unwind_info";
    pub const UNSUPPORTED_RULE: &str = "unsupported_rule";
    pub const UNREADABLE: &str = "unreadable_stack";
    pub const BAD_FRAME: &str = "bad_frame";
    pub const UNMAPPED: &str = "unmapped_address";
    pub const CHAIN_ENDED: &str = "chain_ended";
    pub const REMAPPED: &str = "remapped";
    pub const ALL: &[&str] = &[
        TOO_DEEP,
        COPY_TOO_SHORT,
        COPY_LOST,
        NO_UNWIND_INFO,
        UNSUPPORTED_RULE,
        UNREADABLE,
        BAD_FRAME,
        UNMAPPED,
        CHAIN_ENDED,
        REMAPPED,
    ];
}

/// `Ok` for a whole stack; otherwise a [`reason`].
pub type Outcome = Result<(), &'static str>;

fn outcome(end: StackEnd) -> Outcome {
    Err(match end {
        StackEnd::Root => return Ok(()),
        StackEnd::TooDeep => reason::TOO_DEEP,
        StackEnd::NotLoaded => reason::COPY_TOO_SHORT,
        StackEnd::NoUnwindInfo => reason::NO_UNWIND_INFO,
        StackEnd::UnsupportedRule => reason::UNSUPPORTED_RULE,
        StackEnd::Unreadable => reason::UNREADABLE,
        StackEnd::BadFrame => reason::BAD_FRAME,
    })
}

/// Unwinds one process's stacks. Every frame that it leaves lies in a mapping.
pub struct Unwinder<'a> {
    pub process: &'a mut Process,
    pub binaries: &'a mut Binaries,
    pub tables: &'a mut TableStore,
    /// Counts batches, so that a JIT's map is read once in each.
    pub batch: u64,
}

impl Unwinder<'_> {
    /// The cold path: the kernel's step, on a copy of the stack.
    pub fn walk(&mut self, copy: &StackCopy, frames: &mut Vec<Frame>) -> Outcome {
        let read = |address: u64| {
            let bytes = copy.bytes.get(usize::try_from(address.checked_sub(copy.registers.sp)?).ok()?..)?;
            bytes.first_chunk().map(|word| u64::from_le_bytes(*word))
        };
        let mut cursor = Cursor::new(copy.registers);
        while frames.len() < MAX_USER_FRAMES {
            let rule = self.load_rule(cursor.frame()).ok_or(reason::UNMAPPED)?;
            frames.push(cursor.frame());
            match cursor.step(rule, &read) {
                Ok(()) => {}
                Err(StackEnd::Unreadable) => {
                    let callers = cursor.callers_in(&copy.chain, rule, &read).unwrap_or_default();
                    let why = if copy.is_partial { reason::COPY_TOO_SHORT } else { reason::UNREADABLE };
                    return if self.follow(callers, frames) { Ok(()) } else { Err(why) };
                }
                Err(end) => return outcome(end),
            }
        }
        Err(reason::TOO_DEEP)
    }

    /// Adds callers that frame pointers led to, as long as the tables vouch for each link. True if they reach a root.
    fn follow(&mut self, callers: &[Frame], frames: &mut Vec<Frame>) -> bool {
        for &caller in callers.iter().take(MAX_USER_FRAMES - frames.len()) {
            let Some(rule) = self.load_rule(caller) else { break };
            frames.push(caller);
            if !rule.keeps_frame_pointer() {
                return rule == Rule::Root.pack();
            }
        }
        false
    }

    /// The warm path: keeps the frames that the kernel found with mappings that were still true.
    pub fn check(&mut self, frames: &mut Vec<Frame>, end: StackEnd, generation: u64) -> Outcome {
        let mut current: Option<&Mapping> = None;
        for (index, frame) in frames.iter().enumerate() {
            let address = frame.instruction();
            current = current.filter(|mapping| mapping.addresses.contains(&address));
            current = current.or_else(|| self.process.mappings.find(address));
            let (kept, why) = match current {
                None => (index, reason::UNMAPPED),
                // The frame itself is right, but the step from it used another file's rule.
                Some(mapping) if mapping.since.max(self.process.since) > generation => (index + 1, reason::REMAPPED),
                Some(_) => continue,
            };
            frames.truncate(kept);
            self.load_last(frames);
            return Err(why);
        }
        if end == StackEnd::NotLoaded {
            self.load_last(frames);
        }
        outcome(end)
    }

    /// A chain that was walked without tables is whole only if they say that its last frame has no caller.
    pub fn check_root(&mut self, frames: &[Frame]) -> Outcome {
        let is_root = frames.last().and_then(|frame| {
            let mapping = self.process.mappings.find(frame.instruction())?;
            let binary = self.binaries.behind(mapping, &self.process.relatives)?;
            Some(binary.unwind_rule(mapping.offset_of(frame.instruction())) == Rule::Root.pack())
        });
        if is_root == Some(true) { Ok(()) } else { Err(reason::CHAIN_ENDED) }
    }

    fn load_last(&mut self, frames: &[Frame]) {
        self.tables.republish(self.process.pid);
        if let Some(frame) = frames.last() {
            self.load_rule(*frame);
        }
    }

    /// Also notes that the kernel should have this mapping.
    fn load_rule(&mut self, frame: Frame) -> Option<PackedRule> {
        let (process, address) = (&mut *self.process, frame.instruction());
        let mapping = process.mappings.find(address)?;
        let binary = self.binaries.behind(mapping, &process.relatives);
        if self.tables.republish(process.pid) {
            let in_use = &mut process.mappings_in_use;
            if !in_use.iter().any(|known| mapping.addresses.contains(known)) {
                in_use.drain(..in_use.len().saturating_sub(MAX_MAPPINGS - 1));
                in_use.push(address);
            }
        }
        Some(match binary {
            Some(binary) => self.tables.rule(&binary, mapping.offset_of(address)),
            None => {
                process.jit.refresh(process.pid, &process.relatives, self.batch);
                anonymous_rule(process, mapping).pack()
            }
        })
    }
}

/// JIT compilers keep frame pointers, but for CPython: its trampolines only reserve one word.
fn anonymous_rule(process: &Process, mapping: &Mapping) -> Rule {
    if process.jit.is_python_trampoline(mapping.addresses.clone()) {
        Rule::plain_frame(16)
    } else {
        Rule::FRAME_POINTER
    }
}
