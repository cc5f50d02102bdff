//! Builds the programs in `tests/programs`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{IS_ARM64, guest_kernel, run};

/// A source file and how to compile it: optimised and without frame pointers, unless flags say otherwise.
#[derive(Clone, Debug, Hash)]
pub struct Program {
    source: String,
    name: String,
    compiler: String,
    flags: Vec<String>,
    environment: Vec<(String, String)>,
}

impl Program {
    /// `source` is a `.c`, `.cpp`, `.rs` or `.go` file in `tests/programs`.
    pub fn new(source: &str) -> Self {
        const C_FLAGS: &[&str] = &["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-Wall", "-Wextra", "-Werror"];
        let (name, extension) = source.rsplit_once('.').unwrap();
        let (compiler, flags): (_, &[&str]) = match extension {
            "c" => ("gcc", C_FLAGS),
            "cpp" => ("g++", C_FLAGS),
            "rs" => ("rustc", &["-O", "-g", "--edition=2024", "-Dwarnings"]),
            "go" => ("go", &["build"]),
            _ => panic!("no compiler for {source}"),
        };
        let name = name.rsplit('/').next().unwrap().into();
        Self { source: source.into(), name, compiler: compiler.into(), flags: vec![], environment: vec![] }.flags(flags)
    }

    /// The path of a file in `tests/programs`, such as a script.
    pub fn source(file: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/programs").join(file)
    }

    /// The built file's name, and so its service's. It is the source's stem by default.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn compiler(self, compiler: &str) -> Self {
        Self { compiler: compiler.into(), ..self }
    }

    /// Adds flags, which override earlier ones.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    /// Sets a variable for the compiler.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Compiles unless that was done before. The file is shared: copy it before changing it.
    pub fn build(&self) -> PathBuf {
        let source = Self::source(&self.source);
        let mut hasher = DefaultHasher::new();
        let headers = ["burn.h", "pin.h", "single_step.h"].map(|header| fs::read(Self::source(header)).unwrap());
        (self, fs::read(&source).unwrap(), headers).hash(&mut hasher);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs/{:016x}", hasher.finish()));
        let built = folder.join(&self.name);
        if built.exists() {
            return built;
        }
        assert!(guest_kernel().is_none(), "a guest has no compiler: add {self:?} to guest_programs.rs");
        fs::create_dir_all(&folder).unwrap();
        // Another test may be building the same program.
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let output = scratch.path().join(&self.name);
        let mut compiler = if IS_ARM64 { arm64_compiler(&self.compiler) } else { Command::new(&self.compiler) };
        run(compiler.envs(self.environment.clone()).args(&self.flags).arg("-o").arg(&output).arg(source));
        _ = fs::hard_link(output, &built);
        built
    }

    pub fn command(&self) -> Command {
        Command::new(self.build())
    }
}

/// The tests for arm64 guests build their programs before the guest boots, on a machine that may have another processor.
fn arm64_compiler(compiler: &str) -> Command {
    const GCC: &str = "aarch64-linux-gnu-gcc";
    let is_gnu = matches!(compiler, "gcc" | "g++");
    let mut command = Command::new(if is_gnu { format!("aarch64-linux-gnu-{compiler}") } else { compiler.into() });
    match compiler {
        _ if is_gnu => &mut command,
        "rustc" => command.args(["--target=aarch64-unknown-linux-gnu", &format!("-Clinker={GCC}")]),
        "go" => command.env("GOARCH", "arm64").env("CC", GCC),
        _ if compiler.starts_with("clang") => command.arg("--target=aarch64-linux-gnu"),
        _ => panic!("{compiler} cannot compile for arm64"),
    };
    command
}
