//! End-to-end tests: the built `hotspur` against the live kernel and real peers.
//!
//! Tests in a module named `portable` also run in the guests of `cargo xtask vm`; those in `guest`,
//! `deployed` or `arm64` run only there.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the failure of the test that called it")]

mod accuracy;
mod arm64_machines;
mod arm64_stacks;
mod bad_input;
mod bpf_programs;
mod branches;
mod command_line;
mod counters;
mod cpu_limit;
mod deploy;
mod doctor;
mod events;
mod guest;
mod guest_programs;
mod hard_stacks;
mod harness;
mod history;
mod install;
mod interpreters;
mod jits;
mod labels;
mod large_files;
mod lifetimes;
mod listener;
mod manual;
mod memory;
mod monitoring;
mod names;
mod overload;
mod page;
mod perf_data;
mod prometheus;
mod record;
mod recursion;
mod release;
mod replays;
mod report;
mod run;
mod schema;
mod sinks;
mod stalls;
mod targets;
mod top;
mod unwind_paths;
mod whole_stacks;
