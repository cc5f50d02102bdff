//! Failures of the operating system, in words.

use std::io::{Error, ErrorKind};

/// What went wrong, without the error number.
pub fn cause(error: &Error) -> String {
    // A wrapped error, such as tempfile's, adds the number and a path that means nothing to the user.
    let text = error.to_string();
    text.split(" (os error ").next().unwrap_or_default().to_lowercase()
}

/// What went wrong with a file, and what to do about it.
pub fn explain(error: &Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => "check the path",
        ErrorKind::IsADirectory => "name a file",
        ErrorKind::PermissionDenied => "check its permissions, or use another path",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space, or use another path",
        _ => "try another path",
    };
    format!("{}; {remedy}", cause(error))
}
