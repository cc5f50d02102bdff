//! Guest kernels, from the Debian mirror that this machine uses. Nothing is installed, and root is not needed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::debian::PrivateApt;
use crate::folders;
use crate::platform::Platform::{self, Arm64, X86_64};

/// One of Debian's kernels.
#[derive(Clone, Copy)]
pub struct KernelBuild {
    pub series: &'static str,
    suite: &'static str,
    /// What follows `linux-image-` in its package's name.
    flavour: &'static str,
    pub platform: Platform,
}

const fn build(series: &'static str, suite: &'static str, flavour: &'static str, platform: Platform) -> KernelBuild {
    KernelBuild { series, suite, flavour, platform }
}

pub const LINUX_6_1: KernelBuild = build("6.1", "bookworm", "cloud-amd64", X86_64);
pub const EACH_SERIES: [KernelBuild; 3] =
    [build("5.10", "bullseye", "cloud-amd64", X86_64), LINUX_6_1, build("6.12", "trixie", "cloud-amd64", X86_64)];
pub const ARM64_4K_PAGES: KernelBuild = build("6.12", "trixie", "cloud-arm64", Arm64);
pub const ARM64_16K_PAGES: KernelBuild = build("6.12", "trixie", "arm64-16k", Arm64);

pub struct Kernel {
    pub image: PathBuf,
    pub modules: Vec<PathBuf>,
}

impl KernelBuild {
    /// Downloads the series' newest kernel, unless one is cached.
    pub fn fetch(self, shell: &Shell) -> Result<Kernel> {
        let Self { series, suite, flavour, platform } = self;
        let (folder, names): (_, &[&str]) = match platform {
            // What `guest` tests load.
            X86_64 => (format!("linux-{series}"), &["af_alg", "algif_hash", "wp512"]),
            // What it takes to mount /usr.
            Arm64 => (format!("linux-{series}-{flavour}"), &["squashfs", "virtio_blk"]),
        };
        let folder = folders::cache()?.join(folder);
        let modules = names.iter().map(|module| folder.join(format!("{module}.ko"))).collect();
        let kernel = Kernel { image: folder.join("vmlinuz"), modules };
        if kernel.image.exists() && kernel.modules.iter().all(|module| module.exists()) {
            return Ok(kernel);
        }
        let scratch = tempfile::tempdir_in(shell.create_dir(&folder)?)?;
        let _inside = shell.push_dir(scratch.path());
        self.unpack(shell, scratch.path()).with_context(|| format!("cannot download Linux {series}"))?;
        let find = |pattern: String| -> Result<PathBuf> {
            let found = cmd!(shell, "find . -type f -name {pattern}").read()?;
            Ok(scratch.path().join(found.lines().next().with_context(|| format!("{suite}'s kernel has no {pattern}"))?))
        };
        for (name, path) in names.iter().zip(&kernel.modules) {
            // Only newer packages compress modules; with --force, xz passes the others through.
            let module = find(format!("{name}.ko*"))?;
            shell.write_file(path, cmd!(shell, "xz --decompress --force --stdout {module}").output()?.stdout)?;
        }
        std::fs::rename(find(format!("vmlinuz-{series}.*"))?, &kernel.image)?;
        Ok(kernel)
    }

    fn unpack(self, shell: &Shell, root: &Path) -> Result<()> {
        eprintln!("downloading the {} kernel of Debian {}", self.flavour, self.suite);
        let apt = PrivateApt::new(shell, self.suite, self.platform)?;
        let newest = apt.dependencies(&format!("linux-image-{}", self.flavour))?;
        let package = newest.into_iter().find(|name| name.starts_with("linux-image-"));
        apt.unpack(&[package.context("the suite has no such kernel")?], root)
    }
}
