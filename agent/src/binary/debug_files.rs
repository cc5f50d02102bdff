//! Finds the separate file that holds a binary's debug information.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::debuginfod::{Debuginfod, Download};
use super::image::{Image, hex, string_at};
use super::root::Root;
use crate::settings::DebuginfodSettings;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Without a build id, the whole file is read to check it.
const MAX_CHECKSUMMED: usize = 256 << 20;

pub struct DebugFiles {
    own_root: Root,
    debuginfod: Option<Debuginfod>,
}

pub(super) struct DebugFile {
    pub image: Rc<Image>,
    /// The file to which `dwz` moved what several binaries share.
    pub shared: Option<Rc<Image>>,
}

impl DebugFile {
    pub fn images(&self) -> impl Iterator<Item = &Rc<Image>> {
        [&self.image].into_iter().chain(&self.shared)
    }
}

impl DebugFiles {
    pub fn new(debuginfod: Option<&DebuginfodSettings>) -> io::Result<Self> {
        Ok(Self { own_root: Root::at("/")?, debuginfod: debuginfod.map(Debuginfod::start).transpose()? })
    }

    /// The debug file that is at hand, or else the means to get it.
    pub(super) fn find(
        &self,
        image: &Rc<Image>,
        path: &Path,
        root: Option<&Root>,
    ) -> (Option<DebugFile>, Option<Download>) {
        let debuginfod = self.debuginfod.as_ref().filter(|_| !image.build_id().is_empty());
        match self.installed(image, path, root).or_else(|| debuginfod?.cached(image.build_id())) {
            Some(file) => (Some(file), None),
            None => (None, debuginfod.map(|servers| servers.download(image.build_id()))),
        }
    }

    /// The binary itself if it has DWARF; otherwise a file in the target's root, or in the agent's.
    fn installed(&self, image: &Rc<Image>, path: &Path, root: Option<&Root>) -> Option<DebugFile> {
        let (image, path) = if image.has_section(".debug_info") {
            (image.clone(), path.to_owned())
        } else {
            let in_target = || by_build_id(image.build_id(), root?).or_else(|| by_link(image, path, root?));
            in_target().or_else(|| by_build_id(image.build_id(), &self.own_root))?
        };
        let shared = shared_link(&image).and_then(|(link, build_id)| {
            let linked = path.parent().unwrap_or(&path).join(link);
            root.and_then(|root| open(root, &linked))
                .filter(|shared| shared.build_id() == build_id)
                .or_else(|| Some(by_build_id(build_id, root?)?.0))
                .or_else(|| Some(by_build_id(build_id, &self.own_root)?.0))
        });
        Some(DebugFile { image, shared })
    }
}

fn by_build_id(build_id: &[u8], root: &Root) -> Option<(Rc<Image>, PathBuf)> {
    let (first, rest) = build_id.split_at_checked(1)?;
    let path = PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", hex(first), hex(rest)));
    Some((open(root, &path).filter(|debug| debug.build_id() == build_id)?, path))
}

/// `.gnu_debuglink` holds a file name and that file's CRC.
fn by_link(image: &Image, path: &Path, root: &Root) -> Option<(Rc<Image>, PathBuf)> {
    let link = image.stored_bytes(image.section_entry(".gnu_debuglink")?);
    let name = OsStr::from_bytes(string_at(link, 0));
    let checksum = u32::from_le_bytes(*link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?);
    let belongs = |debug: &Rc<Image>| match (image.build_id(), debug.build_id()) {
        ([], _) | (_, []) => debug.bytes().len() <= MAX_CHECKSUMMED && debug.checksum() == checksum,
        (ours, theirs) => ours == theirs,
    };
    let folder = path.parent()?;
    let global = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
    let candidates = [folder.join(name), folder.join(".debug").join(name), global.join(name)];
    (candidates.into_iter().filter(|candidate| candidate != path))
        .find_map(|candidate| Some((open(root, &candidate).filter(belongs)?, candidate)))
}

/// `.gnu_debugaltlink` holds a path and a build id.
pub(super) fn shared_link(image: &Image) -> Option<(&Path, &[u8])> {
    let link = image.stored_bytes(image.section_entry(".gnu_debugaltlink")?);
    let path = string_at(link, 0);
    let build_id = link.get(path.len() + 1..).filter(|build_id| (1..=64).contains(&build_id.len()))?;
    Some((Path::new(OsStr::from_bytes(path)), build_id))
}

fn open(root: &Root, path: &Path) -> Option<Rc<Image>> {
    Image::open(&root.open(path).ok()?).ok().map(Rc::new)
}
