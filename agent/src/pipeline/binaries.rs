//! The binaries behind mappings: opened at their first sample, and shared by file identity.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use hotspur_profile::BinaryKind;
use rustc_hash::FxHashMap;

use crate::binary::{Binary, DebugFiles, Image, hex};
use crate::host::{Host, RecordedHost};
use crate::memory::{self, Detail};
use crate::process::{Backing, MappedFile, Mapping, Relatives};
use crate::records::Inode;

/// A binary that no process maps is kept for its next run, though that keeps its file system busy.
const KEEP_UNUSED_SWEEPS: u32 = 10;
const MAX_UNUSED: usize = 256;
/// Over all binaries, whatever the memory limit. Past these, caches are emptied, the largest first.
const MAX_LOCATIONS: usize = 500_000;
const MAX_INDEX_BYTES: usize = 128 << 20;
/// Emptying a smaller cache of names frees too little to be worth naming them again.
const FEW_LOCATIONS: usize = 256;

pub struct Binaries {
    pub host: Host,
    debug_files: DebugFiles,
    known: FxHashMap<Identity, Entry>,
    vdso: Option<Rc<Binary>>,
    last_table: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    path: PathBuf,
    version: Version,
}

#[derive(PartialEq, Eq, Hash)]
enum Version {
    /// The file could not be had.
    Unavailable,
    Live(FileVersion),
    /// Either may be blank.
    Recorded {
        build_id: Box<[u8]>,
        inode: Inode,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion {
    inode: (u64, u64),
    len: u64,
    modified: (i64, i64),
    /// Unlike mtime, it cannot be set back.
    changed: (i64, i64),
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { inode: (file.dev(), file.ino()), len: file.len(), modified, changed }
    }
}

impl Identity {
    fn differs_only_in_ctime(&self, other: &Self) -> bool {
        let (Version::Live(own), Version::Live(others)) = (&self.version, &other.version) else { return false };
        FileVersion { changed: others.changed, ..*own } == *others && self.path == other.path
    }
}

struct Entry {
    binary: Rc<Binary>,
    unused_sweeps: u32,
}

impl Binaries {
    pub fn new(debug_files: DebugFiles) -> Self {
        Self { host: Host::Live, debug_files, known: FxHashMap::default(), vdso: None, last_table: 0 }
    }

    /// `None` for code that a JIT compiler made.
    pub fn behind(&mut self, mapping: &Mapping, relatives: &Relatives) -> Option<Rc<Binary>> {
        match &mapping.backing {
            Backing::File(file) => file.binary.get_or_init(|| self.open(file, relatives)).clone(),
            // A 32-bit process has another vDSO than ours.
            Backing::Vdso if mapping.addresses.end <= 1 << 32 => {
                Some(self.unavailable(Path::new("[vdso32]"), BinaryKind::Vdso))
            }
            Backing::Vdso => {
                if self.vdso.is_none() {
                    let table = self.next_table();
                    let image = match &self.host {
                        Host::Live => Image::vdso(),
                        Host::Recorded(host) => host.vdso(),
                    };
                    let binary = Binary::new(table, Path::new("[vdso]"), image, None, &self.debug_files);
                    self.vdso = Some(Rc::new(binary.of_kind(BinaryKind::Vdso)));
                }
                self.vdso.clone()
            }
            Backing::Anonymous => None,
        }
    }

    fn open(&mut self, mapped: &MappedFile, relatives: &Relatives) -> Option<Rc<Binary>> {
        if let Host::Recorded(host) = self.host.clone() {
            return self.open_recorded(mapped, &host);
        }
        let Some(opened) = mapped.open(relatives) else {
            tracing::debug!("no names for {:?}: it is gone, changed, or closed to this process", mapped.path);
            return (!mapped.is_shared_memory()).then(|| self.unavailable(&mapped.path, BinaryKind::File));
        };
        let identity =
            Identity { path: mapped.path.clone(), version: Version::Live(FileVersion::of(&opened.metadata)) };
        if let Some(entry) = self.known.get_mut(&identity) {
            entry.unused_sweeps = 0;
            return Some(entry.binary.clone());
        }
        let image =
            Image::open(&opened.file).inspect_err(|error| tracing::debug!("no names for {:?}: {error}", mapped.path));
        if image.is_err() && mapped.is_shared_memory() {
            return None;
        }
        let binary = image.as_ref().ok().and_then(|image| self.take_touched(&identity, image)).unwrap_or_else(|| {
            Binary::new(self.next_table(), &mapped.path, image.ok(), opened.root.as_deref(), &self.debug_files).into()
        });
        Some(self.keep(identity, binary))
    }

    /// A chmod or a new hard link, such as perf makes for its cache, is no reason to hold a binary's tables twice.
    fn take_touched(&mut self, identity: &Identity, image: &Image) -> Option<Rc<Binary>> {
        let build_id = Some(hex(image.build_id())).filter(|build_id| !build_id.is_empty())?;
        let mut same = (self.known)
            .extract_if(|known, entry| known.differs_only_in_ctime(identity) && entry.binary.id.build_id == build_id);
        same.next().map(|(_, entry)| entry.binary)
    }

    fn open_recorded(&mut self, mapped: &MappedFile, host: &RecordedHost) -> Option<Rc<Binary>> {
        let build_id = if mapped.build_id.is_empty() { host.build_id(&mapped.path) } else { mapped.build_id.clone() };
        let version = Version::Recorded { build_id: build_id.clone(), inode: mapped.inode };
        let identity = Identity { path: mapped.path.clone(), version };
        if let Some(entry) = self.known.get(&identity) {
            return Some(entry.binary.clone());
        }
        let (image, root) = host.open(mapped, &build_id).unzip();
        if image.is_none() && mapped.is_shared_memory() {
            return None;
        }
        let mut binary = Binary::new(self.next_table(), &mapped.path, image, root.as_deref(), &self.debug_files);
        if binary.id.build_id.is_empty() {
            Arc::make_mut(&mut binary.id).build_id = hex(&build_id);
        }
        Some(self.keep(identity, binary))
    }

    fn unavailable(&mut self, path: &Path, kind: BinaryKind) -> Rc<Binary> {
        let identity = Identity { path: path.into(), version: Version::Unavailable };
        self.known.get(&identity).map(|entry| entry.binary.clone()).unwrap_or_else(|| {
            let binary = Binary::new(self.next_table(), path, None, None, &self.debug_files).of_kind(kind);
            self.keep(identity, binary)
        })
    }

    fn keep(&mut self, identity: Identity, binary: impl Into<Rc<Binary>>) -> Rc<Binary> {
        let binary = binary.into();
        self.known.insert(identity, Entry { binary: binary.clone(), unused_sweeps: 0 });
        binary
    }

    fn next_table(&mut self) -> u32 {
        self.last_table = self.last_table.checked_add(1).unwrap_or(1);
        self.last_table
    }

    /// Keeps the caches within their bounds. It is called about once a second.
    pub fn sweep(&mut self) {
        let mut unused = 0;
        self.known.retain(|_, entry| {
            let is_used = Rc::strong_count(&entry.binary) > 1;
            entry.unused_sweeps = if is_used { 0 } else { entry.unused_sweeps + 1 };
            unused += usize::from(!is_used);
            is_used || (entry.unused_sweeps <= KEEP_UNUSED_SWEEPS && unused <= MAX_UNUSED)
        });
        self.known.values().for_each(|entry| entry.binary.rest());
        let total = |size: fn(&Binary) -> usize| self.all().map(size).sum::<usize>();
        self.shed(Binary::cached_locations, Binary::forget_locations, || {
            total(Binary::cached_locations) > MAX_LOCATIONS
        });
        self.shed(Binary::index_bytes, Binary::trim, || total(Binary::index_bytes) > MAX_INDEX_BYTES);
    }

    /// Frees caches until there is room for that detail. Indexes that are in use go only for more than caches.
    pub fn relieve(&mut self, detail: Detail) {
        let known = self.known.len();
        self.known.retain(|_, entry| Rc::strong_count(&entry.binary) > 1);
        memory::count_shed(Detail::Caches, (known - self.known.len()) as u64);
        let is_short = || memory::is_short_of(detail);
        self.shed(|binary| if binary.is_idle() { binary.index_bytes() } else { 0 }, Binary::trim, is_short);
        self.shed(|binary| binary.cached_locations().saturating_sub(FEW_LOCATIONS), Binary::forget_locations, is_short);
        if detail > Detail::Caches {
            self.shed(Binary::index_bytes, Binary::trim, is_short);
        }
    }

    fn all(&self) -> impl Iterator<Item = &Binary> {
        self.known.values().map(|entry| &*entry.binary)
    }

    fn shed(&self, size: fn(&Binary) -> usize, free: fn(&Binary), is_too_much: impl Fn() -> bool) {
        if !is_too_much() {
            return;
        }
        let mut by_size: Vec<_> =
            self.all().map(|binary| (size(binary), binary)).filter(|(size, _)| *size > 0).collect();
        by_size.sort_by_key(|(size, _)| *size);
        while let Some((_, largest)) = by_size.pop().filter(|_| is_too_much()) {
            free(largest);
            memory::count_shed(Detail::Caches, 1);
        }
    }
}
