//! Live sampling of this machine: perf events and BPF programs give the records, and `/proc` the rest.

mod live;
mod machine;
mod sampling;

pub use live::Live;
pub use live::settings::{EventSpec, Rate, Settings, Targets, UnwindMode, UnwindSettings};
pub use machine::{RunningRuntime, ThisMachine, now, own_cgroups, running_interpreters, shielded};
pub use sampling::{
    Availability, BranchFilter, Capture, CaptureError, EventName, LOSS_REASONS, MAX_FREQUENCY, SamplingRatios, Stopper,
    UnwindChoice, check_events, fuzz, obstacle_to_runtimes, privileges,
};
