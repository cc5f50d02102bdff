//! Pure functions of profiles.

mod folded;
mod functions;
mod report;
mod weights;

pub use folded::Folded;
pub use report::{Report, ReportOptions, Sort};
