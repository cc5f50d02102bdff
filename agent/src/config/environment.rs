//! `${NAME}` and `${NAME:-default}`.
//!
//! Values are put in only after parsing, so that comments are left alone and no value can add YAML structure. Before
//! parsing, the braces are only swapped for marks, since `[${PID}]` is not valid YAML.

use std::env::{self, VarError};

/// From Unicode's private use area: plain text to YAML.
const OPEN: char = '\u{f8f0}';
const CLOSE: char = '\u{f8f1}';

/// Marks the references in a file. `$${` stands for a literal `${`.
pub fn mark(mut text: &str) -> String {
    let mut marked = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let reference = after.find(['}', '\n', '$']).filter(|&end| after[end..].starts_with('}'));
        text = after;
        match (before.strip_suffix('$'), reference) {
            (Some(before), _) => marked += &format!("{before}${{"),
            (None, None) => marked += &format!("{before}{OPEN}"),
            (None, Some(end)) => {
                marked += &format!("{before}{OPEN}{}{CLOSE}", &after[..end]);
                text = &after[end + 1..];
            }
        }
    }
    marked + text
}

/// Spells the references in a message as the user did.
pub fn unmark(message: &str) -> String {
    let restore = |text: String, mark: char, original| {
        text.replace(mark, original).replace(&mark.escape_unicode().to_string(), original)
    };
    restore(restore(message.into(), OPEN, "${"), CLOSE, "}")
}

/// Fills in the references of one parsed scalar.
pub fn expand(mut scalar: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = scalar.split_once(OPEN) {
        let (reference, rest) =
            after.split_once(CLOSE).ok_or("`${` is not closed: add `}`, or write `$${` to keep it")?;
        expanded += before;
        expanded += &look_up(reference)?;
        scalar = rest;
    }
    Ok(expanded + scalar)
}

fn look_up(reference: &str) -> Result<String, String> {
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
    match (env::var(name), default) {
        (Err(VarError::NotUnicode(_)), _) => Err(format!("the environment variable {name} is not UTF-8")),
        (Ok(value), default) if !value.is_empty() || default.is_none() => Ok(value),
        (_, Some(default)) => Ok(default.into()),
        (_, None) => Err(format!("the environment variable {name} is not set: set it, or write ${{{name}:-default}}")),
    }
}
