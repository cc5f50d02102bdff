use std::io::{self, IsTerminal};

use anyhow::Result;

use super::input::Input;
use super::output::Output;
use crate::analysis::{self, ReportOptions, Sort};

const ROWS_ON_A_TERMINAL: usize = 30;

/// List the hottest functions of profiles
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotspur report app.pb.gz
  hotspur report /var/lib/hotspur/*-nginx.pb.gz --sort total --json")]
pub struct Report {
    #[command(flatten)]
    input: Input,
    /// What to rank functions by
    #[arg(short, long, value_name = "KEY", value_enum, default_value_t)]
    sort: Sort,
    /// The most functions to show, 0 for all [default: 30 in a table on a terminal, otherwise all]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Show each function's sampled instructions, with their source lines
    #[arg(long)]
    instructions: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let profile = self.input.load()?;
        let fitting = (!self.json && io::stdout().is_terminal()).then_some(ROWS_ON_A_TERMINAL);
        let limit = self.limit.or(fitting).filter(|&rows| rows > 0);
        let options = ReportOptions { sort: self.sort, limit, instructions: self.instructions };
        let report = analysis::Report::new(&profile, options);
        Output::Stdout.write(|out| {
            if self.json {
                serde_json::to_writer(&mut *out, &report)?;
                writeln!(out)
            } else {
                write!(out, "{report}")
            }
        })
    }
}
