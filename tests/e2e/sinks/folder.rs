//! A storage folder that outlives agents, with profiles made to order.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{DeliveredTotals, sum};
use crate::harness::{Agent, Process};

/// Each stack has one sample of this period, for each event.
pub const PERIOD: u64 = 1000;

pub struct Seed {
    pub age: Duration,
    pub labels: Value,
    /// Names and units.
    pub events: Vec<(&'static str, &'static str)>,
    /// Root first.
    pub stacks: Vec<Vec<String>>,
}

impl Seed {
    /// The stacks are `main;NAME_0`, `main;NAME_1` and so on.
    pub fn new(name: &str, stacks: usize) -> Self {
        Self {
            age: Duration::from_secs(60),
            labels: json!({"service_name": "app"}),
            events: vec![("cpu", "nanoseconds")],
            stacks: (0..stacks).map(|index| vec!["main".into(), format!("{name}_{index}")]).collect(),
        }
    }

    pub fn totals(&self) -> DeliveredTotals {
        sum(self.stacks.iter().map(|stack| (stack.join(";"), PERIOD)))
    }

    fn encode(&self, time: u64) -> Vec<u8> {
        let numbers = |fields: &[(u32, u64)]| {
            let mut message = Vec::new();
            fields.iter().for_each(|(tag, number)| uint64::encode(*tag, number, &mut message));
            message
        };
        let mut strings = vec![String::new()];
        let mut string = |text: &str| {
            strings.push(text.into());
            strings.len() as u64 - 1
        };
        let (mut profile, mut events) = (numbers(&[(9, time), (10, 1_000_000_000)]), Vec::new());
        for (index, (name, unit)) in self.events.iter().enumerate() {
            let [samples, period] = [format!("samples{index}"), format!("period{index}")];
            bytes::encode(1, &numbers(&[(1, string(&samples)), (2, string("count"))]), &mut profile);
            bytes::encode(1, &numbers(&[(1, string(&period)), (2, string(unit))]), &mut profile);
            let columns = json!({"samples": samples, "period": period});
            events.push(json!({"name": name, "unit": unit, "period": PERIOD, "columns": columns, "lost": {}}));
        }
        let mut id = 0;
        for stack in &self.stacks {
            let mut sample = numbers(&[(2, 1), (2, PERIOD)].repeat(self.events.len()));
            for function in stack.iter().rev() {
                id += 1;
                let mut location = numbers(&[(1, id)]);
                bytes::encode(4, &numbers(&[(1, id)]), &mut location);
                bytes::encode(4, &location, &mut profile);
                bytes::encode(5, &numbers(&[(1, id), (2, string(function))]), &mut profile);
                uint64::encode(1, &id, &mut sample);
            }
            bytes::encode(2, &sample, &mut profile);
        }
        let comment = json!({"format": 1, "time_nanos": time, "labels": self.labels, "events": events});
        uint64::encode(13, &string(&format!("#hotspur {comment}")), &mut profile);
        prost::encoding::string::encode_repeated(6, &strings, &mut profile);
        profile
    }
}

pub struct Folder {
    pub directory: TempDir,
    idle: Process,
}

impl Folder {
    pub fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), idle: Process::spawn(&mut Command::new("cat")) }
    }

    /// Returns the profile's time in nanoseconds.
    pub fn add(&self, seed: &Seed) -> u64 {
        let start = SystemTime::now() - seed.age;
        let time = start.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
        let stamp = humantime::format_rfc3339_millis(start).to_string().replace(['-', ':'], "");
        let name = format!("{stamp}-{:03}-seed.pb.gz", self.files().len());
        let mut file = GzEncoder::new(fs::File::create(self.directory.path().join(name)).unwrap(), Compression::fast());
        file.write_all(&seed.encode(time)).unwrap();
        time
    }

    /// Oldest first.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(fs::read_dir(&self.directory).unwrap().map(|entry| entry.unwrap().path()));
        files.retain(|file| file.to_string_lossy().ends_with(".pb.gz"));
        files.sort();
        files
    }

    /// An agent that stores a profile of `target` five times a second.
    #[track_caller]
    pub fn agent_on(&self, target: &Process, sinks: &str) -> Agent {
        Agent::on(&[target], &format!("interval: 200ms\n{}", self.configuration(sinks)))
    }

    /// An agent that stores nothing new.
    #[track_caller]
    pub fn agent(&self, sinks: &str) -> Agent {
        Agent::start(&self.idle_configuration(sinks))
    }

    pub fn idle_configuration(&self, sinks: &str) -> String {
        format!("targets: {{pids: [{}]}}\n{}", self.idle.pid(), self.configuration(sinks))
    }

    fn configuration(&self, sinks: &str) -> String {
        format!("storage: {{directory: {:?}}}\nsinks: {sinks}", self.directory.path())
    }
}
