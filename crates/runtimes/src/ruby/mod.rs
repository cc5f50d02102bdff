//! CRuby. It exports none of its state, so the addresses are found by decoding functions that it does export.

mod code;
mod fibers;
mod layouts;
mod objects;

use std::ops::Range;

use bytemuck::Zeroable;
use hotspur_abi::arch::{Cfa, PackedRule, Processor, Register, Rule, Saved};
use hotspur_abi::interpreters::ruby::RubyPlan;
use hotspur_abi::interpreters::{InterpretedFrame, PointerPath, WalkPlan};
use hotspur_binary::{Inspector, ReferenceKind};
use hotspur_profile::Language;
use serde::{Deserialize, Serialize};

use self::layouts::{LAYOUTS, ON_ARM64, RubyLayout};
use self::objects::ObjectReader;
use crate::interpreter::source::SourceCode;
use crate::interpreter::target::TargetReader;
use crate::interpreter::{
    GeneratedCode, Interpreter, Support, UNKNOWN_VERSION, Vocabulary, covering, narrow, release_of,
};
use crate::{InterpreterFile, Runtime, RuntimeBuild};

const MAX_CANDIDATES: usize = 16;

const VOCABULARY: Vocabulary = Vocabulary {
    plumbing: &["rb_", "ruby_", "vm_", "thread_", "nt_start", "fiber_", "call_thread"],
    allocator: &[
        "newobj_",
        "objspace_",
        "ruby_x",
        "ruby_sized_x",
        "rb_gc_impl_new_obj",
        "rb_gc_impl_malloc",
        "rb_gc_impl_calloc",
        "rb_gc_impl_realloc",
        "rb_gc_impl_free",
        "rb_wb_",
    ],
    collector: &["gc_start", "gc_mark", "gc_sweep", "gc_continue", "gc_rest", "garbage_collect"],
    jumps_to_generated_code: false,
    has_one_stack: false,
};

pub struct Ruby;

impl Runtime for Ruby {
    fn interpreter(&self, file: &Inspector) -> Option<InterpreterFile> {
        let (version, error_of_thread) = file.symbol("ruby_version").zip(file.symbol("rb_errinfo"))?;
        let version = file.text(version.start).filter(|version| version.len() < 16).unwrap_or_default();
        let support = || -> Result<Support, &str> {
            const UNKNOWN_CODE: &str = "it was compiled in a way that hotspur cannot follow";
            let (major, minor) = release_of(version).ok_or(UNKNOWN_VERSION)?;
            let (release, is_arm64) = (format!("{major}.{minor}"), file.processor() == Processor::Aarch64);
            if is_arm64 && !file.needs_glibc() && ON_ARM64.iter().any(|(known, _)| *known == release) {
                return Err("on arm64, hotspur has this version's layout only for glibc");
            }
            // `rb_errinfo` returns a field of the execution context, so its loads without the last lead to the context.
            let mut context = file.returned_value(error_of_thread.start).ok_or(UNKNOWN_CODE)?;
            context.loads = context.loads.checked_sub(1).ok_or(UNKNOWN_CODE)?;
            context.module_bytes = if file.needs_glibc() { 16 } else { 8 };
            let is_collecting = file.symbol("rb_during_gc").and_then(|function| file.returned_value(function.start));
            let build = RubyBuild {
                release,
                is_arm64,
                fiber_starts: if is_arm64 { fibers::first_functions(file) } else { Vec::new() },
                context: bytemuck::cast(context),
                is_collecting: bytemuck::cast(is_collecting.unwrap_or_default()),
                symbol_tables: symbol_tables(file).ok_or(UNKNOWN_CODE)?,
                machine: file.symbol("ruby_current_vm_ptr").map(|pointer| pointer.start),
            };
            Ok(Support::new(file, RuntimeBuild::Ruby(build), entry(file).ok_or(UNKNOWN_CODE)?, Vec::new()))
        };
        Some(InterpreterFile::new(Language::Ruby, format!("Ruby {version}"), support().map_err(String::from)))
    }
}

/// The functions that one calls or jumps to.
fn callees(file: &Inspector, function: Range<u64>) -> Vec<Range<u64>> {
    let branches = file.references(function.clone()).into_iter().filter(|used| used.kind != ReferenceKind::Data);
    let outward = branches.filter(|branch| !function.contains(&branch.target)).take(MAX_CANDIDATES);
    outward.filter_map(|branch| file.function_at(branch.target)).collect()
}

/// Finds `rb_vm_exec`, which from 3.3 on is not exported. It is the largest function that `rb_iseq_eval` and
/// `rb_iseq_eval_main` both call.
fn entry(file: &Inspector) -> Option<Range<u64>> {
    let by_callers = || {
        let [one, other] = ["rb_iseq_eval", "rb_iseq_eval_main"].map(|name| Some(callees(file, file.symbol(name)?)));
        let (other, stubs) = (other?, file.image.section_entry(".plt").map(|stubs| stubs.link_address));
        let shared = one?.into_iter().filter(|function| other.contains(function) && Some(function.start) != stubs);
        shared.max_by_key(|function| function.end - function.start)
    };
    file.symbol("rb_vm_exec").or_else(by_callers)
}

/// The variables that `rb_id2str` and its callees use. One is the table of symbols' texts; only a live process shows
/// which.
fn symbol_tables(file: &Inspector) -> Option<Vec<u64>> {
    let function = file.symbol("rb_id2str")?;
    let near =
        [function.clone()].into_iter().chain(callees(file, function)).flat_map(|function| file.references(function));
    let variables =
        near.filter(|used| used.kind == ReferenceKind::Data && used.target > 0xffff).map(|used| used.target);
    let mut variables = Vec::from_iter(variables.take(MAX_CANDIDATES));
    variables.sort_unstable();
    variables.dedup();
    Some(variables)
}

/// Addresses are link-time addresses.
#[derive(Serialize, Deserialize)]
pub struct RubyBuild {
    /// As in `3.4`.
    release: String,
    #[serde(default)]
    is_arm64: bool,
    #[serde(default)]
    fiber_starts: Vec<Range<u64>>,
    /// Each a [`PointerPath`].
    context: [u64; 4],
    is_collecting: [u64; 4],
    symbol_tables: Vec<u64>,
    /// The pointer to the virtual machine, which only 3.2's class names need.
    machine: Option<u64>,
}

impl RubyBuild {
    fn layout(&self) -> Option<&'static RubyLayout> {
        let own = if self.is_arm64 { ON_ARM64 } else { &[] };
        own.iter().chain(LAYOUTS).find(|(release, _)| *release == self.release).map(|(_, layout)| layout)
    }
}

impl Interpreter for RubyBuild {
    fn walker(&self) -> u64 {
        WalkPlan::RUBY
    }

    fn plan(&self, bias: u64) -> Option<WalkPlan> {
        let (it, mut plan) = (self.layout()?, RubyPlan::zeroed());
        (plan.frame_kind_bits, plan.c_method_kind, plan.dummy_kind) =
            (it.frame_kind_bits, it.c_method_kind, it.dummy_kind);
        narrow!(plan, it: string_apart_bit internal_type_bits method_type holder_type native_bit entry_bit outermost_bit
            context_stack context_stack_words context_frame frame_bytes frame_instruction frame_code frame_environment
            holder_method method_definition method_owner definition_name definition_serial code_body body_words
            body_instructions body_path body_label body_first_line string_len string_data string_inside);
        (plan.string_len_bits, plan.string_len_shift) = (it.string_len_bits, it.string_len_bits.trailing_zeros() as u8);
        [plan.context, plan.is_collecting] = [self.context, self.is_collecting].map(|path| {
            let path: PointerPath = bytemuck::cast(path);
            PointerPath { start: path.start.wrapping_add(bias), ..path }
        });
        plan.context_len = covering(&[it.context_stack, it.context_stack_words, it.context_frame])?;
        plan.method_len = covering(&[it.method_definition, it.method_owner])?;
        plan.definition_len = covering(&[it.definition_name, it.definition_serial])?;
        plan.body_len = covering(&[it.body_path, it.body_label, it.body_first_line])?;
        Some(WalkPlan { ruby: plan, ..WalkPlan::zeroed() })
    }

    fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        code::read(
            &ObjectReader { layout: self.layout()?, plan: self.plan(bias)?.ruby, build: self, bias, target },
            frame,
        )
    }

    fn vocabulary(&self) -> &'static Vocabulary {
        &VOCABULARY
    }

    fn fiber_starts(&self) -> &[Range<u64>] {
        &self.fiber_starts
    }

    /// YJIT saves r13, r12 and rbx on its way in, and its methods jump to each other in that one frame. Its code starts
    /// with that, or in 3.1 with the way out. On arm64 it keeps a frame pointer, and so needs no rule.
    fn generated_rule(&self, code: GeneratedCode) -> Option<PackedRule> {
        const WAY_IN: &[u8] = &[0x41, 0x55, 0x41, 0x54, 0x53];
        const WAY_OUT: &[u8] = &[0x5b, 0x41, 0x5c, 0x41, 0x5d, 0xc3];
        let frame = Rule::Call { cfa: Cfa::Offset(Register::SP, 32), bp: Saved::Unchanged, bx: Saved::FromCfa(-4) };
        [WAY_IN, WAY_OUT].iter().any(|known| code.first_bytes.starts_with(known)).then(|| frame.pack())
    }
}
