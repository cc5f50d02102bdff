//! The walk of an interpreter's own stack. Like the native step it does no I/O, so the kernel and replays run the same.
//!
//! An interpreter's frames are on the heap, where no copy of the native stack reaches. So they are read at the moment
//! of the sample. The walk sends identities and no text; the agent reads each name later, and checks it by its
//! [`Stamp`].

mod frame;
mod memory;
mod path;
pub mod php;
pub mod python;
pub mod ruby;
mod stamp;
mod thread_pointer;

use bytemuck::{Pod, Zeroable};
pub use frame::{InterpretedFrame, Numbered};
pub use memory::{Fields, TargetMemory};
pub use path::PointerPath;
pub use stamp::{Stamp, Stamper};
pub use thread_pointer::{ARM64_THREAD_BYTES, arm64_thread_pointer};

use crate::jits::hotspot::HotSpotPlan;
use crate::jits::v8::V8Plan;

/// For the frames of one sample. Python's take 2 words each, Ruby's 3 and PHP's 4.
pub const MAX_FRAME_WORDS: usize = 1440;
/// A step reads one frame or a few, or looks at one thread.
pub const MAX_STEPS: usize = 2048;
/// In the kernel each step is a function call, which costs a good part of what reading a Python frame does. So one step
/// reads several.
const PYTHON_FRAMES_IN_A_STEP: usize = 8;

/// How to walk one process. Only the part for its `walker` is filled in.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WalkPlan {
    /// An address in the interpreter's code, by which the agent tells which plan a sample was walked with.
    pub code: u64,
    /// The language: [`Self::PYTHON`] or one of the constants beside it.
    pub walker: u64,
    pub python: python::PythonPlan,
    pub ruby: ruby::RubyPlan,
    pub php: php::PhpPlan,
    pub hotspot: HotSpotPlan,
    pub v8: V8Plan,
}

impl WalkPlan {
    pub const PYTHON: u64 = 1;
    pub const RUBY: u64 = 2;
    pub const PHP: u64 = 3;
    pub const HOTSPOT: u64 = 4;
    pub const V8: u64 = 5;

    /// Whether its frames are [on the native stack](crate::jits).
    #[inline(always)]
    pub fn is_jit(walker: u64) -> bool {
        walker >= Self::HOTSPOT
    }

    /// The most words that one step adds to the sample.
    #[inline(always)]
    pub fn words_per_step(walker: u64) -> usize {
        (1 + Self::objects_per_frame(walker)) * if walker == Self::PYTHON { PYTHON_FRAMES_IN_A_STEP } else { 1 }
    }

    /// How many objects name a frame.
    #[inline(always)]
    pub fn objects_per_frame(walker: u64) -> usize {
        match walker {
            Self::PYTHON => 1,
            Self::RUBY => 2,
            _ => 3,
        }
    }
}

/// Why a walk stopped.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkEnd {
    /// Also for a thread that runs no interpreted code.
    Root,
    TooDeep,
    Unreadable,
}

/// The last words of a sample's interpreter section. Its frames come before, leaf first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct WalkSummary {
    /// As in the plan.
    pub code: u64,
    pub thread_pointer: u64,
    /// An address in the native frame that runs the innermost interpreted one; 0 if the interpreter keeps none.
    pub anchor: u64,
    /// A [`WalkEnd`].
    pub end: u32,
    /// Whether the garbage collector was running, in this thread or another.
    pub is_collecting: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct InterpreterWalk {
    pub plan: WalkPlan,
    pub summary: WalkSummary,
    /// The address of the interpreter's state for this thread. Pass it to the thread's next walk, which saves a search.
    pub thread: u64,
    /// What [`Registers::php_frame_and_instruction`](crate::arch::Registers) gave.
    pinned: [u64; 2],
    /// The frame or the thread that the next step reads.
    next: u64,
    /// The frame at which the stack ends.
    last: u64,
    /// The Python interpreter whose threads are being searched.
    interpreter: u64,
    is_at_frames: u64,
    paths: python::PathDigests,
    window: memory::StackWindow,
    pub fields: Fields,
}

impl InterpreterWalk {
    /// Call it after filling in the plan. `thread` is as the thread's last walk left it, or 0.
    #[inline(always)]
    pub fn restart(&mut self, thread_pointer: u64, thread: u64, pinned: [u64; 2]) {
        let end = WalkEnd::TooDeep as u32;
        self.summary = WalkSummary { code: self.plan.code, thread_pointer, anchor: 0, end, is_collecting: 0 };
        self.window.clear();
        self.paths.clear();
        (self.thread, self.pinned) = (0, pinned);
        (self.next, self.last, self.interpreter, self.is_at_frames) = (thread, 0, 0, 0);
    }

    /// Hands the words of each frame that it finds to `push`. False once the walk has ended.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl TargetMemory, mut push: impl FnMut(&[u64]) -> Option<()>) -> bool {
        let found = match (self.plan.walker, self.is_at_frames != 0) {
            (WalkPlan::PYTHON, false) => python::seek_thread(self, memory),
            (WalkPlan::PYTHON, true) => {
                (0..PYTHON_FRAMES_IN_A_STEP).try_for_each(|_| python::next_frame(self, memory, &mut push))
            }
            (WalkPlan::RUBY, false) => ruby::find_stack(self, memory),
            (WalkPlan::RUBY, true) => ruby::next_frame(self, memory, &mut push),
            (_, false) => php::find_stack(self, memory),
            (_, true) => php::next_frame(self, memory, &mut push),
        };
        found.map_err(|end| self.summary.end = end as u32).is_ok()
    }
}

type Stepped = Result<(), WalkEnd>;
