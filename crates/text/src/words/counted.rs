//! Numbers in messages.

use std::fmt::Display;

/// A number with the words that agree with it.
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, one: &str, many: &str) -> String {
    format!("{count} {}", if count == N::from(1) { one } else { many })
}
