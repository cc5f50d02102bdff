//! Finds a profile's binary again by its build id, so that it can be disassembled.

use std::path::Path;
use std::sync::Arc;

use hotspur_binary::{DebugSource, Disassembler, Image, hex};
use hotspur_memory::MemoryBudget;
use hotspur_profile::{BinaryId, BinaryKind};
use hotspur_text::cause;

use crate::{DebugFiles, Root, own_vdso};

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error("it has no file")]
    NoFile,
    #[error("it cannot be read ({0}); give --symfs a folder that holds it")]
    Unreadable(String),
    #[error("the file there is another build; give --symfs a folder that holds build {0}")]
    OtherBuild(String),
    #[error("it is neither x86 nor arm64 code")]
    OtherArchitecture,
}

/// Looks under each root in turn.
pub fn open_disassembler(
    binary: &BinaryId,
    roots: &[Root],
    debug_files: &DebugFiles,
    budget: &MemoryBudget,
) -> Result<Disassembler, ListingError> {
    let mut failure = ListingError::NoFile;
    // Also try the bare file name, but only if a build id can confirm the match.
    let paths = [&binary.path, binary.name()].into_iter().take(if binary.build_id.is_empty() { 1 } else { 2 });
    for (root, path) in roots.iter().flat_map(|root| paths.clone().map(move |path| (root, path))) {
        match open_image(binary, root, path, budget).map(Arc::new) {
            Ok(image) => {
                let debug = debug_files.find(&image, Path::new(&binary.path), Some(root));
                return Ok(Disassembler::new(image, debug.unwrap_or(DebugSource::None)));
            }
            Err(ListingError::Unreadable(_)) if !matches!(failure, ListingError::NoFile) => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn open_image(binary: &BinaryId, root: &Root, path: &str, budget: &MemoryBudget) -> Result<Image, ListingError> {
    let image = match binary.kind {
        BinaryKind::Vdso => {
            own_vdso(budget).filter(|ours| hex(ours.build_id()) == binary.build_id).ok_or(ListingError::NoFile)?
        }
        BinaryKind::Kernel | BinaryKind::Anonymous | BinaryKind::Interpreted(_) | BinaryKind::Unmapped => {
            return Err(ListingError::NoFile);
        }
        BinaryKind::File => {
            let file = root.open(path).map_err(|error| ListingError::Unreadable(cause(&error)))?;
            Image::open(&file, budget).map_err(|error| ListingError::Unreadable(error.to_string()))?
        }
    };
    // A recording may have no build ids, so an empty one rules nothing out.
    if !binary.build_id.is_empty() && !is_recorded_as(image.build_id(), &binary.build_id) {
        return Err(ListingError::OtherBuild(binary.build_id.clone()));
    }
    if image.architecture().is_none() { Err(ListingError::OtherArchitecture) } else { Ok(image) }
}

/// Compares as perf records a build id: cut to 20 bytes, and by older versions padded with zeros.
fn is_recorded_as(build_id: &[u8], recorded: &str) -> bool {
    let kept = hex(&build_id[..build_id.len().min(20)]);
    hex(build_id) == recorded || kept.trim_end_matches('0') == recorded.trim_end_matches('0')
}
