//! Development tasks: `cargo xtask --help`.

mod async_profiler;
mod bench;
mod browser;
mod cargo;
mod check;
mod conda;
mod debian;
mod demo;
mod dist;
mod ebpf;
mod folders;
mod fuzz;
mod interpreters;
mod layouts;
mod licences;
mod lint;
mod packages;
mod peers;
mod platform;
mod privilege;
mod python;
mod test;
mod unit_tests;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Development tasks for hotspur. Each installs the tools that it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Xtask {
    /// Build hotspur, and run the agent on a small workload until Ctrl-C
    Demo(demo::DemoOptions),
    /// Build a static binary for each processor, and pack it as a tarball, a .deb, an .rpm and an OCI image in target/dist
    Dist(dist::DistOptions),
    /// Check the workspace's format, lint it, and run the tests that need no root
    Check {
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Run the unit, end-to-end and guest tests
    Test {
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Install every supported version of each language's runtime, and run their end-to-end tests on each
    Interpreters {
        /// Run only the tests whose names contain this
        filter: Option<String>,
        /// Install them, and run nothing
        #[arg(long)]
        install_only: bool,
    },
    /// Measure hotspur's cost beside perf's; `cargo xtask bench --help` lists the parts
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run end-to-end tests on other kernels and on arm64, in QEMU guests
    Vm(vm::VmOptions),
    /// Fuzz the parsers with libFuzzer
    Fuzz(fuzz::FuzzOptions),
    /// Write the tables of interpreters' layouts, from each version's headers
    Layouts(layouts::LayoutOptions),
    /// Check the format of all sources, and lint them
    Lint,
    /// Check the licence of every dependency against the list of allowed ones
    Licences,
    /// Rebuild the committed BPF object from its source
    Ebpf {
        /// Change nothing, and fail if the object does not match its source
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    if ebpf::rustc_wrapper::is_requested() {
        return ebpf::rustc_wrapper::run();
    }
    let shell = Shell::new()?;
    shell.change_dir(folders::checkout());
    cargo::forget_own_package();
    privilege::share_new_files();
    match Xtask::parse() {
        Xtask::Demo(options) => demo::run(&shell, &options),
        Xtask::Dist(options) => dist::run(&shell, &options),
        Xtask::Check { filter } => check::run(&shell, filter.as_deref().unwrap_or_default()),
        Xtask::Test { filter } => test::run(&shell, filter.as_deref().unwrap_or_default()),
        Xtask::Interpreters { install_only: true, .. } => interpreters::provide_all(&shell),
        Xtask::Interpreters { filter, .. } => interpreters::run(&shell, filter.as_deref().unwrap_or_default()),
        Xtask::Bench { arguments } => bench::run(&shell, &arguments),
        Xtask::Vm(options) => vm::run(&shell, &options),
        Xtask::Fuzz(options) => fuzz::run(&shell, &options),
        Xtask::Layouts(options) => layouts::run(&shell, &options),
        Xtask::Lint => lint::run(&shell),
        Xtask::Licences => licences::check(&shell),
        Xtask::Ebpf { check } => ebpf::build(&shell, check),
    }
}
