//! Makes a long name fit, so that it keeps its end and stays apart from every other.

use std::borrow::Cow;

/// Stands for what was left out.
pub const ELLIPSIS: char = '…';
/// The ellipsis, `#` and a checksum.
const MARK_BYTES: usize = ELLIPSIS.len_utf8() + 9;
/// Arguments that lie deeper are always left out.
const MAX_DEPTH: usize = 64;

/// Leaves out the innermost template arguments first, and the middle of the name if that is not enough. The first gap
/// has a checksum of the whole name, as in `Table<Row<…#1c291ca3>, Key<…>>::find`.
pub fn shorten(name: &str, max_bytes: usize) -> Cow<'_, str> {
    if name.len() <= max_bytes {
        return name.into();
    }
    let (mark, room) = (mark(name), max_bytes.saturating_sub(MARK_BYTES));
    let short = match deepest_that_fits(name, room) {
        Some(depth) => down_to(name, depth).replacen(ELLIPSIS, &mark, 1),
        None => {
            let (head, tail) = (name.floor_char_boundary(room / 2), name.ceil_char_boundary(name.len() - room / 2));
            [&name[..head], &mark, &name[tail..]].concat()
        }
    };
    short.into()
}

/// Stands for a text that is left out, and tells it from others.
pub fn mark(text: &str) -> String {
    format!("{ELLIPSIS}#{:08x}", crc32fast::hash(text.as_bytes()))
}

/// `None` if the brackets do not pair up, or if the name is too long even without any arguments.
fn deepest_that_fits(name: &str, room: usize) -> Option<usize> {
    let (mut bytes, mut lists, mut end_depth) = ([0; MAX_DEPTH + 1], [0; MAX_DEPTH + 1], 0);
    for NamePiece { text, depth, opens_list } in pieces(name) {
        bytes[depth.min(MAX_DEPTH)] += text.len();
        lists[depth.min(MAX_DEPTH)] += usize::from(opens_list);
        end_depth = depth + usize::from(opens_list);
    }
    let fits = |depth: &usize| bytes[..=*depth].iter().sum::<usize>() + lists[*depth] * ELLIPSIS.len_utf8() <= room;
    (0..MAX_DEPTH).rev().find(fits).filter(|_| end_depth == 0)
}

fn down_to(name: &str, deepest: usize) -> String {
    let mut short = String::new();
    for NamePiece { text, depth, opens_list } in pieces(name).filter(|piece| piece.depth <= deepest) {
        short.push_str(text);
        short.extend((opens_list && depth == deepest).then_some(ELLIPSIS));
    }
    short
}

struct NamePiece<'a> {
    text: &'a str,
    /// How many lists of arguments lie around it. A list's own brackets are outside it.
    depth: usize,
    opens_list: bool,
}

fn pieces(name: &str) -> impl Iterator<Item = NamePiece<'_>> {
    const OPERATORS: [&str; 9] = ["<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"];
    let (mut at, mut depth) = (0, 0_usize);
    std::iter::from_fn(move || {
        let (before, rest) = name.split_at(at);
        let operator = || OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        let is_infix = || before.ends_with(')') && rest[1..].trim_start_matches(['=', '<', '>']).starts_with('(');
        let (len, opens_list) = match rest.bytes().next()? {
            b'<' | b'>' if before.ends_with("operator") => (operator()?.len(), false),
            b'<' | b'>' if is_infix() => (operator()?.len(), false),
            b'>' if before.ends_with('-') => (1, false),
            // Go has its type arguments in square brackets.
            b'<' | b'[' => (1, true),
            b'>' | b']' => {
                depth = depth.saturating_sub(1);
                (1, false)
            }
            _ => (rest.bytes().position(|byte| b"<>[]".contains(&byte)).unwrap_or(rest.len()), false),
        };
        let piece = NamePiece { text: &rest[..len], depth, opens_list };
        (at, depth) = (at + len, depth + usize::from(opens_list));
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_innermost_arguments_go_first() {
        let long = "x".repeat(100);
        for (name, max_bytes, expected) in [
            ("Table<Row<L>, Key<L>>::find<int>", 60, "Table<Row<#>, Key<…>>::find<int>"),
            ("Table<Row<L>, Key<L>>::find<int>", 36, "Table<#>::find<…>"),
            ("Table<Row<L>>::operator<< <int>", 60, "Table<Row<#>>::operator<< <int>"),
            ("Table<Row<L>>::operator->", 60, "Table<Row<#>>::operator->"),
            ("If<(1)>(2), Row<L>>::operator>", 60, "If<(1)>(2), Row<#>>::operator>"),
            ("<Map<fn() -> L> as Iterator>::next", 60, "<Map<#> as Iterator>::next"),
            ("main.(*Set[go.shape.L]).Add", 60, "main.(*Set[#]).Add"),
            ("start_L_end", 24, "start_#xx_end"),
            ("start<L_end", 24, "start<#xx_end"),
        ] {
            let name = name.replace('L', &long);
            assert_eq!(shorten(&name, max_bytes), expected.replace('#', &mark(&name)));
        }
        assert_eq!(shorten("Table<int>::find", 16), "Table<int>::find");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_fits_and_stays_apart(start in "([<>()é…a\\[\\]-]|operator){0,60}", end in "[<>aé]{0,60}") {
            let names = ["a", "b"].map(|middle| format!("{start}{middle}{end}"));
            let [one, other] = names.each_ref().map(|name| shorten(name, 40));
            prop_assert!(one.len() <= 40 && one != other, "{one} {other}");
        }
    }
}
