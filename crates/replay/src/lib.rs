//! Record and replay, for tests. The agent does not link this crate, so it cannot store a user's stack.
//!
//! A tape holds what a machine gave the pipeline about a test program: records, the words of each stack that were
//! read, and the rules and names that were derived from files. It holds no file, and of a path only the last part.

mod player;
mod recorder;
mod tape;

pub use player::replay;
pub use recorder::Recorder;
pub use tape::Tape;
