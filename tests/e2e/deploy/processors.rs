//! Each processor's files hold its own binary and say so, and one image serves both.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::{Architecture, Object};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::podman::Podman;
use super::{in_dist, tarball};
use crate::harness::run;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// With Linux's name for each, and Debian's.
const PROCESSORS: [(Architecture, &str, &str); 2] =
    [(Architecture::X86_64, "x86_64", "amd64"), (Architecture::Aarch64, "aarch64", "arm64")];
const COMBINED_IMAGE: &str = concat!("hotspur-", env!("CARGO_PKG_VERSION"), "-linux.oci.tar");

/// Runs a script in a new folder, with `file` as `$0`.
fn unpack_with(script: &str, file: &Path) -> TempDir {
    let folder = TempDir::new().unwrap();
    run(Command::new("bash").current_dir(&folder).args(["-o", "pipefail", "-c", script]).arg(file));
    folder
}

#[track_caller]
fn assert_installs(root: &Path, contents: &Path) {
    let notice = "third-party-licenses/glibc.txt";
    for (file, place) in [("hotspur", "usr/bin"), (notice, "usr/share/licenses/hotspur")] {
        assert!(fs::read(contents.join(file)).unwrap() == fs::read(root.join(place).join(file)).unwrap(), "{file}");
    }
}

#[test]
fn each_has_a_static_binary_in_packages_that_name_it() {
    for (architecture, linux, debian) in PROCESSORS {
        let (_folder, contents) = tarball::unpack_for(linux);
        let binary = fs::read(contents.join("hotspur")).unwrap();
        let elf = object::File::parse(&*binary).unwrap();
        assert_eq!(elf.architecture(), architecture);
        assert!(elf.section_by_name(".interp").is_none() && elf.imports().unwrap().is_empty());

        let deb = in_dist(&format!("hotspur_{VERSION}_{debian}.deb"));
        assert_eq!(run(Command::new("dpkg-deb").arg("--field").arg(&deb).arg("Architecture")).trim(), debian);
        assert_installs(unpack_with(r#"dpkg-deb --extract "$0" ."#, &deb).path(), &contents);

        let rpm = in_dist(&format!("hotspur-{VERSION}-1.{linux}.rpm"));
        let script = r#"rpm --dbpath "$PWD/db" -qp --queryformat '%{ARCH}' "$0" > arch && rpm2cpio "$0" | cpio -id"#;
        let root = unpack_with(script, &rpm);
        assert_eq!(fs::read_to_string(root.path().join("arch")).unwrap(), linux);
        assert_installs(root.path(), &contents);
    }
}

#[test]
fn the_combined_image_s_index_leads_to_each_binary() {
    let image = unpack_with(r#"tar -xf "$0""#, &in_dist(COMBINED_IMAGE));
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
        let file = image.path().join("blobs/sha256").join(digest);
        assert!(run(Command::new("sha256sum").arg(&file)).starts_with(digest));
        assert_eq!(descriptor["size"], file.metadata().unwrap().len());
        file
    };
    let read = |file: &Path| serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap();
    let archive = read(&image.path().join("index.json"));
    let [entry] = &archive["manifests"].as_array().unwrap()[..] else { panic!("{archive}") };
    assert_eq!(entry["mediaType"], "application/vnd.oci.image.index.v1+json");

    let index = read(&blob(entry));
    let manifests = index["manifests"].as_array().unwrap();
    assert_eq!(manifests.len(), PROCESSORS.len());
    for (descriptor, (_, linux, debian)) in manifests.iter().zip(PROCESSORS) {
        assert_eq!(descriptor["platform"], json!({"os": "linux", "architecture": debian}));
        let manifest = read(&blob(descriptor));
        assert_eq!(read(&blob(&manifest["config"]))["architecture"], debian);
        let root = unpack_with(r#"tar -xf "$0""#, &blob(&manifest["layers"][0]));
        assert_installs(root.path(), &tarball::unpack_for(linux).1);
    }
}

#[test]
fn podman_takes_this_machine_s_part_of_the_combined_image() {
    let podman = Podman::with(&in_dist(COMBINED_IMAGE));
    let image = format!("localhost/hotspur:{VERSION}");
    assert_eq!(run(podman.container().args(["--network=none", &image, "--version"])), format!("hotspur {VERSION}\n"));
}
