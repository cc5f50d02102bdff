//! Lines of the source files that a profile names.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use hotspur_files::Root;

/// In bytes. Generated code can be one long line.
const MAX_LINE: usize = 400;
/// The most parts of a path that are sought in a checkout.
const MAX_TAIL: usize = 32;

pub struct SourceFiles<'a> {
    /// Each may hold a file under any tail of its path.
    checkouts: Vec<Root>,
    roots: &'a [Root],
    texts: HashMap<String, Option<SourceText>>,
    bytes_left: u64,
}

struct SourceText {
    whole: String,
    line_starts: Vec<u32>,
}

impl<'a> SourceFiles<'a> {
    /// `max_bytes` is over all files. A file that does not fit is left out.
    pub fn new(checkouts: Vec<Root>, roots: &'a [Root], max_bytes: u64) -> Self {
        Self { checkouts, roots, texts: HashMap::new(), bytes_left: max_bytes }
    }

    /// Lines count from 1.
    pub fn line(&mut self, path: &str, line: u32) -> Option<String> {
        if !self.texts.contains_key(path) {
            let text = self.read(Path::new(path));
            self.texts.insert(path.into(), text);
        }
        let text = self.texts.get(path)?.as_ref()?;
        let line = text.whole[*text.line_starts.get(line.checked_sub(1)? as usize)? as usize..].lines().next()?;
        Some(line[..line.floor_char_boundary(MAX_LINE)].trim_start_matches('\u{feff}').into())
    }

    fn read(&mut self, path: &Path) -> Option<SourceText> {
        let depth = path.iter().count();
        let mut tails =
            (depth.saturating_sub(MAX_TAIL)..depth).map(|skipped| path.iter().skip(skipped).collect::<PathBuf>());
        let in_checkout = tails.find_map(|tail| self.checkouts.iter().find_map(|root| root.open(&tail).ok()));
        let file = in_checkout.or_else(|| self.roots.iter().find_map(|root| root.open(path).ok()))?;
        // Files in /proc claim to be empty, so nothing is read of them.
        let len = file.metadata().ok()?.len();
        self.bytes_left = self.bytes_left.checked_sub(len)?;
        let mut bytes = Vec::new();
        file.take(len).read_to_end(&mut bytes).ok()?;
        let whole = String::from_utf8_lossy(&bytes).into_owned();
        let line_starts = [0].into_iter().chain(whole.match_indices('\n').map(|(end, _)| end as u32 + 1)).collect();
        Some(SourceText { whole, line_starts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkout_gives_lines_however_the_file_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("src")).unwrap();
        std::fs::write(folder.path().join("src/a.c"), b"\xef\xbb\xbfone\r\ntw\xf6\nthree").unwrap();
        let mut files = SourceFiles::new(vec![Root::at(folder.path()).unwrap()], &[], 100);
        let lines = [0, 1, 2, 3, 4].map(|line| files.line("/build/app/src/a.c", line));
        assert_eq!(
            lines.each_ref().map(Option::as_deref),
            [None, Some("one"), Some("tw\u{fffd}"), Some("three"), None]
        );
        assert_eq!(files.line("/build/app/src", 1), None);
    }

    #[test]
    fn neither_a_path_nor_a_link_leads_out_of_a_checkout() {
        let folder = tempfile::tempdir().unwrap();
        let (checkout, outside) = (folder.path().join("checkout"), folder.path().join("outside.c"));
        std::fs::create_dir(&checkout).unwrap();
        std::fs::write(&outside, "private").unwrap();
        std::os::unix::fs::symlink(&outside, checkout.join("absolute.c")).unwrap();
        std::os::unix::fs::symlink("..", checkout.join("up")).unwrap();
        let mut files = SourceFiles::new(vec![Root::at(&checkout).unwrap()], &[], 100);
        for path in [outside.to_str().unwrap(), "../outside.c", "absolute.c", "up/outside.c"] {
            assert_eq!(files.line(path, 1), None, "{path}");
        }
    }
}
