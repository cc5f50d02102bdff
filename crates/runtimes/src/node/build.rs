//! Recognises V8 in a file, and names the frames of one process.

use bytemuck::Zeroable;
use hotspur_abi::interpreters::{Fields, InterpretedFrame, WalkPlan};
use hotspur_abi::jits::v8::{V8Place, stamp};
use hotspur_abi::sample::Frame;
use hotspur_binary::Inspector;
use hotspur_profile::{Function, Language};
use serde::{Deserialize, Serialize};

use super::code::MachineCode;
use super::function::{V8Function, bytecode_of, position_in_bytecode, position_table};
use super::heap::V8Heap;
use super::layout::{V8Layout, V8Release, integer};
use super::optimised::OptimisedCode;
use super::positions::{baseline_bytecode, positions};
use super::scripts::KnownScripts;
use crate::interpreter::source::{LineTable, SourceCode};
use crate::interpreter::target::TargetReader;
use crate::interpreter::{Interpreter, Support, UNKNOWN_VERSION};
use crate::{InterpreterFile, RuntimeBuild};

const REGEXP: &str = "[regular expression]";
const RETURN: &str = "[return]";

pub fn recognise(file: &Inspector) -> Option<InterpreterFile> {
    let entry = file.symbol("_ZN2v82V810GetVersionEv")?;
    let version_part = |part| integer(file, &format!("_ZN2v88internal7Version6{part}_E"));
    let version = version_part("major").zip(version_part("minor"));
    let release = version.and_then(V8Release::of);
    let title = match (release, version) {
        (Some(release), _) => format!("Node.js {}", release.node),
        (None, Some((major, minor))) => format!("V8 {major}.{minor}"),
        (None, None) => "V8".into(),
    };
    let support = || {
        let layout = V8Layout::read(file, release.ok_or(UNKNOWN_VERSION)?)?;
        if !file.has_v8_builtins() {
            return Err("it is stripped, and V8's built-ins cannot be unwound without their symbols".into());
        }
        Ok(Support::new(file, RuntimeBuild::Node(V8Build::new(layout)), entry, Vec::new()))
    };
    Some(InterpreterFile::new(Language::Node, title, support()))
}

#[derive(Serialize, Deserialize)]
pub struct V8Build {
    layout: V8Layout,
    #[serde(skip)]
    scripts: KnownScripts,
}

impl V8Build {
    fn new(layout: V8Layout) -> Self {
        Self { layout, scripts: KnownScripts::default() }
    }

    fn compiled(&self, heap: &V8Heap, shared: u64, place: V8Place, frame: Frame) -> Option<SourceCode> {
        let function = V8Function::read(heap, &self.scripts, shared)?;
        let Some(code) = MachineCode::around(heap, frame.instruction()) else {
            // A built-in that works in the function's frame.
            return SourceCode::inlined((place == V8Place::Unoptimised).then_some((function.function, 0)));
        };
        let data = heap.member(code.object, heap.plan.code_data)?;
        if heap.typed(data, self.layout.bytecode_type).is_none() {
            let optimised = OptimisedCode { heap, scripts: &self.scripts, code, data };
            return SourceCode::inlined(optimised.chain(shared, function, frame)?);
        }
        let line = function.line(baseline_position(heap, &code, data));
        SourceCode::inlined((bytecode_of(heap, shared) == Some(data)).then_some((function.function, line)))
    }

    fn interpreted(&self, heap: &V8Heap, shared: u64) -> Option<SourceCode> {
        let function = V8Function::read(heap, &self.scripts, shared)?;
        let table = bytecode_of(heap, shared).and_then(|bytecode| position_table(heap, bytecode)).unwrap_or_default();
        let runs = positions(&table, self.layout.release.position_flag_bits);
        let lines = LineTable::of(runs.map(|(start, position)| (start, function.line(position.offset).into())));
        Some(SourceCode::of(Some(function.function), lines))
    }
}

fn baseline_position(heap: &V8Heap, code: &MachineCode, bytecode: u64) -> Option<u32> {
    let release = &heap.layout.release;
    let lengths = heap.byte_array(heap.member(code.object, release.code_positions)?)?;
    let bytes = heap.target.bytes((bytecode - 1).wrapping_add(heap.plan.bytecode_start.into()), heap.len(bytecode)?)?;
    let offset = baseline_bytecode(&lengths, &bytes, &heap.layout.bytecode_sizes, code.offset)?;
    position_in_bytecode(heap, bytecode, offset)
}

impl Interpreter for V8Build {
    fn walker(&self) -> u64 {
        WalkPlan::V8
    }

    fn plan(&self, _bias: u64) -> Option<WalkPlan> {
        Some(WalkPlan { v8: self.layout.plan(), ..WalkPlan::zeroed() })
    }

    /// Each process gets its own cache of scripts.
    fn attached(&self, _bias: u64, _target: &TargetReader) -> Option<RuntimeBuild> {
        Some(RuntimeBuild::Node(Self::new(self.layout.clone())))
    }

    fn read(&self, _bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        let heap = V8Heap { layout: &self.layout, plan: self.layout.plan(), target };
        let (object, native): (_, Frame) = (frame.objects[0], bytemuck::cast(frame.objects[1].0));
        let is_same =
            || stamp(&heap.plan, object, native.address(), &mut Fields::zeroed(), target) == Some(frame.stamp);
        let code = match V8Place::of(object) {
            V8Place::RegExp => return SourceCode::inlined([(Function::named(REGEXP), 0)]),
            V8Place::Return => return SourceCode::inlined([(Function::named(RETURN), 0)]),
            V8Place::Lost => None,
            _ if !is_same() => None,
            V8Place::Interpreted(_) => self.interpreted(&heap, object.address() | 1),
            place => self.compiled(&heap, object.address() | 1, place, native),
        };
        code.filter(|_| is_same())
    }
}
