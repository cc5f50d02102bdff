//! The Debian packages that tasks need, and their installation.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::Shell;

use crate::platform::Platform;
use crate::privilege::as_root;

/// A command on PATH or an absolute path, and the package to install if it is missing.
type Need = (&'static str, &'static str);

pub const UNIT_TESTS: &[Need] = &[
    ("/usr/bin/xz", "xz-utils"),
    ("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu"),
    ("clang-19", "clang-19"),
    ("dwz", "dwz"),
    ("g++", "g++"),
    ("gcc", "gcc"),
    ("go", "golang-go"),
    ("ld.gold", "binutils"),
    ("ld.lld", "lld"),
    ("llvm-dwp-19", "llvm-19"),
    ("mold", "mold"),
    ("unshare", "util-linux"),
];

/// Beyond those of the unit tests.
pub const LIVE_TESTS: &[Need] = &[
    ("/usr/lib/postgresql", "postgresql"),
    ("/usr/lib/python3/dist-packages/jsonschema", "python3-jsonschema"),
    ("/usr/lib/python3/dist-packages/numpy", "python3-numpy"),
    ("/usr/share/doc/libboost-context-dev", "libboost-context-dev"),
    ("/usr/share/doc/libgmp-dev", "libgmp-dev"),
    ("/usr/share/doc/libopenblas-dev", "libopenblas-dev"),
    ("/usr/share/doc/libssl-dev", "libssl-dev"),
    ("/usr/share/doc/libx264-dev", "libx264-dev"),
    ("/usr/bin/python3", "python3"),
    ("/usr/bin/sqlite3", "sqlite3"),
    ("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf", "fonts-dejavu-core"),
    ("chromium", "chromium"),
    ("create_llvm_prof", "autofdo"),
    ("curl", "curl"),
    ("debuginfod", "debuginfod"),
    ("firefox-esr", "firefox-esr"),
    ("fish", "fish"),
    ("git", "git"),
    ("ip", "iproute2"),
    ("javac", "default-jdk-headless"),
    ("llvm-bolt-19", "bolt-19"),
    ("llvm-profgen-19", "llvm-19"),
    ("make", "make"),
    ("man", "man-db"),
    ("musl-gcc", "musl-tools"),
    ("node", "nodejs"),
    ("openssl", "openssl"),
    ("perf", "linux-perf"),
    ("prometheus", "prometheus"),
    ("promtool", "prometheus"),
    ("setpriv", "util-linux"),
    ("systemd-analyze", "systemd"),
    ("tmux", "tmux"),
    ("zsh", "zsh"),
];

/// Debian's own interpreters, with their headers, and its runtimes with JIT compilers.
pub const INTERPRETERS: &[Need] = &[
    ("/usr/bin/javac", "default-jdk-headless"),
    ("/usr/bin/php", "php-cli"),
    ("/usr/bin/php-config", "php-dev"),
    ("/usr/bin/python3", "python3"),
    ("/usr/bin/python3-config", "python3-dev"),
    ("/usr/bin/ruby", "ruby"),
    ("/usr/share/doc/ruby-dev", "ruby-dev"),
];

/// What runs on those or embeds them, and what fetches the other versions.
pub const INTERPRETER_TESTS: &[Need] = &[
    ("/usr/bin/puma", "puma"),
    ("/usr/include/zlib.h", "zlib1g-dev"),
    ("/usr/lib/python3/dist-packages/pip", "python3-pip"),
    ("/usr/share/doc/php-fpm", "php-fpm"),
    ("/usr/share/doc/ruby-rack", "ruby-rack"),
    ("/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"),
    ("cgi-fcgi", "libfcgi-bin"),
    ("gcc", "gcc"),
    ("mvn", "maven"),
    ("unshare", "util-linux"),
];

pub const GUESTS: &[Need] = &[
    ("/usr/bin/python3", "python3"),
    ("/usr/share/doc/busybox-static", "busybox-static"),
    ("/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"),
    ("cpio", "cpio"),
    ("gcc", "gcc"),
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("runc", "runc"),
    ("systemd-sysusers", "systemd"),
    ("unshare", "util-linux"),
    ("xz", "xz-utils"),
];

pub const ARM64_GUESTS: &[Need] = &[
    ("/usr/bin/javac", "default-jdk-headless"),
    ("/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"),
    ("cpio", "cpio"),
    ("go", "golang-go"),
    ("mksquashfs", "squashfs-tools"),
    ("qemu-aarch64", "qemu-user"),
    ("qemu-system-aarch64", "qemu-system-arm"),
    ("xz", "xz-utils"),
];

/// The C and C++ compilers, which bring that processor's C library.
pub fn compilers_for(platform: Platform) -> &'static [Need] {
    match platform {
        _ if platform == Platform::HOST => &[("g++", "g++")],
        Platform::X86_64 => &[("x86_64-linux-gnu-g++", "g++-x86-64-linux-gnu")],
        Platform::Arm64 => &[("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")],
    }
}

pub const LAYOUTS: &[Need] = &[
    ("/usr/aarch64-linux-gnu/include/stdio.h", "libc6-dev-arm64-cross"),
    ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    ("gcc", "gcc"),
    ("qemu-aarch64", "qemu-user"),
];

pub const BENCHMARKS: &[Need] = &[
    ("/usr/bin/sqlite3", "sqlite3"),
    ("/usr/bin/time", "time"),
    ("gcc", "gcc"),
    ("go", "golang-go"),
    ("perf", "linux-perf"),
    ("unshare", "util-linux"),
];

pub const DIST: &[Need] = &[
    ("/usr/share/ca-certificates/mozilla", "ca-certificates"),
    ("dpkg-deb", "dpkg"),
    ("podman", "podman"),
    ("rpmbuild", "rpm"),
    ("runc", "runc"),
];

pub const LIBFUZZER: &str = "/usr/lib/llvm-19/lib/libFuzzer.a";
pub const FUZZING: &[Need] = &[(LIBFUZZER, "libfuzzer-19-dev"), ("g++", "g++"), ("prlimit", "util-linux")];

pub const NODE: &[Need] = &[("node", "nodejs"), ("npm", "npm")];

pub const LINTERS: &[Need] = &[
    ("/usr/lib/python3/dist-packages/pip", "python3-pip"),
    ("git", "git"),
    ("gofmt", "golang-go"),
    ("php", "php-cli"),
    ("ruby", "ruby"),
    ("shellcheck", "shellcheck"),
];

/// Debian starts a package's service on installation unless this program forbids it.
const INSTALL_WITHOUT_SERVICES: &str = r#"
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'rm $policy' EXIT
        trap exit INT TERM
        printf '#!/bin/sh\nexit 101\n' > $policy
        chmod +x $policy
    fi
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@"
"#;

pub fn install(shell: &Shell, needs: &[Need]) -> Result<()> {
    let mut missing: Vec<_> = needs.iter().filter(|(file, _)| find(file).is_none()).map(|need| need.1).collect();
    missing.dedup();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("installing {names}");
    let installed = as_root(shell, "sh")?.args(["-ec", INSTALL_WITHOUT_SERVICES, "sh"]).args(&missing).secret().run();
    installed.with_context(|| format!("install these Debian packages, or your system's equivalents: {names}"))?;
    if missing.contains(&"prometheus") && Path::new("/run/systemd/system").exists() {
        // It would otherwise start at the next boot.
        as_root(shell, "systemctl")?.args(["disable", "prometheus"]).run()?;
    }
    Ok(())
}

pub fn find(file: &str) -> Option<std::path::PathBuf> {
    // runc is in /usr/sbin, which an ordinary user's PATH leaves out.
    let system = std::path::PathBuf::from("/usr/sbin");
    env::split_paths(&env::var_os("PATH")?).chain([system]).map(|folder| folder.join(file)).find(|path| path.exists())
}
