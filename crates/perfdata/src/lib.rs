//! The machine that is a perf.data recording.

mod machine;
mod recording;

pub use recording::{Options, RecordingError, START_LEN, examples, is_recording, read};
