//! Finds the very file behind a mapping. By now its path may lead to another, and its process be gone.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Relatives, proc_files};
use crate::binary::{Binary, Root, open_regular};
use crate::records::{Inode, MappedCode};

pub struct MappedFile {
    /// As the process saw it.
    pub path: PathBuf,
    /// Filled in when a sample first needs it. `None` for shared memory that holds no ELF file.
    pub binary: OnceCell<Option<Rc<Binary>>>,
    /// Empty unless the mapping's record gave it.
    pub build_id: Box<[u8]>,
    /// Blank in some recordings.
    pub inode: Inode,
    /// As the kernel reported them, before later mappings covered any.
    addresses: Range<u64>,
    /// CLOCK_MONOTONIC.
    mapped_at: Duration,
}

pub struct OpenedFile {
    pub file: File,
    pub metadata: Metadata,
    /// Where its debug files may be.
    pub root: Option<Arc<Root>>,
}

pub(super) fn without_deleted_mark(path: &Path) -> &Path {
    path.as_os_str().as_bytes().strip_suffix(b" (deleted)").map_or(path, |bytes| OsStr::from_bytes(bytes).as_ref())
}

impl MappedFile {
    pub(super) fn new(mapped: MappedCode, time: u64) -> Self {
        Self {
            path: without_deleted_mark(&mapped.name).into(),
            binary: OnceCell::new(),
            build_id: mapped.build_id,
            inode: mapped.inode,
            addresses: mapped.addresses,
            mapped_at: Duration::from_nanos(time),
        }
    }

    /// JIT compilers map their code this way, and so does `fexecve`.
    pub fn is_shared_memory(&self) -> bool {
        self.path.as_os_str().as_bytes().starts_with(b"/memfd:")
    }

    /// `None` unless the file found is provably the one that was mapped, with the contents it had then.
    pub fn open(&self, relatives: &Relatives) -> Option<OpenedFile> {
        let by_range =
            |task, range: &Range<u64>| self.open_link(task, &format!("map_files/{:x}-{:x}", range.start, range.end));
        let by_links = |task| by_range(task, &self.addresses).or_else(|| self.open_link(task, "exe"));
        let thread = relatives.living_thread();
        let own_root = || Root::at("/").ok().map(Arc::new);
        let mut roots = relatives.own_roots().chain(relatives.family_roots());
        (thread.and_then(by_links))
            .or_else(|| roots.find_map(|root| self.open_under(root, thread)))
            .or_else(|| self.open_under(own_root()?, thread))
            .or_else(|| {
                let by_current_range = |task| by_range(task, &self.current_addresses(task)?);
                relatives.living_family().take(2).find_map(|task| by_links(task).or_else(|| by_current_range(task)))
            })
    }

    /// The kernel's links lead to a mapped file even when it has been deleted.
    fn open_link(&self, task: u32, link: &str) -> Option<OpenedFile> {
        let link = format!("/proc/{task}/{link}");
        let file = open_regular(&link).ok()?;
        let metadata = file.metadata().ok()?;
        // A file that an overlay has copied up shows the inode number of the original.
        let has_same_path = || fs::read_link(&link).is_ok_and(|target| without_deleted_mark(&target) == self.path);
        let is_same = self.has_same_inode(&file, &metadata) || (is_layered(&file) && has_same_path());
        (is_same && !self.is_after_mapping(metadata.mtime(), metadata.mtime_nsec())).then(|| OpenedFile {
            file,
            metadata,
            root: Root::of_task(task).ok().map(Arc::new),
        })
    }

    fn open_under(&self, root: Arc<Root>, thread: Option<u32>) -> Option<OpenedFile> {
        let file = root.open(&self.path).ok()?;
        let metadata = file.metadata().ok()?;
        // Once nothing maps it, a file can be overwritten or its inode number reused. Only ctime shows that
        // for sure, but a mere chmod moves it too.
        let is_unchanged = !self.is_after_mapping(metadata.ctime(), metadata.ctime_nsec())
            || (!self.is_after_mapping(metadata.mtime(), metadata.mtime_nsec())
                && thread.and_then(|thread| self.current_addresses(thread)).is_some());
        (self.has_same_inode(&file, &metadata) && is_unchanged).then_some(OpenedFile {
            file,
            metadata,
            root: Some(root),
        })
    }

    /// Where the task still has it mapped. The loader trims a first mapping of the whole file, without a record.
    fn current_addresses(&self, task: u32) -> Option<Range<u64>> {
        // JITs make such mappings by the thousand, and reading the list for each would not scale.
        if self.is_shared_memory() {
            return None;
        }
        let before_end = proc_files::mapped_code(task).take_while(|now| now.addresses.start < self.addresses.end);
        let mut same = before_end.filter(|now| without_deleted_mark(&now.name) == self.path);
        same.find(|now| now.addresses.end > self.addresses.start).map(|now| now.addresses)
    }

    pub fn has_same_inode(&self, file: &File, metadata: &Metadata) -> bool {
        let (device, number) = (metadata.dev(), metadata.ino());
        // An overlay may put the layer in the number's top bits.
        Inode { device, number } == self.inode || (is_layered(file) && (number ^ self.inode.number) << 16 == 0)
    }

    /// A time that is still to come says only that another machine's clock is off.
    fn is_after_mapping(&self, seconds: i64, nanos: i64) -> bool {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let age = since_epoch.checked_sub(Duration::new(seconds.max(0) as u64, nanos as u32));
        age.is_some_and(|age| age < crate::pipeline::now().saturating_sub(self.mapped_at))
    }
}

/// On these, `stat` and a mapping's record name different devices for one file.
fn is_layered(file: &File) -> bool {
    let kind = rustix::fs::fstatfs(file).map(|filesystem| filesystem.f_type);
    matches!(kind, Ok(libc::OVERLAYFS_SUPER_MAGIC | libc::BTRFS_SUPER_MAGIC))
}
