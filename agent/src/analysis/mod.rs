//! Pure functions of profiles.

mod folded;
mod functions;
mod report;

pub use folded::Folded;
pub use report::{Report, ReportOptions, Sort};
