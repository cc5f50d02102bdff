//! Packages of any Debian suite, from the mirror that this machine uses. Nothing is installed, and root is not needed.

use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use crate::platform::Platform;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// apt on a private sources list, with all its state in a temporary folder that is deleted on drop.
pub struct PrivateApt<'a> {
    shell: &'a Shell,
    state: TempDir,
    platform: Platform,
}

impl<'a> PrivateApt<'a> {
    /// Downloads the suite's index.
    pub fn new(shell: &'a Shell, suite: &str, platform: Platform) -> Result<Self> {
        let apt = Self { shell, state: TempDir::new()?, platform };
        let source = format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror(shell)?);
        shell.write_file(apt.state.path().join("sources.list"), source)?;
        shell.create_dir(apt.state.path().join("lists/partial"))?;
        apt.command("apt-get").args(["-qq", "update"]).run()?;
        Ok(apt)
    }

    /// What the package names as its dependencies.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listing = self.command("apt-cache").args(["depends", package]).read()?;
        Ok(listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: ")).map(str::to_owned).collect())
    }

    /// The packages, and all that installing them on an empty machine would bring.
    pub fn with_dependencies(&self, packages: &[&str]) -> Result<Vec<String>> {
        let install = self.command("apt-get").args(["install", "--simulate", "--no-install-recommends"]);
        let plan = install.args(packages).read()?;
        Ok(plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next()).map(str::to_owned).collect())
    }

    /// Puts the packages' files below `root`.
    pub fn unpack(&self, packages: &[String], root: &Path) -> Result<()> {
        let downloads = tempfile::tempdir_in(self.state.path())?;
        let _inside = self.shell.push_dir(downloads.path());
        self.command("apt-get").args(["-qq", "download"]).args(packages).run()?;
        for archive in self.shell.read_dir(".")? {
            cmd!(self.shell, "dpkg --extract {archive} {root}").quiet().run()?;
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Cmd<'a> {
        let state = self.state.path().display();
        self.shell.cmd(program).quiet().args([
            format!("-oDir::Etc::SourceList={state}/sources.list"),
            "-oDir::Etc::SourceParts=-".into(),
            format!("-oDir::State::Lists={state}/lists"),
            "-oDir::State::Status=/dev/null".into(),
            format!("-oDir::Cache={state}"),
            format!("-oAPT::Architecture={}", self.platform.debian_name()),
            format!("-oAPT::Architectures={}", self.platform.debian_name()),
            "-oAcquire::Languages=none".into(),
            "-oAPT::Sandbox::User=root".into(),
        ])
    }
}

fn mirror(shell: &Shell) -> Result<String> {
    if let Ok(chosen) = shell.var("HOTSPUR_DEBIAN_MIRROR") {
        return Ok(chosen);
    }
    let sources = cmd!(shell, "apt-get indextargets --no-release-info --format '$(REPO_URI)'").read()?;
    let debian = sources.lines().find(|uri| uri.ends_with("/debian/") || uri.ends_with("/debian.list/"));
    debian.map(str::to_owned).context("apt uses no Debian mirror: set HOTSPUR_DEBIAN_MIRROR to the URL of one")
}
