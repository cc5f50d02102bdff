//! A class in `tests/programs/compiled/java`, and what its frames should look like.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{DecodedFrame, DecodedProfile, DecodedStack, IS_ARM64, Process, Program, Record, run};
use crate::jits::ProvidedJit;

pub struct JavaWorkload {
    pub jdk: ProvidedJit,
    class: &'static str,
    source: String,
    flags: Vec<String>,
}

impl JavaWorkload {
    pub fn new(jdk: &ProvidedJit, class: &'static str) -> Self {
        let source = fs::read_to_string(Program::source(&format!("compiled/java/{class}.java"))).unwrap();
        Self { jdk: jdk.clone(), class, source, flags: vec![] }
    }

    pub fn on_all(class: &'static str) -> Vec<Self> {
        ProvidedJit::all("java").iter().map(|jdk| Self::new(jdk, class)).collect()
    }

    pub fn on_newest(class: &'static str) -> Self {
        Self::new(&ProvidedJit::newest("java"), class)
    }

    /// Adds flags of the JVM.
    pub fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    pub fn command(&self) -> Command {
        let (classes, mut java) = (classes(&self.jdk), self.jdk.command("java"));
        java.args(&self.flags).arg("-cp").arg(classes).arg(self.class);
        java
    }

    /// Starts it, and waits until it has left its start-up behind.
    #[track_caller]
    pub fn start(&self, arguments: &[&str]) -> Process {
        let mut process = Process::spawn(self.command().args(arguments));
        process.wait_for_line("ready");
        process
    }

    /// A second of its main thread.
    #[track_caller]
    pub fn record(&self, arguments: &[&str]) -> DecodedProfile {
        main_thread(&Record::new().pid(self.start(arguments).pid(), "1s").profile)
    }

    /// Whether the stack is whole, from the JVM's native code on, and its methods begin with these. One that is
    /// written `Shop.serve@pack` must be in this class's file, on the line with that mark.
    pub fn begins_with(&self, stack: &DecodedStack, calls: &[&str]) -> bool {
        let (methods, mut outer) = (methods(stack), stack.frames.iter().take_while(|frame| !is_method(frame)));
        stack.is_whole()
            && outer.any(is_in_jvm)
            && methods.len() >= calls.len()
            && methods.iter().zip(calls).all(|(frame, call)| self.is_call(frame, call))
    }

    /// Asserts that each of these beginnings has a fair part of the time, and that together they have nearly all.
    #[track_caller]
    pub fn assert_stacks(&self, profile: &DecodedProfile, expected: &[&[&str]]) {
        profile.assert_share(0.95, |stack| expected.iter().any(|calls| self.begins_with(stack, calls)));
        for calls in expected {
            profile.assert_share(0.2 / expected.len() as f64, |stack| self.begins_with(stack, calls));
        }
    }

    fn is_call(&self, frame: &DecodedFrame, call: &str) -> bool {
        let Some((method, mark)) = call.split_once('@') else { return frame.function == call };
        let text = self.source.lines().nth((frame.line as usize).wrapping_sub(1)).unwrap_or_default();
        frame.function == method && frame.file == format!("{}.java", self.class) && text.ends_with(&format!("@{mark}"))
    }
}

/// A stub has no file, and neither has the class that the JVM makes for a lambda.
pub fn is_method(frame: &DecodedFrame) -> bool {
    frame.binary == "[java]" && (!frame.file.is_empty() || frame.function.contains("$$Lambda"))
}

pub fn is_in_jvm(frame: &DecodedFrame) -> bool {
    frame.binary.ends_with("libjvm.so")
}

/// Root first.
pub fn methods(stack: &DecodedStack) -> Vec<&DecodedFrame> {
    stack.frames.iter().filter(|frame| is_method(frame)).collect()
}

/// There must be enough of it to judge.
#[track_caller]
pub fn main_thread(profile: &DecodedProfile) -> DecodedProfile {
    let thread = profile.filter(|stack| stack.label("thread") == "main");
    assert!(thread.samples() >= 50, "the main thread hardly ran:\n{profile}");
    thread
}

/// Compiles all the workloads with this JDK, unless that was done before.
pub fn classes(jdk: &ProvidedJit) -> PathBuf {
    let files = Program::source("compiled/java").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut sources = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "java")));
    // An arm64 guest's classes are compiled by the host's JDK, which may be older.
    sources.retain(|source| (jdk.major >= 21 && !IS_ARM64) || !source.ends_with("Virtuals.java"));
    sources.sort();
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut hasher));
    let programs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let folder = programs.join(format!("{}-{:016x}", jdk.name, hasher.finish()));
    if !folder.exists() {
        fs::create_dir_all(&programs).unwrap();
        // Another test may be compiling them too.
        let scratch = tempfile::tempdir_in(programs).unwrap();
        run(jdk.command("javac").arg("-d").arg(scratch.path()).args(sources));
        _ = fs::rename(scratch.path(), &folder);
    }
    folder
}
