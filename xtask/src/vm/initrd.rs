//! A guest's root file system. Files keep the paths that they have here, which the tests have compiled in.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use xshell::{Shell, cmd};

use super::arm64_root::Arm64Root;
use super::kernel::Kernel;
use crate::cargo::EndToEnd;
use crate::platform::Platform;
use crate::{dist, folders, packages};

/// Where in the checkout tests save tapes.
pub const REPLAYS: &str = "tests/replays";
/// busybox, and the tools that it lacks or has with too few options.
const TOOLS: [&str; 2] = ["busybox", "unshare"];
/// What installs and starts the shipped files on a real machine.
const DEPLOYING_TOOLS: [&str; 4] = ["install", "runc", "systemctl", "systemd-sysusers"];
/// Since version 255, the first starts services through the second.
const SYSTEMD: [&str; 2] = ["/usr/lib/systemd/systemd", "/usr/lib/systemd/systemd-executor"];
/// The package managers, and what dpkg runs. busybox's tar has too few options for it.
const PACKAGE_TOOLS: [&str; 7] = ["dpkg", "dpkg-deb", "dpkg-query", "dpkg-split", "ldconfig", "rpm", "tar"];
const RPM_SETTINGS: [&str; 2] = ["/usr/lib/rpm/macros", "/usr/lib/rpm/rpmrc"];

/// What a guest holds beside busybox, the tests and their programs.
#[derive(Clone, Copy, PartialEq)]
pub enum Equipment {
    Bare,
    /// The test programs that would slow every guest's boot.
    LargePrograms,
    /// The tarball's files in `/shipped`.
    Tarball,
    /// The same, with runc, and systemd as the first process.
    Systemd,
    /// The same as `Systemd`, and the packages in `/packages` with dpkg and rpm.
    Packages,
}

impl Equipment {
    pub fn has_shipped_files(self) -> bool {
        matches!(self, Self::Tarball | Self::Systemd | Self::Packages)
    }
}

pub fn pack(
    shell: &Shell,
    built: &EndToEnd,
    kernel: &Kernel,
    tests: &[String],
    equipment: Equipment,
) -> Result<NamedTempFile> {
    let folder = shell.create_temp_dir()?;
    let root = GuestRoot { shell, path: folder.path() };
    let mut executables = test_programs(shell, built, "build")?;
    if equipment == Equipment::LargePrograms {
        executables.extend(test_programs(shell, built, "build_large")?);
    }
    executables.extend([built.hotspur.clone(), built.tests.clone()]);
    let sources = cmd!(shell, "find").arg(folders::checkout().join("tests/programs")).args(["-type", "f"]).read()?;
    for file in executables.iter().map(PathBuf::as_path).chain(sources.lines().map(Path::new)) {
        root.add(file, file)?;
    }
    for module in &kernel.modules {
        root.add(module, &Path::new("/modules").join(module.file_name().unwrap_or_default()))?;
    }
    if equipment.has_shipped_files() {
        let (shipped, tarball) = (shell.create_dir(root.path.join("shipped"))?, dist::tarball(built.platform));
        cmd!(shell, "tar --strip-components=1 -C {shipped} -xf {tarball}").quiet().run()?;
    }
    match built.platform {
        Platform::X86_64 => root.add_this_machine_s_tools(equipment, executables)?,
        Platform::Arm64 => root.prepare_for_disks()?,
    }

    let _inside = shell.push_dir(root.path);
    shell.write_file("tests", tests.join("\n"))?;
    symlink(&built.tests, root.path.join("bin/e2e"))?;
    shell.write_file("init", include_str!("init.sh"))?;
    fs::set_permissions(root.path.join("init"), fs::Permissions::from_mode(0o755))?;
    // Copies have their originals' modes, and services in the guest do not run as root.
    cmd!(shell, "chmod -R a+rX .").quiet().run()?;
    let (initrd, files) = (NamedTempFile::new()?, cmd!(shell, "find .").read()?);
    cmd!(shell, "cpio --create --quiet --format newc --owner 0:0 --io-size 1048576 -O")
        .arg(initrd.path())
        .stdin(files)
        .quiet()
        .run()?;
    Ok(initrd)
}

/// The folder that becomes a guest's `/`.
struct GuestRoot<'a> {
    shell: &'a Shell,
    path: &'a Path,
}

impl GuestRoot<'_> {
    fn add(&self, file: &Path, path: &Path) -> Result<()> {
        let copy = self.path.join(path.strip_prefix("/")?);
        self.shell.create_dir(copy.parent().unwrap_or(&copy))?;
        Ok(self.shell.copy_file(file, copy)?)
    }

    /// With their libraries, and those of `executables`.
    fn add_this_machine_s_tools(&self, equipment: Equipment, mut executables: Vec<PathBuf>) -> Result<()> {
        let mut tools = TOOLS.to_vec();
        if equipment == Equipment::Packages {
            tools.extend(PACKAGE_TOOLS);
            for package in dist::system_packages(Platform::HOST) {
                self.add(&package, &Path::new("/packages").join(package.file_name().unwrap_or_default()))?;
            }
            for file in RPM_SETTINGS.map(Path::new) {
                self.add(file, file)?;
            }
        }
        if matches!(equipment, Equipment::Systemd | Equipment::Packages) {
            tools.extend(DEPLOYING_TOOLS);
            for part in SYSTEMD.map(Path::new).into_iter().filter(|part| part.exists()) {
                self.add(part, part)?;
                executables.push(part.into());
            }
        }
        for name in tools {
            let tool = packages::find(name).with_context(|| format!("{name} is not on PATH"))?;
            self.add(&tool, &Path::new("/bin").join(name))?;
            executables.push(tool);
        }
        libraries(self.shell, &executables)?.iter().try_for_each(|library| self.add(library, library))
    }

    /// An arm64 guest has its `/usr` on one disk, and copies its tapes to another.
    fn prepare_for_disks(&self) -> Result<()> {
        let (Arm64Root { etc, busybox, .. }, root) = (Arm64Root::fetch(self.shell)?, self.path);
        self.add(&busybox, "/bin/busybox".as_ref())?;
        cmd!(self.shell, "cp --archive {etc} {root}").quiet().run()?;
        symlink("usr/lib", root.join("lib"))?;
        let replays = folders::checkout().join(REPLAYS);
        // Tests get there by way of the package's folder.
        for folder in [&replays, &folders::checkout().join("agent")] {
            self.shell.create_dir(root.join(folder.strip_prefix("/")?))?;
        }
        Ok(symlink(replays, root.join("replays"))?)
    }
}

/// A guest has no compiler, so one test builds here what the others will need.
fn test_programs(shell: &Shell, built: &EndToEnd, test: &str) -> Result<Vec<PathBuf>> {
    // Guests that start together would otherwise compile the same programs.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let test = format!("guest_programs::{test}");
    let output = built.command(shell).args(["--exact", &test, "--nocapture"]).read()?;
    Ok(output.lines().filter_map(|line| Some(line.split_once("built: ")?.1.into())).collect())
}

fn libraries(shell: &Shell, executables: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    // ldd fails on a static executable, and goes on to the next.
    let listing = cmd!(shell, "ldd {executables...}").ignore_status().ignore_stderr().read()?;
    let words = listing.lines().filter(|line| line.starts_with('\t')).flat_map(str::split_whitespace);
    Ok(words.filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}
