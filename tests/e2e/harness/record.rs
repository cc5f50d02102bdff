//! Runs `hotspur record`.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{DecodedProfile, Process, hotspur};

/// The options of a recording. It samples at 997 Hz unless they give a rate.
#[derive(Default)]
pub struct Record {
    options: Vec<String>,
}

pub struct Recording {
    pub profile: DecodedProfile,
    /// The profile's file, which lasts as long as this value.
    pub file: PathBuf,
    pub stdout: String,
    pub stderr: String,
    _folder: TempDir,
}

impl Record {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn options(mut self, options: &[&str]) -> Self {
        self.options.extend(options.iter().map(|&option| option.into()));
        self
    }

    /// Records a command to its end, with its environment and working directory.
    #[track_caller]
    pub fn command(&self, command: &Command) -> Recording {
        self.run(|record| {
            record.arg("--").arg(command.get_program()).args(command.get_args());
            record.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.get_current_dir().map(|folder| record.current_dir(folder));
        })
    }

    /// Records a running process for a duration such as `1s`.
    #[track_caller]
    pub fn pid(&self, pid: u32, duration: &str) -> Recording {
        self.run(|record| _ = record.args(["-p", &pid.to_string(), "-d", duration]))
    }

    /// Records whatever `choose_target` adds to the command line.
    #[track_caller]
    pub fn run(&self, choose_target: impl FnOnce(&mut Command)) -> Recording {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("profile.pb.gz");
        let mut record = hotspur();
        record.arg("record").args(&self.options).arg("-o").arg(&file);
        if !self.options.iter().any(|option| option == "-F" || option == "-c") {
            record.args(["-F", "997"]);
        }
        choose_target(&mut record);
        let mut process = Process::spawn(&mut record);
        let stdout = process.finish();
        let stderr = process.stderr();
        // The runner shows this only if the test fails.
        eprint!("{stderr}");
        Recording { profile: DecodedProfile::read(&file), file, stdout, stderr, _folder: folder }
    }
}
