//! Writes the tables of interpreters' layouts, from each version's own headers.
//!
//! Each probe is built for both processors. Their C libraries differ in the sizes of types such as `pthread_mutex_t`, so
//! a version whose numbers differ on arm64 gets a second row.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::interpreters::{Interpreter, Origin, VERSIONS};
use crate::packages;

#[derive(clap::Args)]
pub struct LayoutOptions {
    /// A folder with the source of each Ruby, as `ruby-3.4*`. Ruby installs no internal headers, so its table is left
    /// alone without this
    #[arg(long, value_name = "FOLDER")]
    ruby_sources: Option<PathBuf>,
}

/// One line of a probe's output.
#[derive(PartialEq)]
struct Number {
    name: String,
    value: u32,
    /// The offset at which a build publishes this number itself, as in Python's `_Py_DebugOffsets`; 0 if it does not.
    published_at: u32,
}

/// What the probe prints for one version.
struct ProbedVersion {
    version: &'static str,
    numbers: Vec<Number>,
    /// `None` if they are the same.
    on_arm64: Option<Vec<Number>>,
}

pub fn run(shell: &Shell, options: &LayoutOptions) -> Result<()> {
    packages::install(shell, packages::LAYOUTS)?;
    for (language, type_name) in [("python", "PythonLayout"), ("ruby", "RubyLayout"), ("php", "PhpLayout")] {
        if language == "ruby" && options.ruby_sources.is_none() {
            eprintln!("Ruby's layouts stay as they are, since they need --ruby-sources");
            continue;
        }
        let mut layouts = Vec::<ProbedVersion>::new();
        for interpreter in VERSIONS.iter().filter(|interpreter| interpreter.language == language) {
            if layouts.iter().all(|known| known.version != interpreter.version) {
                layouts.push(probe(shell, interpreter, options).with_context(|| interpreter.name())?);
            }
        }
        layouts.sort_by_key(|probed| (probed.version.len() > 3, probed.version));
        let path = format!("crates/runtimes/src/{language}/layouts.rs");
        shell.write_file(&path, source(language, type_name, &layouts)?)?;
        cmd!(shell, "rustfmt --edition 2024 {path}").run()?;
    }
    Ok(())
}

fn probe(shell: &Shell, interpreter: &Interpreter, options: &LayoutOptions) -> Result<ProbedVersion> {
    let Interpreter { language, version, origin, .. } = *interpreter;
    let include =
        interpreter.install(shell)?.join(if matches!(origin, Origin::Suite(_)) { "usr/include" } else { "include" });
    let (own, below): (_, &[_]) = match language {
        "python" => (include.join(format!("python{version}")), &["", "internal", "internal/mimalloc"]),
        "ruby" => (last_entry(shell, &include, "ruby-")?, &["", "x86_64-linux"]),
        _ if matches!(origin, Origin::Conda(_)) => (include.join("php"), &["", "main", "Zend", "TSRM"]),
        _ => (last_entry(shell, &include.join("php"), "20")?, &["", "main", "Zend", "TSRM"]),
    };
    let mut folders = Vec::from_iter(below.iter().map(|folder| own.join(folder)));
    if let Some(sources) = options.ruby_sources.as_ref().filter(|_| language == "ruby") {
        folders.insert(0, last_entry(shell, sources, &format!("ruby-{version}"))?);
    }
    let flags = Vec::from_iter(folders.iter().map(|folder| format!("-I{}", folder.display())));
    let numbers = run_probe(shell, language, "gcc", None, &flags)?;
    let on_arm64 = run_probe(shell, language, "aarch64-linux-gnu-gcc", Some("qemu-aarch64"), &flags)?;
    Ok(ProbedVersion { version, on_arm64: Some(on_arm64).filter(|it| *it != numbers), numbers })
}

fn run_probe(
    shell: &Shell,
    language: &str,
    compiler: &str,
    emulator: Option<&str>,
    flags: &[String],
) -> Result<Vec<Number>> {
    let scratch = shell.create_temp_dir()?;
    let program = scratch.path().join("probe");
    // Unoptimised, the headers' inline functions would need the interpreter's library.
    cmd!(shell, "{compiler} -w -O1 -static -o {program} {flags...} xtask/src/layouts/{language}.c").quiet().run()?;
    let parse = |line: &str| {
        let [name, value, published_at] = *Vec::from_iter(line.split(' ')) else { return None };
        Some(Number { name: name.into(), value: value.parse().ok()?, published_at: published_at.parse().ok()? })
    };
    let output = cmd!(shell, "env {emulator...} {program}").read()?;
    output.lines().map(|line| parse(line).with_context(|| format!("bad line {line:?}"))).collect()
}

fn last_entry(shell: &Shell, folder: &Path, prefix: &str) -> Result<PathBuf> {
    let is_wanted = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
    shell
        .read_dir(folder)?
        .into_iter()
        .rfind(is_wanted)
        .with_context(|| format!("{} has no {prefix}*", folder.display()))
}

fn source(language: &str, type_name: &str, layouts: &[ProbedVersion]) -> Result<String> {
    let mut text = format!(
        "//! Written by `cargo xtask layouts`. `xtask/src/layouts/{language}.c` says what each number is.\n\n\
         #[repr(C)]\n#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]\npub struct {type_name} {{\n"
    );
    let first = &layouts.first().context("no version is listed")?.numbers;
    first.iter().try_for_each(|number| writeln!(text, "pub {}: u32,", number.name))?;
    text += "}\n";
    let mut table = |heading: &str, row: fn(&ProbedVersion) -> Option<&Vec<Number>>, column: fn(&Number) -> u32| {
        let rows = layouts.iter().filter_map(|probed| Some((probed.version, row(probed)?)));
        let rows = Vec::from_iter(rows.filter(|(_, numbers)| numbers.iter().any(|number| column(number) != 0)));
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(text, "\n{heading}: &[(&str, {type_name})] = &[")?;
        for (version, numbers) in rows {
            ensure!(numbers.len() == first.len(), "the probe prints other numbers for {language} {version}");
            let fields = Vec::from_iter(numbers.iter().map(|number| format!("{}: {}", number.name, column(number))));
            writeln!(text, "({version:?}, {type_name} {{ {} }}),", fields.join(", "))?;
        }
        Ok(writeln!(text, "];")?)
    };
    table("pub const LAYOUTS", |probed| Some(&probed.numbers), |number| number.value)?;
    let heading = "/// The versions that differ on arm64, as they are with glibc.\npub const ON_ARM64";
    table(heading, |probed| probed.on_arm64.as_ref(), |number| number.value)?;
    let heading = "/// Where a build states each number itself; 0 if it does not.\npub const PUBLISHED_AT";
    table(heading, |probed| Some(&probed.numbers), |number| number.published_at)?;
    Ok(text)
}
