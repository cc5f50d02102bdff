//! The pinned tools that turn Rust into BPF: a stable compiler, the source of `core`, and bpf-linker.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::rustc_wrapper;
use crate::folders;

pub const TARGET: &str = "bpfel-unknown-none";
const RUST: &str = "1.95.0";
const LINKER: &str = "0.13.0";
/// The linker's feature for the LLVM that [`RUST`] ships.
const LINKER_LLVM: &str = "llvm-22";
/// aya wants a processor named. The programs use nothing of it that differs, so `core` and aya are built only once.
const FLAGS: &str = r#"--cfg=bpf_target_arch="x86_64" -C debuginfo=2 -C link-arg=--btf"#;

pub struct Toolchain {
    sysroot: PathBuf,
    library_source: PathBuf,
    linker_folder: PathBuf,
}

impl Toolchain {
    /// Installs whatever is missing.
    pub fn set_up(shell: &Shell) -> Result<Self> {
        let sysroot = sysroot(shell)?;
        let library_source = library_source(shell, &sysroot)?;
        let linker_folder = linker_folder(shell, &sysroot)?;
        Ok(Self { sysroot, library_source, linker_folder })
    }

    /// A cargo subcommand on the kernel crate.
    pub fn cargo<'a>(&self, shell: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
        let (cargo, folder) = (self.sysroot.join("bin/cargo"), folders::checkout().join("ebpf"));
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path =
            [self.linker_folder.clone(), self.sysroot.join("bin")].into_iter().chain(env::split_paths(&inherited));
        Ok(cmd!(shell, "{cargo} {subcommand} --release --target {TARGET} -Z build-std=core")
            .args(["--manifest-path", "ebpf/Cargo.toml"])
            .env("PATH", env::join_paths(path)?)
            .env("LD_LIBRARY_PATH", self.sysroot.join("lib"))
            .env("CARGO_TARGET_DIR", folders::target().join("ebpf"))
            .env("CARGO_INCREMENTAL", "0")
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env("RUSTFLAGS", FLAGS)
            .env("RUSTC", self.sysroot.join("bin/rustc"))
            .env("RUSTC_WRAPPER", env::current_exe()?)
            .env(rustc_wrapper::VARIABLE, folder)
            // Building `core` is unstable, as is saying where its source lies.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library_source))
    }

    /// LLVM's objcopy, which comes with rustc and, unlike that of binutils, always knows BPF.
    pub fn objcopy<'a>(&self, shell: &'a Shell) -> Result<Cmd<'a>> {
        let rustc = self.sysroot.join("bin/rustc");
        let objcopy =
            Path::new(&cmd!(shell, "{rustc} --print target-libdir").read()?).with_file_name("bin/rust-objcopy");
        Ok(shell.cmd(objcopy).env("LD_LIBRARY_PATH", self.sysroot.join("lib")))
    }
}

fn sysroot(shell: &Shell) -> Result<PathBuf> {
    if cmd!(shell, "rustc --version").read()?.starts_with(&format!("rustc {RUST} ")) {
        return Ok(cmd!(shell, "rustc --print sysroot").read()?.into());
    }
    let find = cmd!(shell, "rustup run {RUST} rustc --print sysroot").env("RUSTUP_AUTO_INSTALL", "0").ignore_stderr();
    if find.read().is_err() {
        cmd!(shell, "rustup toolchain install {RUST} --profile minimal --component clippy --no-self-update")
            .run()
            .with_context(|| format!("the BPF object is built by Rust {RUST}: install it, or rustup"))?;
    }
    Ok(find.read()?.into())
}

fn library_source(shell: &Shell, sysroot: &Path) -> Result<PathBuf> {
    let conda = folders::cache()?.join(format!("rust-src-{RUST}"));
    let places = [sysroot, &conda].map(|prefix| prefix.join("lib/rustlib/src/rust/library"));
    let find = || places.iter().find(|place| place.join("core").exists()).cloned();
    let advice = "cannot get the source of `core`: install rustup's rust-src component, or micromamba";
    if find().is_none() {
        let toolchain = sysroot.file_name().unwrap_or_default();
        if cmd!(shell, "rustup component add rust-src --toolchain {toolchain}").run().is_err() {
            cmd!(shell, "micromamba create -y --no-deps -p {conda} -c conda-forge rust-src={RUST}")
                .run()
                .context(advice)?;
        }
    }
    find().context(advice)
}

/// The linker is built against rustc's own LLVM, so the system needs none.
fn linker_folder(shell: &Shell, sysroot: &Path) -> Result<PathBuf> {
    let root = folders::cache()?.join(format!("bpf-linker-{LINKER}"));
    if !root.join("bin/bpf-linker").exists() {
        let is_llvm =
            |file: &PathBuf| file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libLLVM.so."));
        let llvm = shell.read_dir(sysroot.join("lib"))?.into_iter().find(is_llvm);
        let llvm = llvm.context("this rustc has no libLLVM of its own: use one from rustup")?;
        let prefix = shell.create_temp_dir()?;
        let links = shell.create_dir(prefix.path().join("lib"))?;
        for name in ["libLLVM.so".as_ref(), llvm.file_name().unwrap_or_default()] {
            std::os::unix::fs::symlink(&llvm, links.join(name))?;
        }
        let cargo = sysroot.join("bin/cargo");
        cmd!(
            shell,
            "{cargo} install bpf-linker@{LINKER} --locked --no-default-features --features {LINKER_LLVM} --root {root}"
        )
        .env("RUSTC", sysroot.join("bin/rustc"))
        .env("LLVM_PREFIX", prefix.path())
        // LLVM does the work, so optimising the linker would only slow its installation.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_RELEASE_LTO", "off")
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    }
    Ok(root.join("bin"))
}
