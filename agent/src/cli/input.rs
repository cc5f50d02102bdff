//! The FILE... of the commands that read profiles.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use crate::io_error::explain;
use crate::profile::Profile;
use crate::profile::pprof::{self, ReadError};

#[derive(clap::Args)]
pub struct Input {
    /// Profiles in pprof format, from hotspur or another tool; several are merged, and - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Only this event, such as cpu, or alloc_space in a Go heap profile
    #[arg(short, long)]
    event: Option<String>,
}

impl Input {
    pub fn load(&self) -> Result<Profile> {
        let mut merged: Option<Profile> = None;
        for path in &self.files {
            let profile = read(path).map_err(|error| match error {
                ReadError::Io(error) => anyhow!("cannot read {}: {}", path.display(), explain(&error)),
                error => anyhow!("cannot read {}: {error}", path.display()),
            })?;
            match &mut merged {
                Some(merged) => merged.merge(profile),
                None => merged = Some(profile),
            }
        }
        let mut profile = merged.unwrap_or_default();

        if let Some(wanted) = &self.event {
            let names: Vec<_> = profile.events.iter().map(|samples| samples.event.name.as_str()).collect();
            if !names.contains(&wanted.as_str()) {
                bail!("the profile has no event `{wanted}`; choose from: {}", names.join(", "));
            }
            profile.events.retain(|samples| samples.event.name == *wanted);
        }
        Ok(profile)
    }
}

/// The content decides the format, never the name.
fn read(path: &Path) -> Result<Profile, ReadError> {
    if path == Path::new("-") {
        pprof::read(io::stdin().lock())
    } else {
        pprof::read(BufReader::new(File::open(path)?))
    }
}
