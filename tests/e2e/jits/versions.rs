//! The versions of a runtime that xtask installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::provided;

#[derive(Clone, Debug)]
pub struct ProvidedJit {
    /// Such as `java-25` or `java-host`.
    pub name: String,
    pub major: u32,
    /// It has the `bin`.
    pub folder: PathBuf,
}

impl ProvidedJit {
    /// `runtime` is a language in xtask's list, such as `java` or `node`. There is at least one.
    pub fn all(runtime: &str) -> Vec<Self> {
        let (list, prefix) = (fs::read_to_string(provided("interpreters")).unwrap(), format!("{runtime}-"));
        let chosen = Vec::from_iter(list.lines().filter(|line| line.starts_with(&prefix)).map(|line| {
            let (name, version) = line.split_once(' ').unwrap();
            let major = version.split('.').next().unwrap().parse().unwrap();
            Self { name: name.into(), major, folder: provided(name) }
        }));
        assert!(!chosen.is_empty(), "xtask chose no {runtime}; run `cargo xtask interpreters --install-only`");
        chosen
    }

    /// Debian 13's `java` or `node`.
    pub fn of_arm64_guest(runtime: &str) -> Self {
        Self { name: format!("{runtime}-arm64"), major: if runtime == "java" { 21 } else { 20 }, folder: "/usr".into() }
    }

    pub fn newest(runtime: &str) -> Self {
        Self::all(runtime).into_iter().max_by_key(|version| version.major).unwrap()
    }

    /// `program` is in its `bin`.
    pub fn command(&self, program: &str) -> Command {
        // The runner shows this only if the test fails, and then the last one is to blame.
        eprintln!("--- {program} of {}", self.name);
        Command::new(self.folder.join("bin").join(program))
    }
}
