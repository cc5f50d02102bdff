//! Pure functions of profiles.

mod annotate;
mod blocks;
mod calls;
mod diff;
mod folded;
mod functions;
mod optimiser;
mod ranking;
mod report;
mod table;
mod weights;

pub use annotate::{Annotation, Subject, places};
pub use blocks::Blocks;
pub use calls::{Calls, FunctionId};
pub use diff::{BlockDiff, Diff};
pub use folded::Folded;
pub use optimiser::{Optimiser, OptimiserProfile, optimisable};
pub use ranking::{RankedFunction, Ranking};
pub use report::{Report, ReportOptions, Sort};
