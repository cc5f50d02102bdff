//! The Debian package.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{VERSION, installed, make_readable};
use crate::platform::Platform;

const SOURCES: &str = "deploy/packages";
const SCRIPTS: [(&str, &str); 3] =
    [("after-install.sh", "postinst"), ("before-removal.sh", "prerm"), ("after-removal.sh", "postrm")];

pub fn build(shell: &Shell, platform: Platform, contents: &Path, package: &Path) -> Result<()> {
    let root = shell.create_temp_dir()?;
    let (root, sources) = (root.path(), contents.join(SOURCES));
    installed::lay_out(shell, contents, root, "vendor-completions")?;
    shell.copy_file(sources.join("copyright"), root.join("usr/share/doc/hotspur/copyright"))?;

    let _inside = shell.push_dir(root);
    let usage = cmd!(shell, "du --summarize --apparent-size -k").read()?;
    let kibibytes = usage.split_whitespace().next().unwrap_or_default();
    let checksums = cmd!(shell, "find usr -type f -exec md5sum").args(["{}", "+"]).read()?;
    let control = shell.read_file(sources.join("control"))?;
    let fields = format!("Architecture: {}\nVersion: {VERSION}\nInstalled-Size: {kibibytes}\n", platform.debian_name());
    shell.write_file("DEBIAN/control", control + &fields)?;
    shell.write_file("DEBIAN/md5sums", checksums + "\n")?;
    shell.write_file("DEBIAN/conffiles", format!("{}\n", installed::CONFIGURATION))?;
    for (script, name) in SCRIPTS {
        cmd!(shell, "install {sources}/{script} DEBIAN/{name}").quiet().run()?;
    }
    make_readable(shell, root)?;
    // Debian 11 cannot unpack zstd, and xz takes several times as long to pack.
    Ok(cmd!(shell, "dpkg-deb --root-owner-group -Zgzip -z6 --build . {package}").quiet().ignore_stdout().run()?)
}
