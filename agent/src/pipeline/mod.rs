//! From time-ordered events to named samples.

mod batch;

pub use batch::{Batch, Loss, Timestamp, UnwindCounts, now};
