//! The records and maps that pass between the kernel programs and the agent.

pub mod config;
pub mod deep_stack;
pub mod exclusions;
pub mod marks;
pub mod sample;
pub mod sections;
pub mod tables;
