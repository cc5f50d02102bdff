//! The programs that tests need and Debian lacks, from conda-forge.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::folders;

/// Each folder's name, its packages, and the programs that they bring.
const FOLDERS: [(&str, &[&str], &[&str]); 2] = [
    (
        "kubernetes",
        &["etcd", "kubernetes-client=1.34", "kubernetes-helm", "kubernetes-server=1.34"],
        &["etcd", "helm", "kube-apiserver", "kubectl"],
    ),
    // Debian 12's perf crashes in `report --total-cycles`.
    ("perf-6.3", &["linux-perf=6.3"], &["perf"]),
];

/// Links each folder of programs to where the tests look for it.
pub fn provide(shell: &Shell) -> Result<()> {
    for (name, packages, programs) in FOLDERS {
        link(shell, &install(shell, name, packages, programs)?, name)?;
    }
    Ok(())
}

/// Returns the folder with the programs. It installs nothing if they are all there.
pub fn install(shell: &Shell, name: &str, packages: &[&str], programs: &[&str]) -> Result<PathBuf> {
    let prefix = folders::cache()?.join(name);
    let folder = prefix.join("bin");
    if !programs.iter().all(|program| folder.join(program).exists()) {
        cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {packages...}")
            .run()
            .with_context(|| format!("install micromamba, or put {} in {}", programs.join(", "), folder.display()))?;
    }
    Ok(folder)
}

/// Tests find it as `target/tmp/NAME`.
pub fn link(shell: &Shell, original: &Path, name: &str) -> Result<()> {
    let link = shell.create_dir(folders::target().join("tmp"))?.join(name);
    let _none_yet = fs::remove_file(&link);
    Ok(symlink(original, link)?)
}
