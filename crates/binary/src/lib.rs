//! What a binary tells about its code: identity, names, unwind rules and instructions. It opens no file.
//!
//! Every byte here belongs to a target, and the agent is privileged: nothing in it is trusted.

mod arch;
mod elf;
mod go;
mod inspect;
mod names;
mod reader;
mod unwind;

pub use arch::{Architecture, CallReach, Straightness, frameless_rule, managed_rules};
pub use elf::headers::Segments;
pub use elf::image::{Image, ImageError, hex};
pub use go::GoTable;
pub use inspect::{CodeReference, Inspector, ReferenceKind, StaticData};
pub use names::debug_file::{DebugFile, DebugSource, LateDebugFile};
pub use names::source_frame::{Functions, SourceFrame};
pub use names::split_files::{Skeleton, SplitFiles};
pub use names::symbols::Symbols;
pub use reader::disassembler::Disassembler;
pub use reader::{BinaryReader, Improved};
pub use unwind::UnwindInfo;
