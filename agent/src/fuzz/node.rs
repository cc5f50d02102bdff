//! V8's memory: its functions, its scripts, its code, and the tables that describe that.

use std::sync::LazyLock;

use super::interpreters::MemoryScene;
use super::jit_frames::name_all;

/// The oldest layout, the one whose Maglev has no positions, the newest, and arm64.
static SCENES: LazyLock<[MemoryScene; 4]> = LazyLock::new(|| {
    [
        include_str!("../../../tests/replays/node-20.jsonl"),
        include_str!("../../../tests/replays/node-24.jsonl"),
        include_str!("../../../tests/replays/node-26.jsonl"),
        include_str!("../../../tests/replays/node-arm64.jsonl"),
    ]
    .map(MemoryScene::of_tape)
});

/// The input's first byte chooses a scene, and the rest replaces that scene's memory.
pub fn memory(input: &[u8]) -> bool {
    input.split_first().is_some_and(|(choice, bytes)| name_all(&SCENES[usize::from(*choice) % SCENES.len()], bytes))
}

pub fn seeds() -> Vec<Vec<u8>> {
    MemoryScene::seeds(&*SCENES)
}
