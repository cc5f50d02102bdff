//! From time-ordered records to named samples, as `docs/architecture.md` describes it.
//!
//! The tracker follows processes, the loaders read their files on other threads, and the aggregator makes samples of
//! the two. All that they know of the world comes through a [`Machine`].

mod aggregator;
mod flow;
mod library;
mod loaders;
mod machine;
mod tracker;
mod unwind;

pub use aggregator::allowance::Allowance;
pub use aggregator::batch::{Batch, LOST_BACKLOG, LoaderReport, Loss, Timestamp, Truncation, UnwindCounts};
pub use aggregator::branch_tally::Tallied;
pub use aggregator::exclusions::KernelExclusions;
pub use aggregator::{Identity, Labeling, Recursion};
pub use flow::{Pipeline, PipelineOptions};
pub use hotspur_runtimes::{InterpreterFile, Plumbing, ReadMemory};
pub use library::{InterpreterFailure, WalkPlans};
pub use loaders::{Lane, Mounts};
pub use machine::files::{CodeFile, FileVersion, MappedFile, NewFile, Opened, without_deleted_mark};
pub use machine::launch::{Launch, LaunchFiles, LaunchNeeds};
pub use machine::processes::{Cgroups, LiveProcesses, MapOwner, ProcessFacts, Relatives};
pub use machine::{KernelNames, Machine, records};
pub use unwind::reason;
pub use unwind::shared_memory::SharedMemory;
pub use unwind::store::{TableSizes, TableStore, UnwindMaps};
