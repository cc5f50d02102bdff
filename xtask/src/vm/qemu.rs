//! One guest, from its boot to its verdict.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use xshell::{Shell, cmd};

use super::arm64_root::Arm64Root;
use super::initrd::{self, REPLAYS};
use super::kernel::KernelBuild;
use super::kinds::{GuestClock, Kind};
use crate::cargo::EndToEnd;
use crate::platform::Platform::{Arm64, X86_64};

/// A guest that takes longer has hung.
pub const TIME_LIMIT: &str = "20m";
/// Guest time is 4 ns an instruction. QEMU 7.2 then boots only one CPU.
const STEADY_CLOCK: [&str; 2] = ["-icount", "shift=2,sleep=off"];
/// Mitigations are slow to emulate.
const KERNEL_OPTIONS: &str = "quiet panic=-1 mitigations=off";
/// So is any clock but the TSC. The timer check fails on a busy host.
const X86_64_OPTIONS: &str = "console=ttyS0 tsc=reliable no_timer_check";
const ARM64_OPTIONS: &str = "console=ttyAMA0 cryptomgr.notests";
/// What init.sh prints last if all went well.
const SUCCESS: &str = "guest: passed";
/// While it is set, tests write their tapes.
const SAVE_REPLAYS: &str = "HOTSPUR_SAVE_REPLAYS";
const TAPES_DISK_BYTES: u64 = 64 << 20;

pub struct Guest<'a> {
    pub kind: &'a Kind,
    pub kernel: KernelBuild,
    pub built: &'a EndToEnd,
    pub tests: Vec<String>,
}

impl Guest<'_> {
    /// Such as `6.1 deployed` or `arm64 portable`.
    pub fn name(&self) -> String {
        match self.kernel.platform {
            X86_64 => format!("{} {}", self.kernel.series, self.kind.module),
            Arm64 if self.kind.module.starts_with("arm64") => self.kind.module.into(),
            Arm64 => format!("arm64 {}", self.kind.module),
        }
    }

    /// Returns whether its tests passed.
    pub fn run(&self, shell: &Shell) -> Result<bool> {
        let kernel = self.kernel.fetch(shell)?;
        let initrd = initrd::pack(shell, self.built, &kernel, &self.tests, self.kind.equipment)?;
        let (program, cpu) = (format!("qemu-system-{}", self.kernel.platform.linux_name()), self.kind.cpu);
        // Emulation works everywhere, while a nested KVM may open and then hang.
        let qemu = cmd!(shell, "timeout --foreground {TIME_LIMIT} {program} -accel tcg -cpu {cpu} -m 2048")
            .args(if self.kind.clock == GuestClock::Steady { STEADY_CLOCK } else { ["-smp", "2"] })
            .args(["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"])
            .args(["-kernel".as_ref(), kernel.image.as_path(), "-initrd".as_ref(), initrd.path()]);
        let options = format!("{KERNEL_OPTIONS} HOTSPUR_GUEST={}", self.kernel.series);
        if self.kernel.platform == X86_64 {
            return self.boot(qemu.args(["-append", &format!("{options} {X86_64_OPTIONS}")]).into());
        }

        let tapes = NamedTempFile::new()?;
        tapes.as_file().set_len(TAPES_DISK_BYTES)?;
        let saving = if shell.var_os(SAVE_REPLAYS).is_some() { format!("{SAVE_REPLAYS}=1") } else { String::new() };
        let qemu = qemu
            .args(["-machine", "virt", "-append", &format!("{options} {ARM64_OPTIONS} {saving}")])
            .args(disk(&Arm64Root::fetch(shell)?.usr, "readonly=on"))
            .args(disk(tapes.path(), "readonly=off"));
        let passed = self.boot(qemu.into())?;
        // A disk that was left blank is an empty archive.
        cmd!(shell, "tar --extract --touch --no-same-owner -C {REPLAYS} -f").arg(tapes.path()).quiet().run()?;
        Ok(passed)
    }

    /// Shows the guest's console.
    fn boot(&self, mut qemu: Command) -> Result<bool> {
        let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let (name, mut passed) = (self.name(), false);
        for line in BufReader::new(qemu.stdout.take().context("the guest has no console")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            println!("[{name}] {line}");
            passed |= line == SUCCESS;
        }
        Ok(qemu.wait()?.success() && passed)
    }
}

fn disk(image: &Path, mode: &str) -> [String; 2] {
    let file = image.display().to_string().replace(',', ",,");
    ["-drive".into(), format!("if=virtio,format=raw,{mode},file={file}")]
}
