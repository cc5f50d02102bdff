//! The versions of Python, Ruby, PHP, Java, Node.js and .NET that hotspur supports, and their installation.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::cargo::EndToEnd;
use crate::debian::PrivateApt;
use crate::platform::Platform;
use crate::{async_profiler, conda, folders, packages, python, test};
use Origin::{Conda, Host, Suite};

/// One build of an interpreter, or of a runtime with a JIT compiler.
pub struct Interpreter {
    /// Such as `python` or `node`, which is also its program's name.
    pub language: &'static str,
    /// Such as `3.13`, or `3.13t` for a free-threaded build.
    pub version: &'static str,
    pub origin: Origin,
    /// Whether `cargo xtask test` runs it.
    in_ci: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// conda-forge, with what follows `PACKAGE=` in the specification.
    Conda(&'static str),
    /// A Debian suite other than this machine's.
    Suite(&'static str),
    /// This machine's own package. The version is that of Debian 12.
    Host,
}

const fn build(language: &'static str, version: &'static str, origin: Origin, in_ci: bool) -> Interpreter {
    Interpreter { language, version, origin, in_ci }
}

/// By language, the oldest first, and then this machine's own.
pub const VERSIONS: &[Interpreter] = &[
    build("python", "3.9", Conda("3.9"), true),
    build("python", "3.10", Conda("3.10"), false),
    build("python", "3.11", Conda("3.11"), false),
    build("python", "3.12", Conda("3.12"), false),
    build("python", "3.13", Conda("3.13=*_cp313"), false),
    build("python", "3.13t", Conda("3.13=*_cp313t"), false),
    build("python", "3.14", Conda("3.14=*_cp314"), false),
    build("python", "3.14t", Conda("3.14=*_cp314t"), true),
    build("python", "3.15", Conda("3.15=*_cp315"), true),
    build("python", "3.11", Host, true),
    build("ruby", "3.1", Conda("3.1"), true),
    build("ruby", "3.2", Conda("3.2"), false),
    build("ruby", "3.3", Conda("3.3"), false),
    build("ruby", "3.4", Conda("3.4"), false),
    build("ruby", "4.0", Conda("4.0"), true),
    build("ruby", "3.1", Host, true),
    build("php", "8.0", Conda("8.0"), true),
    build("php", "8.1", Conda("8.1"), false),
    build("php", "8.4", Suite("trixie"), false),
    build("php", "8.5", Conda("8.5"), true),
    build("php", "8.2", Host, true),
    build("java", "8", Conda("8"), true),
    build("java", "11", Conda("11"), false),
    build("java", "17", Conda("17"), false),
    build("java", "21", Conda("21"), false),
    build("java", "25", Conda("25"), true),
    build("java", "17", Host, true),
    build("node", "20", Conda("20"), true),
    build("node", "22", Conda("22"), false),
    build("node", "24", Conda("24"), false),
    build("node", "25", Conda("25"), false),
    build("node", "26", Conda("26"), true),
    build("dotnet", "8", Conda("8"), true),
    build("dotnet", "9", Conda("9"), false),
    build("dotnet", "10", Conda("10"), true),
];

/// What the tests run on Debian's Python, with all that it needs.
const PYTHON_LIBRARIES: [&str; 12] = [
    "blinker==1.9.0",
    "click==8.1.8",
    "flask==3.1.0",
    "greenlet==3.1.1",
    "gunicorn==23.0.0",
    "itsdangerous==2.2.0",
    "jinja2==3.1.6",
    "markupsafe==3.0.2",
    "numpy==2.2.6",
    "packaging==24.2",
    "py-spy==0.4.1",
    "werkzeug==3.1.3",
];

/// Runs an unpacked PHP with its own suite's C library, which is newer than this machine's.
const PHP_WRAPPER: &str = r#"#!/bin/sh
root=$(dirname "$(dirname "$(readlink -f "$0")")")
libraries=$root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root"/usr/bin/php?.? \
    -n -d extension_dir="$(echo "$root"/usr/lib/php/2*)" "$@"
"#;

impl Interpreter {
    /// Such as `python-3.13t`, `python-debian` or `java-host`.
    pub fn name(&self) -> String {
        let own = if self.language == "java" { "host" } else { "debian" };
        format!("{}-{}", self.language, if self.origin == Host { own } else { self.version })
    }

    fn conda_package(&self) -> &'static str {
        match self.language {
            "java" => "openjdk",
            "node" => "nodejs",
            "dotnet" => "dotnet-sdk",
            language => language,
        }
    }

    /// Installs it unless it is there, and returns the folder that has its `bin`. Its headers are in `include` there,
    /// or in `usr/include` if it comes from another suite.
    pub fn install(&self, shell: &Shell) -> Result<PathBuf> {
        let folder = folders::cache()?.join(self.name());
        match self.origin {
            Conda(specification) => {
                let package = format!("{}={specification}", self.conda_package());
                // Its package puts nothing in `bin`.
                let program = if self.language == "dotnet" { "../lib/dotnet/dotnet" } else { self.language };
                conda::install(shell, &self.name(), &[&package], &[program])?;
            }
            Suite(_) if folder.join("bin/php").exists() => {}
            Suite(suite) => unpack_php(shell, suite, self.version, &folder)
                .with_context(|| format!("cannot download PHP {} of Debian {suite}", self.version))?,
            Host => return packages::install(shell, packages::INTERPRETERS).map(|()| "/usr".into()),
        }
        Ok(folder)
    }
}

/// Runs the tests of interpreters and JITs on every version.
pub fn run(shell: &Shell, filter: &str) -> Result<()> {
    provide_all(shell)?;
    let built = EndToEnd::build(shell)?;
    let mut tests = built.names(shell)?;
    tests.retain(|name| (name.starts_with("interpreters::") || name.starts_with("jits::")) && name.contains(filter));
    anyhow::ensure!(!tests.is_empty(), "no test of interpreters or JITs matches the filter");
    tests.push("--exact".into());
    test::run_live(shell, &built.tests, &tests)
}

pub fn provide_all(shell: &Shell) -> Result<()> {
    packages::install(shell, &[packages::INTERPRETERS, packages::INTERPRETER_TESTS].concat())?;
    provide(shell, |_| true)
}

/// The oldest and the newest of each language, a free-threaded Python, and this machine's own.
pub fn provide_for_ci(shell: &Shell) -> Result<()> {
    provide(shell, |interpreter| interpreter.in_ci)
}

/// Installs the oldest Node.js for the guests. They use this machine's own Python.
pub fn provide_for_guests(shell: &Shell) -> Result<()> {
    let node = VERSIONS.iter().find(|interpreter| interpreter.language == "node").context("no Node.js is listed")?;
    conda::link(shell, &node.install(shell)?, &node.name())
}

/// Links each chosen version to `target/tmp/NAME`, and lists them in `target/tmp/interpreters` for the tests.
fn provide(shell: &Shell, is_chosen: impl Fn(&Interpreter) -> bool) -> Result<()> {
    let mut list = String::new();
    for interpreter in VERSIONS.iter().filter(|interpreter| is_chosen(interpreter)) {
        conda::link(shell, &interpreter.install(shell)?, &interpreter.name())?;
        list += &format!("{} {}\n", interpreter.name(), interpreter.version);
    }
    shell.write_file(folders::target().join("tmp/interpreters"), list)?;
    async_profiler::provide(shell)?;
    conda::link(shell, &python::install(shell, &PYTHON_LIBRARIES)?, "python-libraries")
}

fn unpack_php(shell: &Shell, suite: &str, version: &str, folder: &Path) -> Result<()> {
    eprintln!("downloading PHP {version} of Debian {suite}");
    let apt = PrivateApt::new(shell, suite, Platform::X86_64)?;
    let mut pending = vec![format!("php{version}-cli"), format!("php{version}-opcache")];
    // The headers' package depends on a whole toolchain, so its dependencies are left out.
    let mut wanted = BTreeSet::from([format!("php{version}-dev")]);
    while let Some(package) = pending.pop() {
        if wanted.insert(package.clone()) {
            let is_library = |name: &String| name.starts_with("lib") || name.starts_with("zlib");
            pending.extend(apt.dependencies(&package)?.into_iter().filter(is_library));
        }
    }
    apt.unpack(&Vec::from_iter(wanted), &shell.create_dir(folder)?)?;
    // It comes last, since it marks the folder as complete.
    let wrapper = folder.join("bin/php");
    shell.write_file(&wrapper, PHP_WRAPPER)?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    Ok(cmd!(shell, "{wrapper} --version").quiet().ignore_stdout().run()?)
}
