//! Runs end-to-end tests in QEMU guests: for other kernels and processors, and for what would disturb a whole machine.

mod arm64_root;
mod initrd;
mod kernel;
mod kinds;
mod qemu;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use xshell::Shell;

use crate::cargo::EndToEnd;
use crate::platform::Platform::{self, Arm64, X86_64};
use crate::{dist, interpreters, packages};
use arm64_root::Arm64Root;
use kinds::{GuestClock, KINDS};
use qemu::{Guest, TIME_LIMIT};

#[derive(clap::Args)]
pub struct VmOptions {
    /// Boot only guests with this processor
    #[arg(long)]
    arch: Option<Platform>,
    /// Boot only this kernel
    #[arg(long, value_parser = kernel::EACH_SERIES.map(|kernel| kernel.series))]
    kernel: Option<String>,
    /// Run only the tests whose names contain any of these
    filters: Vec<String>,
}

pub fn run(shell: &Shell, options: &VmOptions) -> Result<()> {
    let series = options.kernel.as_deref();
    let is_wanted = |platform| {
        let mut kernels = KINDS.iter().flat_map(|kind| kind.kernels);
        options.arch.is_none_or(|only| only == platform)
            && kernels.any(|kernel| kernel.platform == platform && series.is_none_or(|only| only == kernel.series))
    };
    let mut builds = Vec::new();
    if is_wanted(X86_64) {
        ensure!(Platform::HOST == X86_64, "x86-64 guests need an x86-64 machine: add --arch arm64");
        packages::install(shell, &[packages::GUESTS, packages::INTERPRETERS].concat())?;
        interpreters::provide_for_guests(shell)?;
        builds.push(EndToEnd::build(shell)?);
    }
    if is_wanted(Arm64) {
        packages::install(shell, packages::ARM64_GUESTS)?;
        builds.push(EndToEnd::build_for_arm64_guests(shell)?);
    }
    let guests = plan(shell, &builds, &options.filters, series)?;
    ensure!(!guests.is_empty(), "no test that runs in such a guest matches");
    let deploying = guests.iter().filter(|guest| guest.kind.equipment.has_shipped_files());
    let shipped = Platform::ALL.into_iter().filter(|it| deploying.clone().any(|guest| guest.built.platform == *it));
    dist::pack_tested(shell, &Vec::from_iter(shipped))?;
    run_all(shell, guests)
}

/// Boots nothing if no guest test matches.
pub fn run_matching(shell: &Shell, builds: &[EndToEnd], filter: &str) -> Result<()> {
    run_all(shell, plan(shell, builds, &[filter.into()], None)?)
}

/// Downloads what any guest will need.
pub fn provide(shell: &Shell) -> Result<()> {
    Arm64Root::fetch(shell)?;
    KINDS.iter().flat_map(|kind| kind.kernels).try_for_each(|kernel| kernel.fetch(shell).map(drop))
}

fn plan<'a>(shell: &Shell, builds: &'a [EndToEnd], filters: &[String], series: Option<&str>) -> Result<Vec<Guest<'a>>> {
    let names = builds.iter().map(|built| built.names(shell)).collect::<Result<Vec<_>>>()?;
    let matches = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let mut guests = Vec::new();
    for kind in &KINDS {
        for (built, names) in builds.iter().zip(&names).filter(|(built, _)| built.platform == kind.platform()) {
            let tests = Vec::from_iter(names.iter().filter(|name| kind.runs(name) && matches(name)).cloned());
            let kernels = Vec::from_iter(kind.kernels.iter().filter(|it| series.is_none_or(|only| only == it.series)));
            if tests.is_empty() {
                continue;
            } else if kernels.is_empty() {
                eprintln!("SKIPPED the `{}` tests, which run only on Linux {}", kind.module, kind.kernels[0].series);
            }
            guests.extend(kernels.into_iter().map(|&kernel| Guest { kind, kernel, built, tests: tests.clone() }));
        }
    }
    Ok(guests)
}

fn run_all(shell: &Shell, guests: Vec<Guest>) -> Result<()> {
    // Guests that start together would otherwise download the same things.
    for guest in &guests {
        guest.kernel.fetch(shell)?;
        if guest.built.platform == Arm64 {
            Arm64Root::fetch(shell)?;
        }
    }
    let (steady, in_real_time): (Vec<_>, _) =
        guests.into_iter().partition(|guest| guest.kind.clock == GuestClock::Steady);
    let cores = thread::available_parallelism()?.get();
    let failed = [failures(shell, &in_real_time, 1)?, failures(shell, &steady, cores)?].concat().join(", ");
    ensure!(failed.is_empty(), "tests failed, or hung for {TIME_LIMIT}, in these guests: {failed}");
    Ok(())
}

/// Runs so many guests at a time, and returns the names of those that failed.
fn failures(shell: &Shell, guests: &[Guest], at_a_time: usize) -> Result<Vec<String>> {
    let next = AtomicUsize::new(0);
    let work = |shell: Shell| -> Result<Vec<String>> {
        let mut failed = Vec::new();
        while let Some(guest) = guests.get(next.fetch_add(1, Ordering::Relaxed)) {
            if !guest.run(&shell)? {
                failed.push(guest.name());
            }
        }
        Ok(failed)
    };
    thread::scope(|scope| {
        let workers =
            Vec::from_iter(vec![shell.clone(); at_a_time].into_iter().map(|it| scope.spawn(move || work(it))));
        let failed =
            workers.into_iter().map(|worker| worker.join().map_err(|_| anyhow!("a guest's thread panicked"))?);
        Ok(failed.collect::<Result<Vec<_>>>()?.concat())
    })
}
