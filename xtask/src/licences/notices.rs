//! Writes the licences of all that is linked into the static binary.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::dependencies::{self, Dependency};
use super::policy;
use crate::platform::Platform;

/// How the name of a file with a licence or a notice starts.
const NOTICE_NAMES: [&str; 6] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE", "UNLICENSE"];
const RULE: &str = "================================================================================";

pub fn write(shell: &Shell, platform: Platform, folder: &Path) -> Result<()> {
    let mut dependencies = dependencies::list(shell, &[platform])?;
    policy::enforce(&dependencies)?;
    dependencies.retain(|dependency| dependency.is_shipped);
    shell.write_file(folder.join("crates.txt"), of_crates(shell, &dependencies)?)?;
    shell.write_file(folder.join("glibc.txt"), of_glibc(shell, platform)?)?;
    let rust = Path::new(&cmd!(shell, "rustc --print sysroot").read()?).join("share/doc/rust/COPYRIGHT-library.html");
    shell.copy_file(rust, folder.join("rust-standard-library.html")).context("use a Rust toolchain from rustup")
}

/// A list of the crates, and then each distinct text once, under the names of those that have it.
fn of_crates(shell: &Shell, dependencies: &[Dependency]) -> Result<String> {
    let mut notice = String::from(
        "hotspur and its kernel programs are built from these Rust crates, unchanged.\n\
         The source of each is on crates.io, under this name and version.\n\n",
    );
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    for dependency in dependencies {
        let Dependency { name, version, licence, repository, .. } = dependency;
        writeln!(notice, "{name} {version}: {licence}")?;
        if let Some(repository) = repository {
            writeln!(notice, "    {repository}")?;
        }
        if policy::is_exception(dependency) {
            writeln!(notice, "    If you pass the binary on, this licence asks you to offer source too.")?;
        }
        for (origin, text) in texts_of(shell, dependency)? {
            texts.entry(text).or_default().push(format!("{name} {version}, {origin}"));
        }
    }
    let mut sections = Vec::from_iter(texts.into_iter().map(|(text, crates)| (crates.join("\n"), text)));
    sections.sort();
    for (crates, text) in sections {
        write!(notice, "\n{RULE}\n{crates}\n{RULE}\n\n{}\n", text.trim_end())?;
    }
    Ok(notice)
}

/// Each text, after where it is from. Folders are searched too, since a crate may bundle other projects' code.
fn texts_of(shell: &Shell, dependency: &Dependency) -> Result<Vec<(String, String)>> {
    let folder = &dependency.folder;
    let files = cmd!(shell, "find {folder} -type f -not -name *.rs -printf").arg("%P\n").read()?;
    let is_notice = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or(path).to_uppercase();
        NOTICE_NAMES.iter().any(|start| name.starts_with(start))
    };
    let mut texts = Vec::new();
    for path in files.lines().filter(is_notice) {
        texts.push((path.to_owned(), String::from_utf8_lossy(&fs::read(folder.join(path))?).into_owned()));
    }
    if texts.iter().all(|(path, _)| path.contains('/')) {
        texts.extend(standard_texts(dependency)?);
    }
    texts.sort();
    Ok(texts)
}

/// For a crate that was published without its licence files.
fn standard_texts(dependency: &Dependency) -> Result<Vec<(String, String)>> {
    let authors = if dependency.authors.is_empty() { "its authors".into() } else { dependency.authors.join(", ") };
    let expression = dependency.expression().with_context(|| format!("{} states no licence", dependency.name))?;
    let licences = expression.requirements().filter_map(|term| term.req.license.id());
    let texts = Vec::from_iter(
        licences.map(|licence| (format!("by {authors}: the standard text of {}", licence.name), licence.text().into())),
    );
    ensure!(!texts.is_empty(), "there is no text for the licence of {}", dependency.name);
    Ok(texts)
}

fn of_glibc(shell: &Shell, platform: Platform) -> Result<String> {
    let ask = |field: &str, package: String| cmd!(shell, "dpkg-query --show --showformat={field} {package}").read();
    let version = if platform == Platform::HOST {
        ask("${source:Version}", format!("libc6-dev:{}", platform.debian_name()))?
    } else {
        // A cross compiler's library has a version of its own.
        let sources = ask("${Built-Using}", format!("libc6-dev-{}-cross", platform.debian_name()))?;
        let glibc = sources.split(", ").find_map(|source| source.strip_prefix("glibc (= ")?.strip_suffix(')'));
        glibc.context("the cross compiler's C library does not name its source")?.into()
    };
    let copyright = shell.read_file("/usr/share/doc/libc6-dev/copyright")?;
    let licence = shell.read_file("/usr/share/common-licenses/LGPL-2.1")?;
    Ok(format!(
        "hotspur is statically linked with the GNU C Library, unchanged from the source package glibc {version}.\n\
         If you pass the binary on, its licence asks you to offer source too.\n\
         \n{RULE}\n\n{copyright}\n{RULE}\n\n{licence}"
    ))
}
