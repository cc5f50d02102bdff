//! Development tasks: `cargo xtask --help`.

mod ebpf;
mod folders;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Development tasks for hotspur. Each installs the tools that it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the committed BPF object from its source
    Ebpf {
        /// Change nothing, and fail if the object does not match its source
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    if ebpf::rustc_wrapper::is_requested() {
        return ebpf::rustc_wrapper::run();
    }
    let shell = Shell::new()?;
    shell.change_dir(folders::checkout());
    match Task::parse() {
        Task::Ebpf { check } => ebpf::build(&shell, check),
    }
}
