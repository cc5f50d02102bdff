//! HotSpot.

pub mod arm64;
mod async_profiler;
mod calls;
mod churn;
mod doctor;
mod modes;
mod real_programs;
mod replays;
mod split;
mod threads;
mod workload;
