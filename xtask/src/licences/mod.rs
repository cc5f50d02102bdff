//! Other people's licences: which ones a dependency may have, and the notices that every artefact carries.

mod dependencies;
pub mod notices;
mod policy;

use anyhow::Result;
use xshell::Shell;

use crate::platform::Platform;

pub fn check(shell: &Shell) -> Result<()> {
    let dependencies = dependencies::list(shell, &Platform::ALL)?;
    policy::enforce(&dependencies)?;
    eprintln!("the licences of all {} dependencies are allowed", dependencies.len());
    Ok(())
}
