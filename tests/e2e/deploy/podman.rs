//! Podman and runc, with a store that holds only the test's images and containers.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{give_way, run};

pub struct Podman {
    store: TempDir,
}

impl Podman {
    /// With the shipped image.
    pub fn new() -> Self {
        Self::with(&super::shipped("oci.tar"))
    }

    pub fn with(image: &Path) -> Self {
        give_way();
        let podman = Self { store: TempDir::new().unwrap() };
        run(podman.command().args(["load", "--input"]).arg(image));
        podman
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("podman");
        for folder in ["root", "runroot", "tmpdir"] {
            command.arg(format!("--{folder}")).arg(self.store.path().join(folder));
        }
        // crun refuses hybrid cgroups, and there may be no systemd.
        command.args(["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]);
        command
    }

    /// Makes an image of a folder.
    pub fn import(&self, folder: &Path, image: &str) {
        let archive = self.store.path().join("image.tar");
        run(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(folder).arg("."));
        run(self.command().arg("import").arg(archive).arg(image));
    }

    /// `podman run`, with no capabilities.
    pub fn container(&self) -> Command {
        let mut command = self.command();
        command.args([
            "run",
            "--rm",
            "--pull=never",
            "--http-proxy=false",
            "--cap-drop=all",
            "--security-opt=no-new-privileges",
        ]);
        // Podman's own limits may be above this machine's.
        command.args(["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]);
        command
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        // Containers outlive the commands that started them. Removal can fail while one is removing itself.
        for _ in 0..5 {
            _ = self.command().args(["rm", "--all", "--depend", "--force", "--time=0"]).output();
            if self.command().args(["ps", "--all", "--quiet"]).output().is_ok_and(|left| left.stdout.is_empty()) {
                break;
            }
        }
        _ = Command::new("umount").arg("--lazy").arg(self.store.path().join("root/overlay")).output();
    }
}
