//! Interpreters: the files that they are recognised by, and the memory that their frames are read from.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytemuck::Zeroable;
use hotspur_abi::interpreters::{InterpretedFrame, InterpreterWalk, MAX_STEPS};
use hotspur_binary::Image;
use hotspur_memory::MemoryBudget;
use hotspur_runtimes::{InterpreterFile, TargetReader, recognise};
use serde_json::Value;

use super::binaries::compile_with;

pub fn file(bytes: &[u8]) -> bool {
    let image = Image::from_bytes(bytes.to_vec(), &MemoryBudget::unlimited()).ok();
    image.and_then(|image| recognise(&Arc::new(image))).is_some_and(|found| found.support.is_ok())
}

pub fn file_seeds() -> Vec<Vec<u8>> {
    let build = |compiler, language| {
        let flags = format!("-O2 -shared -fPIC -s -D{language}");
        compile_with(compiler, "seed.c", include_str!("interpreter_seed.c"), flags)
    };
    let every_language = |compiler| ["PYTHON", "RUBY", "PHP"].map(|language| build(compiler, language));
    ["gcc", "aarch64-linux-gnu-gcc"].into_iter().flat_map(every_language).collect()
}

/// A real process's memory, from a replay's tape.
pub struct MemoryScene {
    pub entries: Vec<Value>,
    pub file: InterpreterFile,
    bytes: Vec<u8>,
    /// Where the byte at each address is in `bytes`.
    places: BTreeMap<u64, usize>,
}

/// One for each way of reading lines, of finding a class's name, and of finding a thread.
static SCENES: LazyLock<[MemoryScene; 9]> = LazyLock::new(|| {
    [
        include_str!("../../../tests/replays/python-3.9.jsonl"),
        include_str!("../../../tests/replays/python-3.10.jsonl"),
        include_str!("../../../tests/replays/python-3.14t.jsonl"),
        include_str!("../../../tests/replays/ruby-3.1.jsonl"),
        include_str!("../../../tests/replays/ruby-3.2.jsonl"),
        include_str!("../../../tests/replays/ruby-4.0.jsonl"),
        include_str!("../../../tests/replays/php-8.5.jsonl"),
        include_str!("../../../tests/replays/python-arm64.jsonl"),
        include_str!("../../../tests/replays/ruby-arm64.jsonl"),
    ]
    .map(MemoryScene::of_tape)
});

impl MemoryScene {
    pub fn of_tape(tape: &str) -> Self {
        let entries = Vec::from_iter(tape.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let all =
            |pointer| Vec::from_iter(entries.iter().filter_map(|entry| entry.pointer(pointer).cloned())).into_iter();
        let (mut bytes, mut places) = (Vec::new(), BTreeMap::new());
        for (_, address, hex) in all("/memory").map(|read| serde_json::from_value::<(u32, u64, String)>(read).unwrap())
        {
            let start = bytes.len();
            bytes.extend((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()));
            places.extend((address..).zip(start..bytes.len()));
        }
        let file = serde_json::from_value(all("/file/interpreter").next().unwrap()).unwrap();
        Self { entries, file, bytes, places }
    }

    /// Reads the process's memory, with the fuzzer's `bytes` in place of the recorded ones. An address that was
    /// never read gets some of those bytes too.
    pub fn read(&self, bytes: &[u8], address: u64, into: &mut [u8]) -> Option<()> {
        let mut next = (address % 4096) as usize;
        for (byte, address) in into.iter_mut().zip(address..=u64::MAX) {
            let place = self.places.get(&address).copied().unwrap_or(next);
            (*byte, next) = (*bytes.get(place)?, place + 1);
        }
        Some(())
    }

    pub fn seeds(scenes: &[Self]) -> Vec<Vec<u8>> {
        (0..).zip(scenes).map(|(choice, scene)| [&[choice], &scene.bytes[..]].concat()).collect()
    }
}

/// The input's first byte chooses a scene, and the rest replaces that scene's memory.
pub fn memory(input: &[u8]) -> bool {
    let Some((choice, bytes)) = input.split_first() else { return false };
    let scene = &SCENES[usize::from(*choice) % SCENES.len()];
    let start = scene.entries.iter().find_map(|entry| entry.pointer("/sample/1/interpreter")).unwrap();
    let [code, thread_pointer]: [u64; 2] = serde_json::from_value(start.clone()).unwrap();
    let read = |address, into: &mut [u8]| scene.read(bytes, address, into);
    let (support, target) = (scene.file.support.as_ref().unwrap(), TargetReader(&read));
    let bias = code.wrapping_sub(support.code_address(0));

    let (mut walk, mut words) = (InterpreterWalk::zeroed(), Vec::new());
    walk.plan = support.plan(bias).unwrap();
    walk.restart(thread_pointer, 0, [0; 2]);
    let mut push = |frame: &[u64]| (words.len() < 64).then(|| words.extend(frame));
    _ = (0..MAX_STEPS).all(|_| walk.step(&target, &mut push));
    let frames = words.chunks_exact(support.words_per_frame()).filter_map(InterpretedFrame::from_words);
    frames.filter_map(|frame| Some(support.read(bias, &frame, &target)?.lines.line(frame.objects[0]))).max() > Some(0)
}

pub fn memory_seeds() -> Vec<Vec<u8>> {
    MemoryScene::seeds(&*SCENES)
}
