//! Folded stacks, and the flame graph that is drawn from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hotspur_profile::{Event, EventProfile, Marker};
use hotspur_text::printable;
use inferno::flamegraph;

const MAX_TEXT: usize = 1 << 30;
const NO_FRAMES: &str = Marker::Unknown.name();

#[derive(Debug, thiserror::Error)]
#[error("the folded stacks would pass {} GiB, or their sum 63 bits; convert a shorter profile", MAX_TEXT >> 30)]
pub struct TooLarge;

/// One event's stacks as lines of `root;caller;leaf PERIOD`, sorted.
pub struct Folded<'a> {
    event: &'a Event,
    lines: Vec<String>,
}

impl<'a> Folded<'a> {
    pub fn new(samples: &'a EventProfile) -> Result<Self, TooLarge> {
        // The format has no negative values, which the difference of two profiles can hold.
        let stacks = || samples.stacks.iter().filter(|(_, totals)| totals.period > 0);
        let mut names = stacks().flat_map(|(key, _)| key.stack.iter()).flat_map(|frame| frame.function_names());
        names.try_fold(MAX_TEXT, |left, name| left.checked_sub(name.len() + 1)).ok_or(TooLarge)?;
        stacks().try_fold(0, |sum, (_, totals)| totals.period.checked_add(sum)).ok_or(TooLarge)?;

        let mut periods = BTreeMap::<String, i64>::new();
        for (key, totals) in stacks() {
            let names = key.stack.iter().flat_map(|frame| frame.function_names()).rev();
            let frames: Vec<_> = names.map(|name| one_frame(&name)).collect();
            *periods.entry(if frames.is_empty() { NO_FRAMES.into() } else { frames.join(";") }).or_default() +=
                totals.period;
        }
        let lines = periods.into_iter().map(|(stack, period)| format!("{stack} {period}")).collect();
        Ok(Self { event: &samples.event, lines })
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn write(&self, mut output: impl Write) -> io::Result<()> {
        self.lines.iter().try_for_each(|line| writeln!(output, "{line}"))
    }

    pub fn write_flame_graph(&self, output: impl Write) -> io::Result<()> {
        let mut options = flamegraph::Options::default();
        options.title = printable(&self.event.name);
        options.count_name = printable(&self.event.unit);
        options.deterministic = true;
        flamegraph::from_lines(&mut options, self.lines.iter().map(String::as_str), output)
    }
}

/// The format has no quoting, so this changes what a reader would take for a separator, a count or a comment.
fn one_frame(name: &str) -> String {
    let mut frame = printable(name).trim().replace(';', ":");
    if let Some(space) = frame.rfind(' ')
        && frame[space + 1..].chars().all(|c| c.is_ascii_digit() || c == '.')
    {
        frame.replace_range(space..=space, "_");
    }
    if frame.is_empty() || frame.starts_with('#') {
        frame.insert(0, '_');
    }
    frame
}

#[cfg(test)]
mod tests {
    use hotspur_profile::examples::profile;
    use hotspur_profile::{Line, Location, StackKey, Totals};

    use super::*;

    fn with_leaves(names: &[&str]) -> EventProfile {
        let mut samples = profile(&[("main@1 a>b", 1), ("main@2 a>b", 2)]).events.remove(0);
        for name in names {
            let key = StackKey { stack: [Location::new(None, 0, vec![Line::named(*name)])].into(), labels: [].into() };
            samples.add(key, &Totals::new(1, 900_000));
        }
        samples
    }

    #[test]
    fn stacks_merge_by_name_and_odd_names_stay_one_frame() {
        let mut text = Vec::new();
        Folded::new(&with_leaves(&["<[u8; 8]>::eq", "two\nlines", "lambda 12", "# x"]))
            .unwrap()
            .write(&mut text)
            .unwrap();
        let expected = "<[u8: 8]>::eq 900000\n_# x 900000\nlambda_12 900000\nmain;a;b 3000000\ntwo\\nlines 900000\n";
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }

    #[test]
    fn names_stay_text_in_a_flame_graph() {
        let mut svg = Vec::new();
        Folded::new(&with_leaves(&["<img src=x>&\0"])).unwrap().write_flame_graph(&mut svg).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        assert!(svg.contains("&lt;img src=x&gt;&amp;\\u{0} (900,000 nanoseconds"), "{svg}");
        assert!(!svg.contains("<img") && !svg.contains('\0'));
    }
}
