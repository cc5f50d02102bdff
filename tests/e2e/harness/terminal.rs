//! A shell in a real terminal: tmux, with a server of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{HOTSPUR, Process, run, wait_for, wait_until};

/// A failing test shows its screen.
pub struct Terminal {
    _server: Process,
    pub folder: TempDir,
}

fn tmux(folder: &TempDir) -> Command {
    let path = format!("{}:{}", Path::new(HOTSPUR).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut tmux = Command::new("tmux");
    tmux.env_clear().envs([("PATH", &*path), ("LANG", "C.UTF-8"), ("PS1", "ready> ")]).env("HOME", folder.path());
    tmux.current_dir(folder).args(["-f", "/dev/null", "-S"]).arg(folder.path().join("socket"));
    tmux
}

impl Terminal {
    /// `hotspur` is on the shell's PATH.
    pub fn new(shell: &[&str], width: u16, height: u16) -> Self {
        let folder = TempDir::new().unwrap();
        let terminal = Self { _server: Process::spawn(tmux(&folder).arg("-D")), folder };
        wait_until("tmux to listen", || terminal.folder.path().join("socket").exists());
        let size = ["new-session", "-d", "-x", &width.to_string(), "-y", &height.to_string()];
        terminal.tmux(&[&size, shell].concat());
        terminal.wait_for_text("ready>");
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        run(tmux(&self.folder).args(arguments))
    }

    /// Each is a key's name, such as `Enter` or `C-c`, or else text to type.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn resize(&self, width: u16, height: u16) {
        self.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The screen with the escape sequences of its colours and attributes.
    pub fn styled_screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// Returns the first screen that fits.
    #[track_caller]
    pub fn wait_for(&self, what: &str, fits: impl Fn(&str) -> bool) -> String {
        wait_for(what, || Some(self.screen()).filter(|screen| fits(screen)))
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> String {
        self.wait_for(&format!("{text:?} on the screen"), |screen| screen.contains(text))
    }

    /// The line that the shell writes to a file in its folder.
    #[track_caller]
    pub fn wait_for_file(&self, name: &str) -> String {
        wait_for(name, || Some(fs::read_to_string(self.folder.path().join(name)).ok()?.strip_suffix('\n')?.into()))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(output) = tmux(&self.folder).args(["capture-pane", "-p"]).output()
        {
            eprintln!("--- the screen\n{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}
