//! One function, line by line. What was inlined into it counts for the line that called it.

use std::collections::BTreeMap;

use hotspur_profile::EventProfile;
use serde::Serialize;

use super::{Subject, frames};

/// Lines of source that are shown on either side of a sampled one.
const CONTEXT: u32 = 4;
/// The hottest are kept.
const MAX_SAMPLED_LINES: usize = 300;

#[derive(Serialize)]
pub struct SourceLine<'a> {
    file: &'a str,
    line: u32,
    text: Option<String>,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
}

/// In order of file and line. `source` gives the text of a line of a file.
pub fn source_lines<'a>(
    subject: &Subject,
    samples: &'a EventProfile,
    mut source: impl FnMut(&str, u32) -> Option<String>,
) -> Vec<SourceLine<'a>> {
    let mut sampled = BTreeMap::<(&str, u32), [i64; 2]>::new();
    for (key, totals) in &samples.stacks {
        let Some((depth, frame, _)) = frames(&key.stack, subject).next() else { continue };
        let own_line = frame.lines().iter().enumerate().find(|(_, line)| line.function.name == subject.name);
        if let Some((inlined, line)) = own_line.filter(|(_, line)| line.line != 0 && !line.function.file.is_empty()) {
            let [own, total] = sampled.entry((&line.function.file, line.line)).or_default();
            *own = own.saturating_add(if depth + inlined == 0 { totals.period } else { 0 });
            *total = total.saturating_add(totals.period);
        }
    }
    let mut hottest: Vec<_> = sampled.iter().collect();
    hottest.sort_by_key(|(_, [_, total])| std::cmp::Reverse(*total));
    let mut lines = BTreeMap::new();
    for (&(file, centre), _) in hottest.into_iter().take(MAX_SAMPLED_LINES) {
        for line in centre.saturating_sub(CONTEXT)..=centre.saturating_add(CONTEXT) {
            let (text, [own, total]) = (source(file, line), sampled.get(&(file, line)).copied().unwrap_or_default());
            if text.is_some() || line == centre {
                lines.insert((file, line), SourceLine { file, line, text, own, total });
            }
        }
    }
    lines.into_values().collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hotspur_profile::examples::{frame, profile};
    use hotspur_profile::{Function, Line, Location, StackKey, Totals};

    use super::*;

    #[test]
    fn inlined_code_counts_for_the_calling_line_and_context_needs_the_file() {
        let mut profile = profile(&[("main", 1)]);
        let at = |name: &str, line| Line {
            function: Arc::new(Function { file: "a.c".into(), ..Function::named(name) }),
            line,
        };
        for (lines, period) in [(vec![at("f", 2)], 1), (vec![at("inlined", 90), at("f", 2)], 2), (vec![at("f", 3)], 4)]
        {
            let stack = [Location::new(frame("f").binary().cloned(), 0, lines)].into();
            profile.events[0].add(StackKey { stack, labels: [].into() }, &Totals::new(1, period));
        }
        let subject = Subject::choose(&profile, "f", None).unwrap();
        let lines = |file_length| {
            let source = |_: &str, line| (1..=file_length).contains(&line).then(String::new);
            Vec::from_iter(
                source_lines(&subject, &profile.events[0], source).iter().map(|it| (it.line, it.own, it.total)),
            )
        };
        assert_eq!(lines(0), [(2, 1, 3), (3, 4, 4)]);
        assert_eq!(lines(4), [(1, 0, 0), (2, 1, 3), (3, 4, 4), (4, 0, 0)]);
    }
}
