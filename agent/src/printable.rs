//! Names come from profiled programs and from files, so they must not be able to steer a terminal.

/// `text` on one line, with escapes for the characters that move the cursor, reorder text or are not legal in XML.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The first few, each on a line of its own.
pub fn short_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| format!("\n  {}", printable(&item.to_string())));
    let shown: String = shown.collect();
    match items.count() {
        0 => shown,
        more => format!("{shown}\n  and {more} more"),
    }
}
