//! The tapes in `tests/replays`, each against the stacks that its machine gave. `docs/development.md` says how to make one.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the failure of the test that called it")]

use std::fs;
use std::path::{Path, PathBuf};

use hotspur_replay::{Tape, replay};

fn tapes() -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/replays");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let tapes = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let tapes = Vec::from_iter(tapes.map(|path| (path.clone(), fs::read_to_string(path).unwrap())));
    assert!(!tapes.is_empty());
    tapes
}

#[test]
fn every_tape_gives_its_snapshot() {
    for (path, text) in tapes() {
        let expected = fs::read_to_string(path.with_extension("folded")).unwrap();
        assert_eq!(replay(&Tape::parse(&text).unwrap()).unwrap(), expected, "{}", path.display());
    }
}

#[test]
fn every_tape_is_small_and_names_no_folder() {
    for (path, text) in tapes() {
        assert!(text.len() <= 64 << 10, "{} has {} bytes", path.display(), text.len());
        let strings = text.split('"').skip(1).step_by(2);
        // Go's packages, such as internal/runtime/maps, are no folders of the machine.
        let mut paths = strings.filter_map(|string| string.split([' ', ':']).find(|word| word.starts_with('/')));
        assert_eq!(paths.find(|path| path.trim_start_matches('/').contains('/')), None, "{}", path.display());
    }
}

#[test]
fn a_replay_depends_on_the_words_of_its_stacks() {
    for (path, text) in tapes() {
        let without_words = Tape::parse(&text.replace(r#""words":{"#, r#""words":{},"ignored":{"#)).unwrap();
        assert_ne!(
            replay(&without_words).unwrap(),
            replay(&Tape::parse(&text).unwrap()).unwrap(),
            "{}",
            path.display()
        );
    }
}
