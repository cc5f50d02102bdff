//! Files that appear whole or not at all.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// How the name of an unfinished file starts.
pub const UNFINISHED_PREFIX: &str = ".hotspur-unfinished-";

/// Replaces `path` with what `fill` writes, once that is on the disk.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufWriter::new(beside(path)?);
    fill(&mut file)?;
    let file = file.into_inner()?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// Fails if `write` could not even start.
pub fn check(path: &Path) -> io::Result<()> {
    beside(path).map(drop)
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    // As for any new file, the umask decides who may read it.
    let permissions = Permissions::from_mode(0o666);
    tempfile::Builder::new()
        .prefix(UNFINISHED_PREFIX)
        .permissions(permissions)
        .tempfile_in(path.parent().unwrap_or(path))
}
