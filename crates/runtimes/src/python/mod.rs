//! CPython.

mod builtins;
mod code;
mod layouts;
mod lines;

use bytemuck::Zeroable;
use hotspur_abi::arch::{PackedRule, Processor, Rule};
use hotspur_abi::interpreters::python::PythonPlan;
use hotspur_abi::interpreters::{ARM64_THREAD_BYTES, InterpretedFrame, WalkPlan};
use hotspur_binary::Inspector;
use hotspur_profile::{Function, Language};
use serde::{Deserialize, Serialize};

use self::layouts::{LAYOUTS, PUBLISHED_AT, PythonLayout};
use crate::interpreter::source::SourceCode;
use crate::interpreter::target::TargetReader;
use crate::interpreter::{
    GeneratedCode, Interpreter, Support, UNKNOWN_VERSION, Vocabulary, covering, narrow, release_of,
};
use crate::{InterpreterFile, Runtime, RuntimeBuild};

const LABEL_PREFIX: &str = "py::";
const ENTRY: &str = "_PyEval_EvalFrameDefault";
/// From 3.13 on, `_PyRuntime` starts with this, the version, whether it is free-threaded, and then offsets.
const COOKIE: &[u8] = b"xdebugpy";
const FREE_THREADED_AT: usize = 16;

const VOCABULARY: Vocabulary = Vocabulary {
    plumbing: &[
        "Py",
        "_Py",
        "pymain_",
        "py_trampoline",
        "run_eval",
        "run_mod",
        "cfunction_",
        "method_vectorcall",
        "function_code_",
        "object_vacall",
        "slot_",
        "vectorcall",
        "type_call",
        "gen_",
        "import_",
    ],
    allocator: &[
        "PyObject_Malloc",
        "PyObject_Calloc",
        "PyObject_Realloc",
        "PyObject_Free",
        "_PyObject_Malloc",
        "_PyObject_Calloc",
        "_PyObject_Realloc",
        "_PyObject_Free",
        "PyMem_",
        "_PyMem_",
        "pymalloc_",
        "_PyObject_Mi",
        "mi_",
        "_mi_",
        "PyObject_GC_",
        "_PyObject_GC_",
        "gc_alloc",
    ],
    collector: &[
        "gc_collect",
        "_PyGC_Collect",
        "PyGC_Collect",
        "_Py_RunGC",
        "collect_generations",
        "collect_with_callback",
    ],
    jumps_to_generated_code: false,
    has_one_stack: false,
};

pub struct Python;

impl Runtime for Python {
    /// `py::Parser.parse:/app/parser.py`. From 3.12 on, it can enter each function through a trampoline of its own.
    fn function(&self, label: &str) -> Option<Function> {
        let (name, file) = label.strip_prefix(LABEL_PREFIX)?.split_once(':').filter(|(name, _)| !name.is_empty())?;
        Some(Function { file: file.into(), ..Function::named(name) })
    }

    /// The fallback for when a trampoline's instructions cannot be read. Until 3.14, one only reserves a word of stack.
    fn rule(&self, label: &str) -> Option<Rule> {
        label.starts_with(LABEL_PREFIX).then(|| Rule::plain_frame(16))
    }

    fn interpreter(&self, file: &Inspector) -> Option<InterpreterFile> {
        // A program that embeds Python need not export its symbols.
        let with_all_symbols = file.image.has_section(".PyRuntime").then(|| file.with_all_symbols());
        let file = with_all_symbols.as_ref().unwrap_or(file);
        let entry = file.symbol(ENTRY);
        (entry.is_some() || with_all_symbols.is_some()).then_some(())?;

        let (runtime, version) = (file.symbol("_PyRuntime").map(|runtime| runtime.start), version(file));
        let published =
            runtime.and_then(|runtime| file.image.bytes_at(runtime)).filter(|bytes| bytes.starts_with(COOKIE));
        let is_free_threaded = published.and_then(|bytes| bytes.get(FREE_THREADED_AT)).is_some_and(|flag| *flag != 0);
        let title = [Some("Python"), version.as_deref(), is_free_threaded.then_some("free-threaded")];
        let title = Vec::from_iter(title.into_iter().flatten()).join(" ");
        let support = || -> Result<Support, &str> {
            let (entry, runtime) = entry.zip(runtime).ok_or("the file has none of the interpreter's symbols")?;
            // Layouts are settled from the first release candidate on.
            let settled = version.as_deref().filter(|version| !version.contains(['a', 'b']));
            let (major, minor) = settled.and_then(release_of).ok_or(UNKNOWN_VERSION)?;
            let release = format!("{major}.{minor}{}", if is_free_threaded { "t" } else { "" });
            let is_arm64 = file.processor() == Processor::Aarch64;
            let mut build = PythonBuild { release, is_arm64, runtime, published: Vec::new() };
            if let Some(places) = of_release(PUBLISHED_AT, &build.release) {
                let stated = |place: &u32| Some(u32::from_le_bytes(*published?.get(*place as usize..)?.first_chunk()?));
                let stated = numbers(places).iter().map(stated).collect::<Option<_>>();
                build.published = stated.ok_or("it does not state its offsets")?;
            }
            let builtins = builtins::find(file, &build.layout().ok_or(UNKNOWN_VERSION)?).unwrap_or_default();
            Ok(Support::new(file, RuntimeBuild::Python(build), entry, builtins))
        };
        Some(InterpreterFile::new(Language::Python, title, support().map_err(String::from)))
    }
}

/// As in `3.13.2` or `3.15.0b1`.
fn version(file: &Inspector) -> Option<String> {
    if let Some(constant) = file.symbol("Py_Version") {
        let [stage, patch, minor, major] = *file.image.bytes_at(constant.start)?.first_chunk()?;
        let stage = match stage >> 4 {
            0xa => format!("a{}", stage & 15),
            0xb => format!("b{}", stage & 15),
            0xc => format!("rc{}", stage & 15),
            _ => String::new(),
        };
        return Some(format!("{major}.{minor}.{patch}{stage}"));
    }
    // Before 3.11, there is only the text that this function prints.
    let mut texts =
        file.references(file.symbol("Py_GetVersion")?).into_iter().filter_map(|used| file.text(used.target));
    texts.find(|text| text.len() < 16 && release_of(text).is_some()).map(String::from)
}

fn of_release(table: &'static [(&str, PythonLayout)], release: &str) -> Option<&'static PythonLayout> {
    table.iter().find(|(known, _)| *known == release).map(|(_, layout)| layout)
}

fn numbers(layout: &PythonLayout) -> &[u32] {
    bytemuck::cast_slice(std::slice::from_ref(layout))
}

#[derive(Default, Serialize, Deserialize)]
pub struct PythonBuild {
    /// As in `3.13`, or `3.13t` if it is free-threaded.
    release: String,
    #[serde(default)]
    is_arm64: bool,
    /// The link-time address of `_PyRuntime`.
    runtime: u64,
    /// What the file has at each place of [`PUBLISHED_AT`].
    published: Vec<u32>,
}

impl PythonBuild {
    fn layout(&self) -> Option<PythonLayout> {
        let mut layout = *of_release(LAYOUTS, &self.release)?;
        let places = of_release(PUBLISHED_AT, &self.release).map_or(&[][..], numbers);
        let own: &mut [u32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut layout));
        for ((number, _), stated) in
            own.iter_mut().zip(places).zip(&self.published).filter(|((_, place), _)| **place != 0)
        {
            *number = *stated;
        }
        Some(layout)
    }
}

impl Interpreter for PythonBuild {
    fn walker(&self) -> u64 {
        WalkPlan::PYTHON
    }

    fn plan(&self, bias: u64) -> Option<WalkPlan> {
        let (it, mut plan) = (self.layout()?, PythonPlan::zeroed());
        narrow!(plan, it: next_interpreter first_thread text_ascii_bit thread_next thread_interpreter thread_id
            thread_frame thread_c_frame c_frame_frame thread_base_frame frame_caller frame_code frame_instruction
            frame_mark first_native_owner frame_copy_index copies_first code_copies code_instructions code_name code_file
            code_lines code_first_line code_version text_len text_state ascii_data wide_data);
        plan.interpreters = self.runtime.wrapping_add(bias).wrapping_add(it.first_interpreter.into());
        plan.collector_is_running = it.collector.checked_add(it.collector_is_running)?.try_into().ok()?;
        plan.thread_len = covering(&[it.thread_id, it.thread_frame, it.thread_c_frame, it.thread_base_frame])?;
        plan.frame_len = covering(&[it.frame_caller, it.frame_code, it.frame_instruction, it.frame_mark / 8 * 8])?;
        let stamped = [plan.code_first_line, plan.code_version, plan.code_name, plan.code_file, plan.code_lines];
        plan.code_start = stamped.into_iter().filter(|offset| *offset != 0).min()?;
        plan.code_len = covering(&[it.code_name, it.code_file, it.code_lines])?;
        plan.thread_id_reach = if self.is_arm64 { ARM64_THREAD_BYTES - 1 } else { 0 };
        plan.index_shift = (self.release == "3.9").into();
        Some(WalkPlan { python: plan, ..WalkPlan::zeroed() })
    }

    fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        let decode = match self.release.as_str() {
            "3.9" => lines::by_increments,
            "3.10" => lines::by_ranges,
            _ => lines::by_locations,
        };
        code::CodeReader { layout: self.layout()?, plan: self.plan(bias)?.python, target }.read(frame, decode)
    }

    fn vocabulary(&self) -> &'static Vocabulary {
        &VOCABULARY
    }

    /// All of a mapping's trampolines are alike: each makes a frame, and calls the function in `rcx` or x3.
    fn generated_rule(&self, code: GeneratedCode) -> Option<PackedRule> {
        const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
        /// `stp x29, x30, [sp, #-16]!; mov x29, sp; blr x3`, perhaps after one instruction that protects it.
        const ON_ARM64: &[u8] = &[0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0x60, 0x00, 0x3f, 0xd6];
        if self.is_arm64 {
            let is_known = code.first_bytes.windows(ON_ARM64.len()).any(|start| start == ON_ARM64);
            return is_known.then(|| Rule::FRAME_POINTER.pack());
        }
        match code.first_bytes.strip_prefix(ENDBR64).unwrap_or(code.first_bytes) {
            // sub $n,%rsp
            [0x48, 0x83, 0xec, reserved, 0xff, 0xd1, ..] => Some(Rule::plain_frame(8 + i32::from(*reserved)).pack()),
            // push %rbp; mov %rsp,%rbp
            [0x55, 0x48, 0x89, 0xe5, 0xff, 0xd1, ..] => Some(Rule::Linked { bytes: 16 }.pack()),
            _ => None,
        }
    }
}
