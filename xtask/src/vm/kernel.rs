//! Guest kernels, from the Debian mirror that this machine uses. Nothing is installed, and root is not needed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::folders;

/// Each kernel series, and the Debian suite that has it.
pub const SERIES: [(&str, &str); 3] = [("5.10", "bullseye"), ("6.1", "bookworm"), ("6.12", "trixie")];
/// What `guest` tests load.
const MODULES: [&str; 3] = ["af_alg", "algif_hash", "wp512"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub struct Kernel {
    pub image: PathBuf,
    pub modules: Vec<PathBuf>,
}

impl Kernel {
    /// Downloads the series' newest kernel, unless one is cached.
    pub fn fetch(shell: &Shell, series: &str, suite: &str) -> Result<Self> {
        let folder = folders::cache()?.join(format!("linux-{series}"));
        let modules = MODULES.map(|module| folder.join(format!("{module}.ko"))).to_vec();
        let kernel = Self { image: folder.join("vmlinuz"), modules };
        if kernel.image.exists() && kernel.modules.iter().all(|module| module.exists()) {
            return Ok(kernel);
        }
        let scratch = tempfile::tempdir_in(shell.create_dir(&folder)?)?;
        let _inside = shell.push_dir(scratch.path());
        unpack_package(shell, scratch.path(), suite).with_context(|| format!("cannot download Linux {series}"))?;
        let find = |pattern: String| -> Result<PathBuf> {
            let found = cmd!(shell, "find unpacked -type f -name {pattern}").read()?;
            Ok(scratch.path().join(found.lines().next().with_context(|| format!("{suite}'s kernel has no {pattern}"))?))
        };
        for (name, path) in MODULES.iter().zip(&kernel.modules) {
            // Only newer packages compress modules; with --force, xz passes the others through.
            let module = find(format!("{name}.ko*"))?;
            shell.write_file(path, cmd!(shell, "xz --decompress --force --stdout {module}").output()?.stdout)?;
        }
        std::fs::rename(find(format!("vmlinuz-{series}.*"))?, &kernel.image)?;
        Ok(kernel)
    }
}

/// Runs apt on a private sources list, with all its state in `scratch`.
fn unpack_package(shell: &Shell, scratch: &Path, suite: &str) -> Result<()> {
    shell.write_file(
        "sources.list",
        format!("deb [arch=amd64 signed-by={KEYRING}] {} {suite} main\n", mirror(shell)?),
    )?;
    shell.create_dir("lists/partial")?;
    let scratch = scratch.display();
    let private = &[
        format!("-oDir::Etc::SourceList={scratch}/sources.list"),
        "-oDir::Etc::SourceParts=-".into(),
        format!("-oDir::State::Lists={scratch}/lists"),
        "-oDir::State::Status=/dev/null".into(),
        format!("-oDir::Cache={scratch}"),
        "-oAcquire::Languages=none".into(),
        "-oAPT::Sandbox::User=root".into(),
    ];
    eprintln!("downloading the kernel of Debian {suite}");
    cmd!(shell, "apt-get {private...} -qq update").quiet().run()?;
    let needs = cmd!(shell, "apt-cache {private...} depends linux-image-cloud-amd64").read()?;
    let package = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: linux-image-"));
    let package = format!("linux-image-{}", package.context("the suite has no cloud kernel")?);
    cmd!(shell, "apt-get {private...} -qq download {package}").quiet().run()?;
    Ok(cmd!(shell, "sh -c 'dpkg --extract linux-image-*.deb unpacked'").quiet().run()?)
}

fn mirror(shell: &Shell) -> Result<String> {
    if let Ok(chosen) = shell.var("HOTSPUR_DEBIAN_MIRROR") {
        return Ok(chosen);
    }
    let sources = cmd!(shell, "apt-get indextargets --no-release-info --format '$(REPO_URI)'").read()?;
    let debian = sources.lines().find(|uri| uri.ends_with("/debian/") || uri.ends_with("/debian.list/"));
    debian.map(str::to_owned).context("apt uses no Debian mirror: set HOTSPUR_DEBIAN_MIRROR to the URL of one")
}
