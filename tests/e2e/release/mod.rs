//! What release a1f88ea wrote and documented keeps working. `tests/fixtures/release` holds it, and never changes.

mod command_lines;
mod names;
mod scene;
mod storage;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/fixtures/release").join(name)
}

fn fixture_text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// Without comments and empty lines.
fn fixture_lines(name: &str) -> Vec<String> {
    let text = fixture_text(name);
    let lines =
        Vec::from_iter(text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from));
    assert!(!lines.is_empty());
    lines
}

/// Objects may have gained keys. Everything else is as it was.
#[track_caller]
fn assert_extends(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            for (key, value) in released {
                let kept = today.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_extends(kept, value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(today), Value::Array(released)) if today.len() == released.len() => {
            for (index, (kept, value)) in today.iter().zip(released).enumerate() {
                assert_extends(kept, value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{place}"),
    }
}
