//! Builds and lints the kernel programs. Their objects are committed, so that building hotspur needs none of this.

pub mod rustc_wrapper;
mod toolchain;

use anyhow::{Result, ensure};
use toolchain::Toolchain;
use xshell::{Shell, cmd};

use crate::folders;

const PROCESSORS: [&str; 2] = ["x86_64", "aarch64"];

pub fn build(shell: &Shell, check: bool) -> Result<()> {
    let toolchain = Toolchain::set_up(shell)?;
    PROCESSORS.iter().try_for_each(|processor| build_for(shell, &toolchain, processor, check))
}

fn build_for(shell: &Shell, toolchain: &Toolchain, processor: &str, check: bool) -> Result<()> {
    let object = format!("crates/capture/bpf/hotspur.{processor}.o");
    toolchain.cargo(shell, "build")?.args(["--features", processor]).args(check.then_some("--locked")).run()?;

    // DWARF is stripped, as only the linker needed it to make BTF. BTF keeps the line numbers that the verifier's log
    // shows.
    let linked = folders::target().join("ebpf").join(toolchain::TARGET).join("release/hotspur-ebpf");
    let stripped = linked.with_extension("o");
    toolchain.objcopy(shell)?.arg("--strip-debug").args([&linked, &stripped]).quiet().run()?;

    let built = shell.read_binary_file(stripped)?;
    if shell.read_binary_file(&object).is_ok_and(|committed| committed == built) {
        eprintln!("{object} matches its source");
        return Ok(());
    }
    ensure!(!check, "{object} does not match its source: run `cargo xtask ebpf` and commit the result");
    shell.write_file(&object, &built)?;
    eprintln!("wrote {object} ({} bytes)", built.len());
    Ok(())
}

pub fn lint(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --check --manifest-path ebpf/Cargo.toml").run()?;
    Ok(Toolchain::set_up(shell)?.cargo(shell, "clippy")?.args(["--locked", "--", "-D", "warnings"]).run()?)
}
