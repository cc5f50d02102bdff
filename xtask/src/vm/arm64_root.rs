//! Debian's arm64 programs and libraries, which every arm64 guest has.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::debian::PrivateApt;
use crate::folders;
use crate::platform::Platform;

const SUITE: &str = "trixie";
const PACKAGES: [&str; 9] =
    ["busybox-static", "default-jre-headless", "nodejs", "php-cli", "python3", "ruby", "runc", "sqlite3", "util-linux"];
/// What the packages' scripts would add to `/usr/bin`.
const LINKS: [(&str, &str); 2] = [("java", "../lib/jvm/default-java/bin/java"), ("php", "php.default")];
/// An emulated CPU would be slow to decompress.
const UNCOMPRESSED: [&str; 5] = ["-noI", "-noD", "-noF", "-no-fragments", "-no-duplicates"];

pub struct Arm64Root {
    /// A disk image of `/usr`. A guest reads only what it uses of it, so its size costs no time.
    pub usr: PathBuf,
    pub etc: PathBuf,
    pub busybox: PathBuf,
}

impl Arm64Root {
    /// Downloads it, unless it is cached.
    pub fn fetch(shell: &Shell) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (PACKAGES, LINKS).hash(&mut hasher);
        let folder = folders::cache()?.join(format!("{SUITE}-arm64-{:016x}", hasher.finish()));
        if !folder.exists() {
            let scratch = tempfile::tempdir_in(shell.create_dir(folders::cache()?)?)?;
            let root = scratch.path().join("root");
            make(shell, &root).with_context(|| format!("cannot download the arm64 programs of Debian {SUITE}"))?;
            // Another task may have been faster.
            fs::rename(root, &folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        }
        Ok(Self { usr: folder.join("usr.squashfs"), etc: folder.join("etc"), busybox: folder.join("busybox") })
    }
}

fn make(shell: &Shell, root: &Path) -> Result<()> {
    eprintln!("downloading the arm64 programs of Debian {SUITE}");
    let apt = PrivateApt::new(shell, SUITE, Platform::Arm64)?;
    apt.unpack(&apt.with_dependencies(&PACKAGES)?, root)?;
    for (name, original) in LINKS {
        symlink(original, root.join("usr/bin").join(name))?;
    }
    let _inside = shell.push_dir(root);
    shell.copy_file("usr/bin/busybox", "busybox")?;
    cmd!(shell, "mksquashfs usr usr.squashfs -quiet -no-progress -all-root -no-xattrs {UNCOMPRESSED...}").read()?;
    Ok(shell.remove_path("usr")?)
}
