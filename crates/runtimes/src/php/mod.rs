//! PHP.

mod layouts;

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::Zeroable;
use hotspur_abi::arch::{ArmFrame, PackedRule, Register};
use hotspur_abi::interpreters::php::{PhpPlan, stamp};
use hotspur_abi::interpreters::{Fields, InterpretedFrame, Numbered, Stamper, WalkPlan};
use hotspur_binary::{Inspector, ReferenceKind};
use hotspur_profile::{Function, Language};
use serde::{Deserialize, Serialize};

use self::layouts::{LAYOUTS, PhpLayout};
use crate::interpreter::source::{LineTable, SourceCode};
use crate::interpreter::target::{MAX_TEXT, TargetReader};
use crate::interpreter::{
    GeneratedCode, Interpreter, Support, UNKNOWN_VERSION, Vocabulary, covering, narrow, release_of,
};
use crate::{InterpreterFile, Runtime, RuntimeBuild};

/// The code of a file outside its functions.
const TOP_LEVEL: &str = "{main}";

const VOCABULARY: Vocabulary = Vocabulary {
    plumbing: &["zend_", "_zend_", "ZEND_", "php_", "do_cli"],
    allocator: &["_emalloc", "_efree", "_erealloc", "_ecalloc", "_safe_e", "zend_mm_"],
    collector: &["zend_gc_", "gc_"],
    jumps_to_generated_code: true,
    has_one_stack: true,
};

pub struct Php;

impl Runtime for Php {
    fn interpreter(&self, file: &Inspector) -> Option<InterpreterFile> {
        let (entry, _) = file.symbol("execute_ex").zip(file.symbol("zend_execute"))?;
        let version = version(file);
        let title = version.as_ref().map_or("PHP".into(), |version| format!("PHP {version}"));
        let support = || -> Result<Support, &str> {
            let globals = file.symbol("executor_globals").ok_or("it is a thread-safe (ZTS) build")?.start;
            let (major, minor) = version.as_deref().and_then(release_of).ok_or(UNKNOWN_VERSION)?;
            let build =
                PhpBuild { release: format!("{major}.{minor}"), globals, loop_rule: loop_rule(file, entry.clone()) };
            Ok(Support::new(file, RuntimeBuild::Php(build), entry, Vec::new()))
        };
        Some(InterpreterFile::new(Language::Php, title, support().map_err(String::from)))
    }
}

/// Taken from the text of the `X-Powered-By` header, since no variable holds it.
fn version(file: &Inspector) -> Option<String> {
    let parts = file.with_parts(file.symbol("php_request_startup")?);
    let mut texts = parts.into_iter().flat_map(|part| file.references(part)).filter_map(|used| file.text(used.target));
    texts
        .find_map(|text| text.strip_prefix("X-Powered-By: PHP/"))
        .filter(|version| version.len() < 64)
        .map(String::from)
}

/// The packed unwind rule of the interpreter's loop: the commonest one at its first calls.
fn loop_rule(file: &Inspector, entry: Range<u64>) -> Option<u64> {
    let mut counts = BTreeMap::<u64, u32>::new();
    let calls = file.references(entry).into_iter().filter(|used| used.kind == ReferenceKind::Call);
    calls.take(9).filter_map(|call| file.rule_at(call.at)).for_each(|rule| *counts.entry(rule.0).or_default() += 1);
    let (commonest, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    // On arm64 the JIT's code may move the stack pointer, but leaves x29 pointing to the loop's frame record.
    match PackedRule(commonest).as_arm() {
        Some(frame) => frame.record().map(|below| ArmFrame::with_record(Register::X29, below, below).pack().0),
        None => Some(commonest),
    }
}

/// Reads a string, and checks it against its cached hash. The stamp covers only that hash, which stays intact when a
/// freed string's text is overwritten.
fn text(layout: &PhpLayout, string: u64, target: &TargetReader) -> Option<String> {
    let bytes = target.bytes(string + u64::from(layout.text_data), target.word_at(string, layout.text_len)?)?;
    let hash = |widen: fn(&u8) -> u64| {
        bytes.iter().map(widen).fold(5381_u64, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte)) | 1 << 63
    };
    // Whether a byte has a sign depends on the build.
    let right = [0, hash(|byte| (*byte).into()), hash(|byte| i64::from(byte.cast_signed()).cast_unsigned())];
    let kept = &bytes[..bytes.len().min(MAX_TEXT as usize)];
    right.contains(&target.word_at(string, layout.text_hash)?).then(|| String::from_utf8_lossy(kept).into_owned())
}

#[derive(Serialize, Deserialize)]
pub struct PhpBuild {
    /// As in `8.2`.
    release: String,
    /// The link-time address of `executor_globals`.
    globals: u64,
    /// The unwind rule of the interpreter's loop, packed.
    loop_rule: Option<u64>,
}

impl PhpBuild {
    fn layout(&self) -> Option<&'static PhpLayout> {
        LAYOUTS.iter().find(|(release, _)| *release == self.release).map(|(_, layout)| layout)
    }
}

impl Interpreter for PhpBuild {
    fn walker(&self) -> u64 {
        WalkPlan::PHP
    }

    fn plan(&self, bias: u64) -> Option<WalkPlan> {
        let (it, mut plan) = (self.layout()?, PhpPlan::zeroed());
        plan.entry_bit = it.entry_bit;
        narrow!(plan, it: frame_instruction frame_function frame_flags frame_caller built_in_type function_type
            function_name function_class function_instruction_count function_instructions function_file
            function_first_line instruction_bytes instruction_line class_name text_hash text_len text_data);
        plan.current_frame = self.globals.wrapping_add(bias).wrapping_add(it.current_frame.into());
        plan.frame_len = covering(&[it.frame_function, it.frame_flags, it.frame_caller])?;
        plan.built_in_len = covering(&[it.function_name, it.function_class])?;
        plan.function_len = covering(&[it.function_instructions, it.function_file, it.function_first_line])?;
        Some(WalkPlan { php: plan, ..WalkPlan::zeroed() })
    }

    fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        let (layout, plan) = (self.layout()?, self.plan(bias)?.php);
        let is_same = || {
            stamp(&plan, frame.objects, Stamper::repeating(frame.stamp), &mut Fields::zeroed(), target) == frame.stamp
        };
        is_same().then_some(())?;
        let text = |string: Numbered| match string.address() {
            0 => Some(String::new()),
            string => text(layout, string, target),
        };
        let [name, class, file] = frame.objects.map(text);
        // An anonymous class's name goes on with its file, behind a zero.
        let name = match (name?.as_str(), class?.split('\0').next().unwrap_or_default()) {
            ("", _) => TOP_LEVEL.into(),
            (name, class) if class.is_empty() || name.contains("{closure:") => name.into(),
            (name, class) => format!("{class}::{name}"),
        };
        let function =
            Function { file: file?, start_line: frame.objects[2].number().unwrap_or(0), ..Function::named(name) };
        is_same().then_some(SourceCode::of(Some(function), LineTable::Direct))
    }

    fn vocabulary(&self) -> &'static Vocabulary {
        &VOCABULARY
    }

    /// opcache's JIT code is in shared memory, and runs in the loop's frame. That of regular expressions is in private
    /// memory.
    fn generated_rule(&self, code: GeneratedCode) -> Option<PackedRule> {
        self.loop_rule.filter(|_| code.is_shared).map(PackedRule)
    }
}
