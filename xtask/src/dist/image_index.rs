//! One OCI image for several processors, from the image of each.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::make_readable;
use crate::platform::Platform;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// The archive's own index names one image, which is an index of the processors' manifests.
pub fn combine(shell: &Shell, images: &[(Platform, PathBuf)], combined: &Path) -> Result<()> {
    let folder = shell.create_temp_dir()?;
    let _inside = shell.push_dir(folder.path());
    let (mut manifests, mut name) = (Vec::new(), Value::Null);
    for (platform, image) in images {
        // Blobs are named by their contents, so only `index.json` is replaced.
        cmd!(shell, "tar --extract --no-same-owner --file {image}").quiet().run()?;
        let mut index: Value = serde_json::from_str(&shell.read_file("index.json")?)?;
        let mut manifest = index["manifests"][0].take();
        let fields = manifest.as_object_mut().with_context(|| format!("{} has no manifest", image.display()))?;
        name = fields.remove("annotations").unwrap_or_default();
        fields.insert("platform".into(), json!({"os": "linux", "architecture": platform.debian_name()}));
        manifests.push(manifest);
    }
    let index_of = |manifests| json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).to_string();
    let image = index_of(manifests);
    let digest = cmd!(shell, "sha256sum").stdin(&image).read()?.trim_end_matches([' ', '-']).to_owned();
    let entry =
        json!({"mediaType": INDEX, "digest": format!("sha256:{digest}"), "size": image.len(), "annotations": name});
    fs::write(folder.path().join("blobs/sha256").join(digest), image)?;
    shell.write_file("index.json", index_of(vec![entry]))?;
    make_readable(shell, folder.path())?;
    Ok(cmd!(shell, "tar -cf {combined} --sort=name --owner=0 --group=0 blobs index.json oci-layout").quiet().run()?)
}
