//! What pprof has no field for, kept in a comment. pprof does not show comments that start with `#`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ReadError;

/// Rises only when an older reader would misread a file. Readers skip the keys that they do not know.
pub const FORMAT: u64 = 1;
const PREFIX: &str = "#hotspur ";

#[derive(Serialize, Deserialize)]
pub struct ProfileMetadata {
    pub format: u64,
    /// pprof drops equal comments when it merges. This keeps those of two intervals apart, so their losses add up.
    pub time_nanos: i64,
    pub labels: BTreeMap<String, String>,
    pub events: Vec<EventMetadata>,
    /// The sample types of blocks and edges, in the order of `branches::COLUMNS`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branch_columns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct EventMetadata {
    pub name: String,
    pub unit: String,
    pub period: i64,
    pub columns: ColumnNames,
    pub lost: BTreeMap<String, u64>,
}

/// The sample types that hold an event's `Totals`.
#[derive(Serialize, Deserialize)]
pub struct ColumnNames {
    pub samples: String,
    pub period: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<WeightColumnNames>,
}

#[derive(Serialize, Deserialize)]
pub struct WeightColumnNames {
    /// The unit of `sum`.
    pub unit: String,
    pub count: String,
    pub sum: String,
    /// Waits have no memory level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accesses: Option<String>,
}

impl ProfileMetadata {
    pub fn to_comment(&self) -> String {
        format!("{PREFIX}{}", serde_json::json!(self))
    }

    /// `None` for another tool's comment.
    pub fn from_comment(comment: &str) -> Result<Option<Self>, ReadError> {
        #[derive(Deserialize)]
        struct FormatVersion {
            format: u64,
        }

        let Some(json) = comment.strip_prefix(PREFIX) else { return Ok(None) };
        let damaged = |_| ReadError::Damaged("its #hotspur comment is not valid");
        match serde_json::from_str::<FormatVersion>(json).map_err(damaged)?.format {
            ..=FORMAT => serde_json::from_str(json).map_err(damaged),
            newer => Err(ReadError::Newer(newer)),
        }
    }
}
