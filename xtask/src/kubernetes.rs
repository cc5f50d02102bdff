//! A real API server, with etcd, kubectl and helm. Debian has no such packages, so they come from conda-forge.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::folders;

const PACKAGES: [&str; 4] = ["etcd", "kubernetes-client=1.34", "kubernetes-helm", "kubernetes-server=1.34"];
const PROGRAMS: [&str; 4] = ["etcd", "helm", "kube-apiserver", "kubectl"];

/// Links the folder of these programs to where the tests look for it.
pub fn provide(shell: &Shell) -> Result<()> {
    let prefix = folders::cache()?.join("kubernetes");
    let programs = prefix.join("bin");
    if !PROGRAMS.iter().all(|program| programs.join(program).exists()) {
        cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {PACKAGES...}")
            .run()
            .with_context(|| format!("install micromamba, or put {} in {}", PROGRAMS.join(", "), programs.display()))?;
    }
    let link = shell.create_dir(folders::target().join("tmp"))?.join("kubernetes");
    let _none_yet = fs::remove_file(&link);
    Ok(symlink(programs, link)?)
}
