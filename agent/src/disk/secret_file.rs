//! Files of tokens, passwords and keys.

use std::fs::File;
use std::io::Read;

use hotspur_text::explain;

use crate::config::Text;

const MAX_FILE_SIZE: usize = 4 << 20;

/// The text without what editors put around it. An error never shows it.
pub fn read(path: &Text) -> Result<String, String> {
    let mut text = String::new();
    let read = File::open(&path.0).and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_string(&mut text));
    read.map_err(|error| format!("cannot read {}: {}", path.0, explain(&error)))?;
    match text.trim_start_matches('\u{feff}').trim() {
        _ if text.len() > MAX_FILE_SIZE => Err(format!("{} is too large; check that it is the right file", path.0)),
        "" => Err(format!("{} is empty; check that it is the right file", path.0)),
        text => Ok(text.into()),
    }
}
