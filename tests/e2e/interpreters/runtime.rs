//! The interpreters that xtask installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ScriptLanguage::{Php, Python, Ruby};

use crate::harness::{IS_ARM64, provided};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScriptLanguage {
    Python,
    Ruby,
    Php,
}

impl ScriptLanguage {
    pub const ALL: [Self; 3] = [Python, Ruby, Php];

    /// As in folders, metrics and frames' binaries.
    pub fn name(self) -> &'static str {
        self.pick(["python", "ruby", "php"])
    }

    /// One of three things, which are in the order of [`Self::ALL`].
    pub fn pick<T: Copy>(self, choices: [T; 3]) -> T {
        choices[self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct TestedRuntime {
    /// Such as `python-3.14t` or `ruby-debian`.
    pub name: String,
    pub language: ScriptLanguage,
    pub version: (u32, u32),
    pub folder: PathBuf,
    pub program: PathBuf,
    options: Vec<String>,
}

impl TestedRuntime {
    /// There is at least one.
    pub fn all(language: ScriptLanguage) -> Vec<Self> {
        let list = fs::read_to_string(provided("interpreters")).unwrap();
        let chosen = list.lines().filter(|line| line.starts_with(language.name())).map(|line| {
            let (name, version) = line.split_once(' ').unwrap();
            let (major, minor) = version.trim_end_matches('t').split_once('.').unwrap();
            Self::new(language, name, (major.parse().unwrap(), minor.parse().unwrap()), provided(name))
        });
        let runtimes = Vec::from_iter(chosen);
        assert!(!runtimes.is_empty(), "xtask chose no {language:?}");
        runtimes
    }

    pub fn of_every_language() -> Vec<Self> {
        ScriptLanguage::ALL.into_iter().flat_map(Self::all).collect()
    }

    pub fn newest(language: ScriptLanguage) -> Self {
        Self::all(language).into_iter().max_by_key(|runtime| runtime.version).unwrap()
    }

    /// Debian 12's, which is stripped. A guest can ask for it too.
    pub fn debians(language: ScriptLanguage) -> Self {
        let version = language.pick(if IS_ARM64 { [(3, 13), (3, 3), (8, 4)] } else { [(3, 11), (3, 1), (8, 2)] });
        Self::new(language, &format!("{}-debian", language.name()), version, "/usr".into())
    }

    fn new(language: ScriptLanguage, name: &str, version: (u32, u32), folder: PathBuf) -> Self {
        let program = folder.join("bin").join(language.pick(["python3", "ruby", "php"]));
        // Python writes no bytecode into the checkout, and PHP reads no configuration of this machine's.
        let options = language.pick([&["-B"][..], &[], &["-n"]]);
        Self { name: name.into(), language, version, folder, program, options: vec![] }.with(options)
    }

    pub fn is_debians(&self) -> bool {
        self.name.ends_with("-debian")
    }

    /// Adds options of the interpreter.
    pub fn with(mut self, options: &[&str]) -> Self {
        self.options.extend(options.iter().map(|&option| option.into()));
        self
    }

    /// `jit` is `off`, `tracing` or `function`.
    pub fn with_opcache(self, jit: &str) -> Self {
        // It is built in from 8.5 on.
        let extension: &[&str] = if self.version < (8, 5) { &["-dzend_extension=opcache"] } else { &[] };
        // A script that was just checked out would not be cached.
        let settings =
            ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0", "-dopcache.jit_buffer_size=16M"];
        self.with(extension).with(&settings).with(&[&format!("-dopcache.jit={jit}")])
    }

    pub fn command(&self) -> Command {
        // The runner shows this only if the test fails, and then the last one is to blame.
        eprintln!("--- {} {:?}", self.name, self.options);
        let mut command = Command::new(&self.program);
        command.args(&self.options);
        command
    }

    /// What it calls a function that tests write as the newest version has it.
    pub fn spelling<'a>(&self, function: &'a str) -> &'a str {
        let is_unqualified = self.language == Python && self.version < (3, 11);
        if is_unqualified { function.rsplit('.').next().unwrap() } else { function }
    }

    /// The function of a script's top level.
    pub fn top_level(&self) -> &'static str {
        self.language.pick(["<module>", "<main>", "{main}"])
    }
}
