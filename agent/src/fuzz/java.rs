//! A JVM's memory: its code cache, its methods, and the tables that describe them.

use std::sync::LazyLock;

use hotspur_runtimes::{InterpreterFile, TargetReader};
use serde_json::{Value, json};

use super::interpreters::MemoryScene;
use super::jit_frames::name_all;

/// The oldest layout and the newest, and arm64.
static SCENES: LazyLock<[MemoryScene; 3]> = LazyLock::new(|| {
    [
        include_str!("../../../tests/replays/java-8.jsonl"),
        include_str!("../../../tests/replays/java-25.jsonl"),
        include_str!("../../../tests/replays/java-arm64.jsonl"),
    ]
    .map(MemoryScene::of_tape)
});

/// The input's first byte chooses a scene, and the rest replaces that scene's memory.
pub fn memory(input: &[u8]) -> bool {
    let Some((choice, bytes)) = input.split_first() else { return false };
    let scene = &SCENES[usize::from(*choice) % SCENES.len()];
    let read = |address, into: &mut [u8]| scene.read(bytes, address, into);
    for is_arm in [false, true] {
        unread_jvm(&scene.file, is_arm).attached(0, &TargetReader(&read));
    }
    name_all(scene, bytes)
}

/// A JVM whose tables are still to be read, through variables at the start of the input.
fn unread_jvm(running: &InterpreterFile, is_arm: bool) -> InterpreterFile {
    let mut file: Value = serde_json::to_value(running).unwrap();
    let variables = Vec::from_iter((0..15).map(|index| 8 * index));
    file["support"]["Ok"]["build"] = json!({"Java": {"InFile": {"variables": variables, "is_arm": is_arm}}});
    serde_json::from_value(file).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    MemoryScene::seeds(&*SCENES)
}
