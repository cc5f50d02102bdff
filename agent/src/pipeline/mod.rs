//! From time-ordered events to named samples.

mod allowance;
mod batch;
mod binaries;
mod branch_tally;
mod branches;
mod kernel_frames;
mod live;
mod process_code;
mod recorded_kernel;
mod resolver;

pub use allowance::Allowance;
pub use batch::{Batch, Loss, Timestamp, UnwindCounts, now};
pub use binaries::Binaries;
pub use branch_tally::Tallied;
pub use live::Live;
pub use resolver::Resolver;
