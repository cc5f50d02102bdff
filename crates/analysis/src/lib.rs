//! Pure functions of profiles.

mod annotate;
mod blocks;
mod calls;
mod diff;
mod flame;
mod folded;
mod functions;
mod merger;
mod optimiser;
mod ranking;
mod report;
mod search;
mod table;
mod timeline;
mod trust;
mod weights;

pub use annotate::{Annotation, Excerpt, SourceLine, Subject, places, source_lines};
pub use blocks::Blocks;
pub use calls::{Calls, FunctionId};
pub use diff::{BlockDiff, Diff};
pub use flame::{Flame, FlameOptions};
pub use folded::Folded;
pub use merger::{Detail, Merger};
pub use optimiser::{Optimiser, OptimiserProfile, optimisable};
pub use ranking::{RankedFunction, Ranking};
pub use report::{Report, ReportOptions, Sort};
pub use search::{FunctionRows, Search};
pub use timeline::{Timeline, Usage};
pub use trust::Trust;
