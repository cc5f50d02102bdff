//! The programs, each attached to an event or a tracepoint.

mod copies;
mod deep_stack;
mod interpreters;
mod kernel_names;
mod lifecycle;
mod sample;
mod waits;
mod walk;
