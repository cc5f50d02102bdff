//! What `cargo xtask dist` builds, and the files in `deploy/`.

mod deployed;
mod licences;
mod manifests;
mod packages;
mod podman;
mod processors;
mod sidecar;
mod tarball;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

const RELEASE: &str = concat!("hotspur-", env!("CARGO_PKG_VERSION"), "-x86_64-linux");

const DEB: &str = concat!("hotspur_", env!("CARGO_PKG_VERSION"), "_amd64.deb");
const RPM: &str = concat!("hotspur-", env!("CARGO_PKG_VERSION"), "-1.x86_64.rpm");

fn shipped(extension: &str) -> PathBuf {
    in_dist(&format!("{RELEASE}.{extension}"))
}

fn in_dist(name: &str) -> PathBuf {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("dist").join(name);
    assert!(file.exists(), "{file:?} is missing; run `cargo xtask dist`");
    file
}

/// The object of this kind in a YAML stream.
fn object(manifests: &str, kind: &str) -> Value {
    let mut objects = yaml_serde::Deserializer::from_str(manifests).map(|object| Value::deserialize(object).unwrap());
    objects.find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in {manifests}"))
}

fn sidecar_example() -> String {
    fs::read_to_string(in_checkout("deploy/sidecar.yaml")).unwrap()
}

fn example_container() -> Value {
    object(&sidecar_example(), "Deployment")["spec"]["template"]["spec"]["initContainers"][0].take()
}

fn documented_capabilities() -> Vec<String> {
    Vec::deserialize(&example_container()["securityContext"]["capabilities"]["add"]).unwrap()
}
