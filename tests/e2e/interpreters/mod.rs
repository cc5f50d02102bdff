//! Python, Ruby and PHP by their own functions' names, on each version that xtask chose.

mod arm64;
mod calls;
mod coroutines;
mod doctor;
mod load;
mod modes;
mod plumbing;
pub mod portable;
mod real_programs;
mod recognition;
mod reuse;
mod runtime;
mod script;
pub mod split;
mod threads;
mod trampolines;

pub use runtime::{ScriptLanguage, TestedRuntime};
pub use script::TestScript;
