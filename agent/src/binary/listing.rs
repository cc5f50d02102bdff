//! The disassembly of a profile's binary, found again by its build id.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use hotspur_profile::{BinaryId, BinaryKind, Listed, Listing};
use hotspur_text::cause;

use super::{DebugFiles, Image, Root, Symbols, hex, x86};

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error("it has no file")]
    NoFile,
    #[error("it cannot be read ({0}); give --symfs a folder that holds it")]
    Unreadable(String),
    #[error("the file there is another build; give --symfs a folder that holds build {0}")]
    OtherBuild(String),
    #[error("it is not x86 code")]
    OtherArchitecture,
}

pub struct Disassembler {
    image: Rc<Image>,
    symbols: Symbols,
}

impl Disassembler {
    /// Looks under each root in turn.
    pub fn open(binary: &BinaryId, roots: &[Root], debug_files: &DebugFiles) -> Result<Self, ListingError> {
        let mut failure = ListingError::NoFile;
        // By its name alone, a file is taken only on the word of a build id.
        let paths = [&binary.path, binary.name()].into_iter().take(if binary.build_id.is_empty() { 1 } else { 2 });
        for (root, path) in roots.iter().flat_map(|root| paths.clone().map(move |path| (root, path))) {
            match open_image(binary, root, path).map(Rc::new) {
                Ok(image) => {
                    let symbols = Symbols::new(image.clone(), Path::new(&binary.path), Some(root), debug_files);
                    return Ok(Self { image, symbols });
                }
                Err(ListingError::Unreadable(_)) if !matches!(failure, ListingError::NoFile) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The whole of each function that holds one of these ranges of file offsets; without symbols, just the ranges.
    pub fn list(&self, wanted: impl IntoIterator<Item = RangeInclusive<u64>>, max_instructions: usize) -> Listing {
        let mut listing = Listing::new();
        let mut ranges = BTreeMap::new();
        for range in wanted {
            let Some(start) = self.image.link_address(*range.start()) else { continue };
            let len = range.end().saturating_sub(*range.start()).saturating_add(1);
            let addresses = self.symbols.extent(start).unwrap_or(start..start.saturating_add(len));
            ranges.insert((addresses.start, addresses.end), start.wrapping_sub(*range.start()));
        }
        let instructions = ranges.into_iter().flat_map(|((start, end), bias)| {
            let inside = x86::disassemble(&self.image, start).take_while(move |it| it.link_address < end);
            inside.map(move |instruction| (instruction.link_address.wrapping_sub(bias), instruction))
        });
        for (offset, instruction) in instructions.take(max_instructions) {
            listing.entry(offset).or_insert_with(|| self.describe(instruction));
        }
        listing
    }

    fn describe(&self, instruction: x86::Disassembled) -> Listed {
        let x86::Disassembled { link_address, len, is_call, mut text, target } = instruction;
        let lines = self.symbols.lines(link_address);
        let is_elsewhere = |target: &u64| self.symbols.extent(*target).is_some_and(|it| it.start == *target);
        if let Some(callee) = target.filter(is_elsewhere).and_then(|target| self.symbols.lines(target).pop()) {
            text += &format!(" <{}>", callee.function.name);
        }
        Listed { call_len: is_call.then_some(len), link_address, text, lines }
    }
}

fn open_image(binary: &BinaryId, root: &Root, path: &str) -> Result<Image, ListingError> {
    let image = match binary.kind {
        BinaryKind::Vdso => {
            Image::vdso().filter(|ours| hex(ours.build_id()) == binary.build_id).ok_or(ListingError::NoFile)?
        }
        BinaryKind::Kernel | BinaryKind::Anonymous | BinaryKind::Interpreted | BinaryKind::Unmapped => {
            return Err(ListingError::NoFile);
        }
        BinaryKind::File => {
            let file = root.open(path).map_err(|error| ListingError::Unreadable(cause(&error)))?;
            Image::open(&file).map_err(|error| ListingError::Unreadable(error.to_string()))?
        }
    };
    // A recording may have no build ids, so an empty one rules nothing out.
    if !binary.build_id.is_empty() && !is_recorded_as(image.build_id(), &binary.build_id) {
        return Err(ListingError::OtherBuild(binary.build_id.clone()));
    }
    if x86::bits(&image).is_none() { Err(ListingError::OtherArchitecture) } else { Ok(image) }
}

/// perf keeps at most 20 bytes of a build id, and once padded a shorter one with zeros.
fn is_recorded_as(build_id: &[u8], recorded: &str) -> bool {
    let kept = hex(&build_id[..build_id.len().min(20)]);
    hex(build_id) == recorded || kept.trim_end_matches('0') == recorded.trim_end_matches('0')
}
