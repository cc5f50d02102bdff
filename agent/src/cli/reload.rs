//! SIGHUP, which applies a changed configuration to the running agent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use prometheus::IntGauge;
use tokio::sync::watch;

use crate::config::AgentConfig;
use crate::export::SinkSet;
use crate::labels::Rules;

pub struct Reloader<'a> {
    path: Option<PathBuf>,
    started_with: &'a AgentConfig,
    pub labels: watch::Sender<BTreeMap<String, String>>,
    pub rules: watch::Sender<Rules>,
    succeeded: IntGauge,
}

impl<'a> Reloader<'a> {
    pub fn new(started_with: &'a AgentConfig, path: Option<PathBuf>, succeeded: IntGauge) -> Self {
        succeeded.set(1);
        let (labels, rules) = (started_with.labels.0.clone(), started_with.rules());
        Self { path, started_with, labels: watch::Sender::new(labels), rules: watch::Sender::new(rules), succeeded }
    }

    pub fn reload(&self, sinks: &mut SinkSet) {
        let outcome = self.apply(sinks);
        self.succeeded.set(outcome.is_ok().into());
        match outcome {
            Ok(()) => tracing::info!("reloaded labels, rules and sinks"),
            Err(error) => tracing::error!("keeping the old configuration: {error:#}"),
        }
    }

    /// Whatever can fail comes before the first change.
    fn apply(&self, sinks: &mut SinkSet) -> Result<()> {
        let path = self.path.as_ref().context("there is no file to reload; start the agent with --config")?;
        let new = self.started_with.load_successor(path)?;
        sinks.configure(&new.sinks.0)?;
        self.labels.send_replace(new.labels.0.clone());
        self.rules.send_replace(new.rules());
        let keys = self.started_with.keys_needing_restart(&new);
        if !keys.is_empty() {
            tracing::warn!("restart the agent to apply the changes to `{}`", keys.join("`, `"));
        }
        Ok(())
    }
}
