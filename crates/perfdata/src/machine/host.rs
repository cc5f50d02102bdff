//! What a recording says about the machine that made it, and which of this machine's files can be shown to be the
//! recorded ones.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use hotspur_binary::{Image, hex};
use hotspur_files::{KernelSymbols, Root, has_inode, own_vdso};
use hotspur_memory::MemoryBudget;
use hotspur_pipeline::MappedFile;
use rustc_hash::FxHashMap;

const MAX_BUILD_IDS: usize = 1 << 18;
/// The most binaries that one warning names.
const MAX_NAMED: usize = 8;
/// What perf calls the kernel.
pub const KERNEL_PATH: &str = "[kernel.kallsyms]";

/// What is known so far about the recorded machine. In pipe mode, the facts arrive one record at a time.
pub struct RecordedHost {
    symfs: Option<Root>,
    /// When the recording was last written to.
    written: Option<SystemTime>,
    build_ids: FxHashMap<PathBuf, Box<[u8]>>,
    /// Judged by the host name and the kernel's release; `None` if the recording gives neither.
    is_this_machine: Option<bool>,
    unnamed: BTreeMap<PathBuf, Unnamed>,
    /// Whether samples struck in a kernel that is not shown to be this one.
    pub has_unnamed_kernel: bool,
}

/// The reader of the recording adds to it, and the pipeline asks it.
#[derive(Clone)]
pub struct SharedHost(Arc<Mutex<RecordedHost>>);

impl SharedHost {
    pub fn new(host: RecordedHost) -> Self {
        Self(Arc::new(host.into()))
    }

    pub fn lock(&self) -> MutexGuard<'_, RecordedHost> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why a binary gives no names.
enum Unnamed {
    Missing,
    Unproven,
    Mismatch { recorded: String, found: String },
}

impl RecordedHost {
    pub fn new(symfs: Option<Root>, written: Option<SystemTime>) -> Self {
        Self {
            symfs,
            written,
            build_ids: FxHashMap::default(),
            is_this_machine: None,
            unnamed: BTreeMap::new(),
            has_unnamed_kernel: false,
        }
    }

    /// Compares the recorded host name or kernel release with ours. One mismatch means that it is another machine.
    pub fn compare(&mut self, recorded: &str, ours: &CStr) {
        let is_same = recorded.as_bytes() == ours.to_bytes();
        self.is_this_machine = Some(is_same && self.is_this_machine != Some(false));
    }

    pub fn add_build_id(&mut self, path: &Path, build_id: &[u8]) {
        if self.build_ids.len() < MAX_BUILD_IDS && build_id.iter().any(|byte| *byte != 0) {
            // perf lists the kernel under the path of its vmlinux if it found one.
            let is_kernel = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"vmlinux"));
            self.build_ids.insert(if is_kernel { KERNEL_PATH.into() } else { path.into() }, build_id.into());
        }
    }

    /// Empty if the recording does not say.
    pub fn build_id(&self, path: &Path) -> Box<[u8]> {
        self.build_ids.get(path).cloned().unwrap_or_default()
    }

    pub fn has_this_kernel(&self) -> bool {
        let recorded = self.build_id(KERNEL_PATH.as_ref());
        !recorded.is_empty() && KernelSymbols::running_build_id().is_some_and(|ours| ours == hex(&recorded))
    }

    /// The recorded vDSO: this machine's, or a copy that was given as the file `vdso`.
    pub fn vdso(&self, budget: &MemoryBudget) -> Option<Image> {
        let recorded = self.build_id("[vdso]".as_ref());
        let is_recorded = |image: &Image| !recorded.is_empty() && is_same_build(&recorded, image.build_id());
        let given = || Image::open(&self.symfs.as_ref()?.open("vdso").ok()?, budget).ok().filter(is_recorded);
        own_vdso(budget)
            .filter(|ours| is_same_build(&recorded, ours.build_id()) || self.has_this_kernel())
            .or_else(given)
    }

    /// Where the perf maps of the recorded processes may be.
    pub fn jit_root(&self) -> Option<Root> {
        self.symfs.clone().or_else(|| own_root().filter(|_| self.is_this_machine == Some(true)))
    }

    pub fn is_dotnet_assembly(&self, path: &Path) -> bool {
        let file = path.extension().filter(|it| *it == "dll").and_then(|_| self.jit_root()?.open(path).ok());
        file.is_some_and(|file| hotspur_runtimes::is_dotnet_assembly(&file))
    }

    /// The file that was mapped, and the root for its debug files. `build_id` is empty if it was not recorded.
    pub fn open(&mut self, mapped: &MappedFile, build_id: &[u8], budget: &MemoryBudget) -> Option<(Image, Root)> {
        let path = mapped.path.as_path();
        let by_name = path.file_name().map(Path::new).filter(|_| !build_id.is_empty());
        let places = [
            (self.symfs.clone(), Some(path), true),
            (self.symfs.clone(), by_name, true),
            (own_root(), Some(path), false),
        ];
        let mut why = Unnamed::Missing;
        for (root, place, is_given) in places {
            let Some((root, file)) = root.and_then(|root| root.open(place?).ok().map(|file| (root, file))) else {
                continue;
            };
            let Ok(image) = Image::open(&file, budget) else { continue };
            if build_id.is_empty() {
                if is_given || self.is_unchanged(mapped, &file) {
                    return Some((image, root));
                }
                why = Unnamed::Unproven;
            } else if is_same_build(build_id, image.build_id()) {
                return Some((image, root));
            } else if matches!(why, Unnamed::Missing) {
                why = Unnamed::Mismatch { recorded: hex(build_id), found: hex(image.build_id()) };
            }
        }
        if !mapped.is_shared_memory() && self.unnamed.len() < MAX_BUILD_IDS {
            self.unnamed.insert(path.into(), why);
        }
        None
    }

    /// Without a build id, a file is trusted if nothing speaks against it: its inode, its time of change, or the host.
    fn is_unchanged(&self, mapped: &MappedFile, file: &File) -> bool {
        let Ok(metadata) = file.metadata() else { return false };
        let is_newer = self.written.zip(metadata.modified().ok()).is_some_and(|(written, modified)| modified > written);
        let is_same_file =
            mapped.inode.number == 0 || has_inode(file, &metadata, mapped.inode.device, mapped.inode.number);
        is_same_file && !is_newer && self.is_this_machine != Some(false)
    }

    /// About the sampled binaries that have no names.
    pub fn warnings(&self) -> Vec<String> {
        let (mut mismatched, mut missing, mut unproven) = (Vec::new(), Vec::new(), Vec::new());
        for (path, why) in &self.unnamed {
            let path = path.display();
            match why {
                Unnamed::Missing => missing.push(path.to_string()),
                Unnamed::Unproven => unproven.push(path.to_string()),
                Unnamed::Mismatch { recorded, found } => {
                    let found = if found.is_empty() { "none" } else { found };
                    mismatched.push(format!("{path} (recorded {recorded}, found {found})"));
                }
            }
        }
        let warning = |(binaries, why): (Vec<String>, &str)| {
            let more = binaries.len().checked_sub(MAX_NAMED + 1).map(|more| format!(" and {} more", more + 1));
            let named = binaries[..binaries.len().min(MAX_NAMED)].join(", ") + &more.unwrap_or_default();
            (!binaries.is_empty())
                .then(|| format!("no names for {named}: {why}; give the recorded binaries with --symfs DIR"))
        };
        let unproven = (unproven, "no build id was recorded, and the file here may be another");
        [(mismatched, "the build id does not match"), unproven, (missing, "not found")]
            .into_iter()
            .filter_map(warning)
            .chain(self.has_unnamed_kernel.then(|| self.kernel_warning()))
            .collect()
    }

    fn kernel_warning(&self) -> String {
        let why = if self.build_id(KERNEL_PATH.as_ref()).is_empty() {
            "its build id was not recorded; use `perf record --buildid-mmap`"
        } else {
            "it is not the build that runs here; run `hotspur convert` on the recorded machine"
        };
        format!("no names for the kernel: {why}")
    }
}

fn own_root() -> Option<Root> {
    Root::at("/").ok()
}

/// perf keeps at most 20 bytes, and before 5.11 it padded a shorter id with zeros.
fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let padding = recorded.strip_prefix(&found[..found.len().min(20)]);
    !found.is_empty() && padding.is_some_and(|padding| padding.iter().all(|byte| *byte == 0))
}
