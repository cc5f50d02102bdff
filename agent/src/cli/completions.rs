use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::output::Output;

/// Print the script that completes hotspur's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur completions bash > /etc/bash_completion.d/hotspur
  hotspur completions zsh > /usr/local/share/zsh/site-functions/_hotspur
  hotspur completions fish > ~/.config/fish/completions/hotspur.fish")]
pub struct CompletionsCommand {
    /// The shell that is to load it
    shell: Shell,
}

impl CompletionsCommand {
    pub fn run(self) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "hotspur", &mut script);
        Output::Stdout.write(|out| out.write_all(&script))
    }
}
