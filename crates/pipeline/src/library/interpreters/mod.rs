//! Which processes run an interpreter, and what is known of each. Loaders read a process's memory for the rest.

mod failures;
mod functions;
mod generated;
mod jits;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use failures::{InterpreterFailure, InterpreterFailures};
pub use functions::{FunctionReads, KnownFunctions};
pub use generated::GeneratedRules;
use hotspur_abi::arch::PackedRule;
use hotspur_abi::interpreters::WalkPlan;
use hotspur_abi::sample::Frame;
use hotspur_profile::{BinaryId, Location};
use hotspur_runtimes::{InterpreterFile, Support};
pub use jits::{JitRuntimes, SharedCopy, StepsAhead};
use rustc_hash::FxHashMap;

use self::jits::Attachment;
use super::LoadedBinary;
use crate::tracker::Mapping;

/// Tells the kernel how to walk a process's interpreter. The kernel copies a plan to the child at a fork, and drops it
/// at an exec or an exit.
pub trait WalkPlans {
    /// A `plan` of `None` removes the process's plan. Returns whether the kernel has one now.
    fn set(&mut self, pid: u32, plan: Option<&WalkPlan>) -> bool;
}

/// The interpreter in a binary.
pub struct LoadedInterpreter {
    pub file: Arc<InterpreterFile>,
    /// The stand-in binary of its interpreted frames, such as `[python]`.
    pub language: Arc<BinaryId>,
    /// Shared by all processes that run this binary, since forks have the same functions.
    pub functions: RefCell<KnownFunctions>,
}

impl LoadedInterpreter {
    pub fn new(file: Arc<InterpreterFile>) -> Rc<Self> {
        Rc::new(Self { language: Arc::new(BinaryId::interpreted(file.language)), file, functions: RefCell::default() })
    }

    /// Stands for a frame that could not be named.
    pub fn unresolved(&self) -> Arc<Location> {
        Location::new(Some(self.language.clone()), 0, Vec::new())
    }
}

/// The first interpreter that a process was seen to map.
#[derive(Clone)]
pub struct RunningInterpreter {
    pub loaded: Rc<LoadedInterpreter>,
    pub binary: Arc<BinaryId>,
    /// The mapping that it was found in.
    pub mapping: Mapping,
    /// What the process adds to the file's link-time addresses.
    bias: u64,
    /// The parent of a fork. If the fork has ended, its functions may still be read from the parent's memory.
    parent: Option<u32>,
    /// By the start of a mapping without a file: its rule, if the interpreter generated it.
    generated: Rc<RefCell<FxHashMap<u64, Option<PackedRule>>>>,
    /// Only for a JIT.
    pub attachment: Rc<Attachment>,
}

impl RunningInterpreter {
    /// `None` unless the binary holds an interpreter.
    pub fn in_mapping(binary: &LoadedBinary, mapping: &Mapping) -> Option<Self> {
        let loaded = binary.interpreter.clone()?;
        let bias = match &loaded.file.support {
            // Use the middle: a mapping starts on a page boundary, which may lie before the start of its segment.
            Ok(support) => {
                let middle = mapping.addresses.start.midpoint(mapping.addresses.end);
                support.bias(middle, mapping.offset_of(middle))?
            }
            Err(_) => 0,
        };
        Some(Self {
            loaded,
            binary: binary.id.clone(),
            mapping: mapping.clone(),
            bias,
            parent: None,
            generated: Rc::default(),
            attachment: Rc::default(),
        })
    }

    pub fn of_fork(&self, parent: u32) -> Self {
        Self {
            parent: Some(parent),
            generated: Rc::new(RefCell::clone(&self.generated)),
            attachment: Rc::default(),
            ..self.clone()
        }
    }

    pub fn support(&self) -> Option<&Support> {
        self.loaded.file.support.as_ref().ok()
    }

    pub fn plan(&self) -> Option<WalkPlan> {
        self.support()?.plan(self.bias)
    }

    /// The index of the frame that starts a fiber, if the walk has gone past one.
    pub fn fiber_root(&self, frames: &[Frame]) -> Option<usize> {
        let (support, linked) = (self.support()?, |address: u64| address.wrapping_sub(self.bias));
        frames
            .windows(2)
            .position(|pair| support.starts_fiber(linked(pair[0].instruction()), linked(pair[1].address())))
    }

    /// Whether a walk that reports this `code` address used this interpreter's plan.
    pub fn has_planned(&self, code: u64) -> bool {
        self.support().is_some_and(|support| support.code_address(self.bias) == code)
    }
}
