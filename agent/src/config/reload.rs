//! What a running agent can take from a new configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::{AgentConfig, ConfigError};

const RELOADED: [&str; 4] = ["labels", "include", "exclude", "sinks"];

impl AgentConfig {
    /// Loads a file for an agent that was started with `self`.
    pub fn load_successor(&self, path: &Path) -> Result<Self, ConfigError> {
        let new = Self::load(path)?;
        new.check_against(self).map_err(|problem| ConfigError { path: path.into(), problem })?;
        Ok(new)
    }

    /// The keys that differ and are not reloaded.
    pub fn keys_needing_restart(&self, new: &Self) -> Vec<String> {
        let [old_values, new_values] = [self, new].map(|config| {
            serde_json::to_value(config).and_then(serde_json::from_value::<BTreeMap<String, Value>>).unwrap_or_default()
        });
        let differs = |key: &&String| match key.as_str() {
            // Their URLs are printed only in part.
            "debuginfod" => self.debuginfod != new.debuginfod,
            "kubernetes" => self.kubernetes != new.kubernetes,
            key => !RELOADED.contains(&key) && old_values.get(key) != new_values.get(key),
        };
        BTreeSet::from_iter(old_values.keys().chain(new_values.keys())).into_iter().filter(differs).cloned().collect()
    }
}
