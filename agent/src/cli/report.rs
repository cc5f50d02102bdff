use anyhow::Result;
use hotspur_analysis::{self as analysis, ReportOptions, Sort};

use super::input::Input;
use super::rows::Rows;

/// List the hottest functions of profiles
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur report app.pb.gz
  hotspur report /var/lib/hotspur/*-nginx.pb.gz --sort total --json")]
pub struct ReportCommand {
    #[command(flatten)]
    input: Input,
    /// What to rank functions by
    #[arg(short, long, value_name = "KEY", value_enum, default_value_t)]
    sort: Sort,
    /// Show each function's sampled instructions, with their source lines
    #[arg(long)]
    instructions: bool,
    #[command(flatten)]
    rows: Rows,
}

impl ReportCommand {
    pub fn run(self) -> Result<()> {
        let profile = self.input.load()?;
        let options = ReportOptions { sort: self.sort, limit: self.rows.limit(), instructions: self.instructions };
        self.rows.print(&analysis::Report::new(&profile, options))
    }
}
