//! Which tests run in which guest.

use super::initrd::Equipment::{self, Bare, LargePrograms, Packages, Systemd, Tarball};
use super::kernel::{ARM64_4K_PAGES, ARM64_16K_PAGES, EACH_SERIES, KernelBuild, LINUX_6_1};
use crate::platform::Platform;

const WESTMERE: &str = "Westmere";
/// With pointer authentication, by an algorithm that is quick to emulate. Addresses have 48 bits, as on servers.
const SIGNING_ARM: &str = "max,pauth-impdef=on,sve=off,sme=off,lpa2=off";
/// The core of Graviton2 and Ampere Altra, which has no pointer authentication.
const PLAIN_ARM: &str = "neoverse-n1";

#[derive(Clone, Copy, PartialEq)]
pub enum GuestClock {
    /// For tests about a whole machine. Such a guest gets this machine to itself.
    TwoCpusInRealTime,
    /// For tests that measure. Guest time counts instructions, however busy this machine is.
    Steady,
}

/// A kind of guest. It runs the tests that lie in any module named `module`, once on each of its kernels.
pub struct Kind {
    pub module: &'static str,
    pub kernels: &'static [KernelBuild],
    /// As QEMU's `-cpu` takes it.
    pub cpu: &'static str,
    pub clock: GuestClock,
    pub equipment: Equipment,
}

const fn steady(module: &'static str, kernels: &'static [KernelBuild], cpu: &'static str, with: Equipment) -> Kind {
    Kind { module, kernels, cpu, clock: GuestClock::Steady, equipment: with }
}

/// Steady guests start in this order. The slowest come first, so that no core is idle for long at the end.
pub const KINDS: [Kind; 9] = [
    Kind {
        module: "guest",
        kernels: &EACH_SERIES,
        cpu: WESTMERE,
        clock: GuestClock::TwoCpusInRealTime,
        equipment: Bare,
    },
    steady("arm64", &[ARM64_4K_PAGES], SIGNING_ARM, Bare),
    steady("portable", &[ARM64_4K_PAGES], SIGNING_ARM, Bare),
    steady("portable", &EACH_SERIES, WESTMERE, Bare),
    steady("arm64_plain", &[ARM64_16K_PAGES], PLAIN_ARM, Bare),
    steady("arm64_deployed", &[ARM64_16K_PAGES], SIGNING_ARM, Tarball),
    steady("deployed", &EACH_SERIES, WESTMERE, Systemd),
    steady("packaged", &[LINUX_6_1], WESTMERE, Packages),
    steady("one_kernel", &[LINUX_6_1], WESTMERE, LargePrograms),
];

impl Kind {
    pub fn runs(&self, test: &str) -> bool {
        // The innermost name counts, so that `deployed::arm64_deployed` is for one kind only.
        let mut modules = test.rsplit("::").skip(1);
        modules.find(|module| KINDS.iter().any(|kind| kind.module == *module)) == Some(self.module)
    }

    pub fn platform(&self) -> Platform {
        self.kernels[0].platform
    }
}
