//! Every artefact carries the licences of all that is in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::packages::{unpack_deb, unpack_rpm};
use super::{shipped, tarball};
use crate::harness::run;

const INSTALLED: &str = "usr/share/licenses/hotspur";
const FILES: [&str; 5] = [
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "third-party-licenses/crates.txt",
    "third-party-licenses/glibc.txt",
    "third-party-licenses/rust-standard-library.html",
];

/// The image's file system, which is one layer.
fn unpack_image() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let script = r#"tar -xf "$0"; mkdir root; tar -xf "blobs/sha256/$(ls -S blobs/sha256 | head -1)" -C root"#;
    run(Command::new("sh").current_dir(&folder).args(["-ec", script]).arg(shipped("oci.tar")));
    let root = folder.path().join("root");
    (folder, root)
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_else(|error| panic!("{file} in {folder:?}: {error}"))
}

#[test]
fn the_packages_and_the_image_have_the_tarball_s_licences() {
    let ((_tarball, contents), (_image, image), deb, rpm) =
        (tarball::unpack(), unpack_image(), unpack_deb(), unpack_rpm());
    for root in [&image, deb.path(), rpm.path()] {
        for file in FILES {
            assert!(read(&root.join(INSTALLED), file) == read(&contents, file), "{file} in {root:?}");
        }
    }
    assert!(
        read(&image.join(INSTALLED), "third-party-licenses/ca-certificates.txt").contains("Mozilla Public License")
    );
    assert!(read(deb.path(), "usr/share/doc/hotspur/copyright").contains(INSTALLED));
    assert!(read(&contents, FILES[3]).contains("GNU LESSER GENERAL PUBLIC LICENSE"));
}

/// A crate's folder, such as `gimli-0.34.0`, is in the binary wherever that crate can panic. That list owes nothing to
/// how the notices were made.
#[test]
fn every_crate_that_the_binary_names_has_its_licence_s_text() {
    for processor in ["x86_64", "aarch64"] {
        assert_has_its_crates_licences(&tarball::unpack_for(processor).1);
    }
}

fn assert_has_its_crates_licences(contents: &Path) {
    let mut search = Command::new("grep");
    search.env("LC_ALL", "C").args(["-aoE", "/registry/src/[[:alnum:].-]+/[[:alnum:]_.+-]+/"]);
    let paths = run(search.arg(contents.join("hotspur")));
    let mut crates = Vec::from_iter(paths.lines().map(|path| path.split('/').nth(4).unwrap()));
    crates.sort();
    crates.dedup();
    assert!(crates.len() > 50, "{crates:?}");

    let notices = read(contents, FILES[2]);
    // A text is headed by lines such as "gimli 0.34.0, LICENSE-MIT".
    let headed =
        Vec::from_iter(notices.lines().filter_map(|line| Some(line.split_once(", ")?.0.replacen(' ', "-", 1))));
    crates.retain(|name| !headed.iter().any(|it| it == name));
    assert!(crates.is_empty(), "no licence for {crates:?}");

    let has = |name: &str| headed.iter().any(|it| it.starts_with(name));
    assert!(has("aya-ebpf-0") && has("aya-log-ebpf-0"), "the kernel programs' crates are missing");
    assert!(!has("proptest-") && !has("xshell-"), "only tests and tasks use these");
    assert!(notices.contains("Permission is hereby granted") && notices.contains("third_party/fiat/LICENSE"));
}
