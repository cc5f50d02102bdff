//! The OCI image.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use super::{OTHERS_LICENCES, VERSION, make_readable};
use crate::platform::Platform;
use crate::privilege::as_root;

/// Unlike the bundle in /etc/ssl, this holds no authority that was added on the building machine.
const MOZILLA_ROOTS: &str = "/usr/share/ca-certificates/mozilla";
const ROOTS_LICENCE: &str = "/usr/share/doc/ca-certificates/copyright";

/// Adds the certificate authorities to `contents`, so it comes after the artefacts that lack them.
pub fn build(shell: &Shell, platform: Platform, contents: &Path, image: &Path) -> Result<()> {
    let roots = shell.read_dir(MOZILLA_ROOTS)?.into_iter().map(|root| shell.read_file(root));
    shell.write_file(contents.join("ca-certificates.crt"), roots.collect::<Result<Vec<_>, _>>()?.join("\n"))?;
    shell.copy_file(ROOTS_LICENCE, contents.join(OTHERS_LICENCES).join("ca-certificates.txt"))?;
    make_readable(shell, contents)?;
    run_podman(shell, platform, contents, image)
}

/// Builds the image in a temporary podman store, which leaves the machine's images alone.
/// The build only copies files, so it needs no emulator.
fn run_podman(shell: &Shell, platform: Platform, context: &Path, image: &Path) -> Result<()> {
    const BUILD: &str = r#"
        store=$(mktemp -d)
        trap 'rm -rf "$store"' EXIT
        in_store() {
            podman --root "$store/root" --runroot "$store/run" --tmpdir "$store/tmp" --storage-driver vfs \
                --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"
        }
        in_store build --quiet --pull=never --layers=false --label "org.opencontainers.image.version=$3" \
            --platform "linux/$4" --tag "localhost/hotspur:$3" --file "$1/deploy/Containerfile" "$1" > /dev/null
        in_store save --quiet --format oci-archive --output "$2" "localhost/hotspur:$3"
        chown --reference "$1" "$2"
    "#;
    Ok(as_root(shell, "sh")?
        .args(["-ec", BUILD, "sh"])
        .args([context, image])
        .args([VERSION, platform.debian_name()])
        .secret()
        .run()?)
}
