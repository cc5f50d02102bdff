//! A running `hotspur run`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Metrics, PATIENCE, Process, Profile, hotspur, wait_until};

pub struct Agent {
    pub process: Process,
    /// Such as `http://127.0.0.1:43210`.
    pub url: String,
    folder: TempDir,
}

impl Agent {
    /// Starts an agent and waits until it samples. A free port and a throw-away storage folder are added unless the
    /// configuration has `listen` or `storage`; in it, `${STORAGE}` is that folder.
    #[track_caller]
    pub fn start(configuration: &str) -> Self {
        assert!(
            configuration.contains("targets:") || super::guest_kernel().is_some(),
            "outside a guest or a pid namespace, a test profiles only its own processes"
        );
        Self::start_with(hotspur(), configuration)
    }

    /// As [`Self::start`], with a command that ends in hotspur's path, such as one from `in_pid_namespace`.
    #[track_caller]
    pub fn start_with(mut hotspur: Command, configuration: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut text = format!("{configuration}\n");
        for (key, value) in [("listen:", "127.0.0.1:0"), ("storage:", "{directory: \"${STORAGE}\"}")] {
            if !configuration.contains(key) {
                text += &format!("{key} {value}\n");
            }
        }
        let file = folder.path().join("hotspur.yaml");
        fs::write(&file, text).unwrap();
        hotspur.env("STORAGE", folder.path().join("storage")).arg("run").arg("--config").arg(file);
        let mut process = Process::spawn(&mut hotspur);
        let address = process.wait_for_line("listening on http://");
        let url = format!("http://{}", address.split_whitespace().next().unwrap());
        let agent = Self { process, url, folder };
        wait_until("the agent to be ready", || agent.get("/readyz").0 == 200);
        agent
    }

    /// The status and body of a route.
    #[track_caller]
    pub fn get(&self, route: &str) -> (u16, Vec<u8>) {
        let client = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let client = client.timeout_global(Some(PATIENCE)).build().new_agent();
        let mut response = client.get(format!("{}{route}", self.url)).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let (status, body) = self.get("/metrics");
        assert_eq!(status, 200);
        Metrics { text: String::from_utf8(body).unwrap() }
    }

    /// What `/debug/pprof/profile` serves for the next seconds.
    #[track_caller]
    pub fn profile(&self, seconds: u32) -> Profile {
        let (status, body) = self.get(&format!("/debug/pprof/profile?seconds={seconds}"));
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
        Profile::decode(&body)
    }

    pub fn storage(&self) -> PathBuf {
        self.folder.path().join("storage")
    }

    /// The profiles in storage, sorted by path.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        fn below(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| below(&entry.unwrap().path())).collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        let mut files = below(&self.storage());
        files.retain(|file| file.to_string_lossy().ends_with(".pb.gz"));
        files.sort();
        files
    }

    /// Everything in storage, as one profile.
    pub fn stored(&self) -> Profile {
        Profile { stacks: self.stored_files().iter().flat_map(|file| Profile::read(file).stacks).collect() }
    }

    /// Sends SIGTERM, waits for a clean exit, and returns everything in storage.
    #[track_caller]
    pub fn stop(&mut self) -> Profile {
        self.process.signal(Signal::TERM);
        self.process.finish();
        self.stored()
    }
}
