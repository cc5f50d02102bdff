//! The crates that hotspur and its kernel programs depend on, as cargo resolves them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use spdx::{Expression, ParseMode};
use xshell::{Shell, cmd};

use crate::platform::Platform;

/// Each workspace's manifest, the package of it that is shipped, and any further platform that it is compiled for.
const WORKSPACES: [(&str, &str, &[&str]); 2] =
    [("Cargo.toml", "hotspur", &[]), ("ebpf/Cargo.toml", "hotspur-ebpf", &["--filter-platform=bpfel-unknown-none"])];

#[derive(Default)]
pub struct Dependency {
    pub name: String,
    pub version: String,
    /// Empty if the crate states none.
    pub licence: String,
    pub authors: Vec<String>,
    pub repository: Option<String>,
    pub folder: PathBuf,
    /// False if only tests, tasks or build scripts use it.
    pub is_shipped: bool,
}

impl Dependency {
    /// Old crates write `MIT/Apache-2.0`, which only the lax mode takes.
    pub fn expression(&self) -> Option<Expression> {
        Expression::parse_mode(&self.licence, ParseMode { allow_unknown: false, ..ParseMode::LAX }).ok()
    }
}

/// Sorted by name, and without this project's own crates.
pub fn list(shell: &Shell, platforms: &[Platform]) -> Result<Vec<Dependency>> {
    let targets = &Vec::from_iter(platforms.iter().map(|it| format!("--filter-platform={}", it.rust_target())));
    let mut all = BTreeMap::new();
    for (manifest, product, platforms) in WORKSPACES {
        let metadata =
            cmd!(shell, "cargo metadata --locked --format-version 1 --manifest-path {manifest} {platforms...}")
                .args(targets);
        let metadata: Value = serde_json::from_str(&metadata.read()?)?;
        let shipped = shipped_with(product, &metadata)?;
        for package in elements(&metadata["packages"]).filter(|package| !package["source"].is_null()) {
            let dependency = describe(package);
            let key = (dependency.name.clone(), dependency.version.clone());
            all.entry(key).or_insert(dependency).is_shipped |= shipped.contains(text(&package["id"]));
        }
    }
    Ok(all.into_values().collect())
}

fn describe(package: &Value) -> Dependency {
    Dependency {
        name: text(&package["name"]).into(),
        version: text(&package["version"]).into(),
        licence: text(&package["license"]).into(),
        authors: elements(&package["authors"]).map(|author| text(author).into()).collect(),
        repository: package["repository"].as_str().map(Into::into),
        folder: Path::new(text(&package["manifest_path"])).with_file_name(""),
        is_shipped: false,
    }
}

/// The ids of all that `product` reaches through ordinary dependencies. Macros count, as they put their own code in.
fn shipped_with<'a>(product: &str, metadata: &'a Value) -> Result<BTreeSet<&'a str>> {
    let root = elements(&metadata["packages"]).find(|package| package["name"] == product);
    let mut waiting = vec![text(&root.with_context(|| format!("cargo lists no {product}"))?["id"])];
    let mut reached = BTreeSet::new();
    while let Some(id) = waiting.pop() {
        if reached.insert(id) {
            let node = elements(&metadata["resolve"]["nodes"]).find(|node| node["id"] == id);
            let edges = elements(&node.with_context(|| format!("cargo did not resolve {id}"))?["deps"]);
            let ordinary = edges.filter(|edge| elements(&edge["dep_kinds"]).any(|kind| kind["kind"].is_null()));
            waiting.extend(ordinary.map(|edge| text(&edge["pkg"])));
        }
    }
    Ok(reached)
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
