//! Packs what users deploy: a tarball, a Debian package, an RPM and an OCI image around each processor's static binary.

mod deb;
mod image;
mod image_index;
mod installed;
mod rpm;

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Result, anyhow};
use xshell::{Shell, cmd};

use crate::platform::Platform;
use crate::{cargo, folders, licences, packages};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OWN_LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
const OTHERS_LICENCES: &str = "third-party-licenses";

#[derive(clap::Args)]
pub struct DistOptions {
    /// Pack only for this processor
    #[arg(long)]
    arch: Option<Platform>,
    /// Pack the debug build, for a quick round of tests
    #[arg(long)]
    debug: bool,
    /// Pack the builds that the tests run, which are less optimised
    #[arg(long, conflicts_with = "debug")]
    tested: bool,
}

#[derive(Clone, Copy)]
enum Optimisation {
    Debug,
    Tested,
    Shipped,
}

fn in_dist(file: String) -> PathBuf {
    folders::target().join("dist").join(file)
}

fn release_name(platform: Platform) -> String {
    format!("hotspur-{VERSION}-{}-linux", platform.linux_name())
}

pub fn tarball(platform: Platform) -> PathBuf {
    in_dist(format!("{}.tar.gz", release_name(platform)))
}

/// The Debian package and the RPM.
pub fn system_packages(platform: Platform) -> [PathBuf; 2] {
    let (debian, linux) = (platform.debian_name(), platform.linux_name());
    [format!("hotspur_{VERSION}_{debian}.deb"), format!("hotspur-{VERSION}-1.{linux}.rpm")].map(in_dist)
}

fn image_for(platform: Platform) -> PathBuf {
    in_dist(format!("{}.oci.tar", release_name(platform)))
}

pub fn run(shell: &Shell, options: &DistOptions) -> Result<()> {
    let optimisation = match options {
        DistOptions { debug: true, .. } => Optimisation::Debug,
        DistOptions { tested: true, .. } => Optimisation::Tested,
        _ => Optimisation::Shipped,
    };
    pack(shell, &options.arch.map_or(Platform::ALL.into(), |only| vec![only]), optimisation)
}

pub fn pack_tested(shell: &Shell, platforms: &[Platform]) -> Result<()> {
    if platforms.is_empty() { Ok(()) } else { pack(shell, platforms, Optimisation::Tested) }
}

fn pack(shell: &Shell, platforms: &[Platform], optimisation: Optimisation) -> Result<()> {
    packages::install(shell, packages::DIST)?;
    // This machine's binary writes the completions and the manual pages for all.
    let own = link_statically(shell, Platform::HOST, optimisation)?;
    shell.remove_path(folders::target().join("dist"))?;
    // Packing takes one core, so the next binary is linked meanwhile.
    thread::scope(|scope| -> Result<()> {
        let mut packers = Vec::new();
        for &platform in platforms {
            let is_own = platform == Platform::HOST;
            let binary = if is_own { own.clone() } else { link_statically(shell, platform, optimisation)? };
            let (contents, shell) = (gather(shell, platform, &binary, &own)?, shell.clone());
            packers.push(scope.spawn(move || pack_each_way(&shell, platform, &contents)));
        }
        packers.into_iter().try_for_each(|packer| packer.join().map_err(|_| anyhow!("packing failed"))?)
    })?;
    if platforms == Platform::ALL {
        let images = Platform::ALL.map(|platform| (platform, image_for(platform)));
        image_index::combine(shell, &images, &in_dist(format!("hotspur-{VERSION}-linux.oci.tar")))?;
    }
    shell.read_dir(folders::target().join("dist"))?.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

fn pack_each_way(shell: &Shell, platform: Platform, contents: &Path) -> Result<()> {
    let (tarball, [deb, rpm], name) = (tarball(platform), system_packages(platform), release_name(platform));
    cmd!(shell, "tar -czf {tarball} --sort=name --owner=0 --group=0 -C {contents}/.. {name}").quiet().run()?;
    deb::build(shell, platform, contents, &deb)?;
    rpm::build(shell, platform, contents, &rpm)?;
    image::build(shell, platform, contents, &image_for(platform))?;
    Ok(shell.remove_path(contents)?)
}

/// Only the final crate gets `+crt-static`, so the dependencies are not compiled a second time.
fn link_statically(shell: &Shell, platform: Platform, optimisation: Optimisation) -> Result<PathBuf> {
    let (profile, folder, settings) = match optimisation {
        Optimisation::Debug | Optimisation::Tested if platform == Platform::Arm64 => {
            ("release", "release", cargo::arm64_guest_settings())
        }
        Optimisation::Debug => ("dev", "debug", vec![]),
        Optimisation::Tested => ("release", "release", vec![]),
        Optimisation::Shipped => ("shipped", "shipped", vec![]),
    };
    let flags = if settings.is_empty() && platform != Platform::HOST { platform.cargo_flags() } else { settings };
    platform.provide_compilers(shell)?;
    cmd!(shell, "cargo rustc --locked --profile {profile} --package hotspur --example hotspur-static")
        .args(&flags)
        .args(["--", "-C", "target-feature=+crt-static", "-C", "strip=debuginfo"])
        .run()?;
    let target = if flags.is_empty() { folders::target() } else { folders::target().join(platform.rust_target()) };
    Ok(target.join(folder).join("examples/hotspur-static"))
}

/// Returns a folder with the tarball's files, of which the other artefacts are made too. `own` can run here.
fn gather(shell: &Shell, platform: Platform, binary: &Path, own: &Path) -> Result<PathBuf> {
    let contents = shell.create_dir(in_dist(release_name(platform)))?;
    shell.copy_file(binary, contents.join("hotspur"))?;
    cmd!(shell, "cp -r {OWN_LICENCES...}").args(documentation(shell)?).arg(&contents).quiet().run()?;
    for (kind, file) in [("bash", "hotspur.bash"), ("zsh", "_hotspur"), ("fish", "hotspur.fish")] {
        let script = cmd!(shell, "{own} completions {kind}").output()?.stdout;
        shell.write_file(contents.join("completions").join(file), script)?;
    }
    cmd!(shell, "{own} man-pages {contents}/man").quiet().run()?;
    licences::notices::write(shell, platform, &contents.join(OTHERS_LICENCES))?;
    make_readable(shell, &contents)?;
    Ok(contents)
}

/// The manual, and the files that it links to.
fn documentation(shell: &Shell) -> Result<Vec<PathBuf>> {
    let pages = shell.read_dir(".")?.into_iter().filter(|file| file.extension() == Some("md".as_ref()));
    Ok(pages.chain(["config", "deploy", "docs"].map(PathBuf::from)).collect())
}

/// Makes the files readable by everyone, whatever the builder's umask is.
fn make_readable(shell: &Shell, path: &Path) -> Result<()> {
    Ok(cmd!(shell, "chmod -R u=rwX,go=rX,a-s {path}").quiet().run()?)
}
