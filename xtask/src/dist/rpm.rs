//! The RPM.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{VERSION, installed, make_readable};
use crate::platform::Platform;

pub fn build(shell: &Shell, platform: Platform, contents: &Path, package: &Path) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    let (scratch, sources) = (scratch.path(), contents.join("deploy/packages"));
    let files = scratch.join("files");
    installed::lay_out(shell, contents, &files, "site-functions")?;
    make_readable(shell, &files)?;

    let macros = [
        format!("hotspur_version {VERSION}"),
        format!("hotspur_files {}", files.display()),
        format!("_sourcedir {}", sources.display()),
        format!("_topdir {}", scratch.display()),
        // Otherwise rpmbuild leaves an empty database in the builder's home.
        format!("_dbpath {}/database", scratch.display()),
        format!("_rpmdir {}", scratch.display()),
        "_rpmfilename package.rpm".into(),
    ];
    let definitions = macros.map(|definition| format!("--define={definition}"));
    let target = platform.linux_name();
    cmd!(shell, "rpmbuild -bb --quiet --target {target} {definitions...} {sources}/hotspur.spec").quiet().read()?;
    Ok(shell.copy_file(scratch.join("package.rpm"), package)?)
}
