//! One running JVM's layout, by its own tables.

use bytemuck::Zeroable;
use hotspur_abi::arch::Processor;
use hotspur_abi::jits::hotspot::{CodeHeap, HotSpotPlan};
use serde::{Deserialize, Serialize};

use super::counters::counter_address;
use super::entries::{Codelet, add_entries};
use super::tables::VmTables;
use crate::interpreter::covering;
use crate::interpreter::target::TargetReader;

/// The interpreter is made of about 270 of these, each a header and some code.
const MAX_CODELETS: usize = 1024;

/// Where a part of a compiled method's data is. `base` and `distance` are offsets of header fields, whose values are
/// added. Without `base`, the header's own address is used.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DataPlace {
    base: Option<u32>,
    distance: Option<u32>,
}

impl DataPlace {
    pub fn in_blob(self, blob: u64, target: &TargetReader) -> Option<u64> {
        let base = self.base.map_or(Some(blob), |base| target.word_at(blob, base))?;
        Some(base.wrapping_add(self.distance.map_or(Some(0), |distance| target.int_at(blob, distance))?.into()))
    }
}

/// What naming needs beyond the kernel's plan. Numbers are offsets in bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct JavaLayout {
    plan: Vec<u64>,
    pub compiled_method: u32,
    /// The start and the end of the sorted `PcDesc` table, which leads from instructions to scopes.
    pub places: [DataPlace; 2],
    pub place_bytes: u32,
    pub place_instruction: u32,
    pub place_scope: u32,
    pub scopes: DataPlace,
    /// The methods that scopes refer to.
    pub metadata: DataPlace,
    /// The lowest value of a byte in a packed number: 1 from Java 20 on, and 0 before.
    pub lowest_byte: u8,

    pub constant_words: u32,
    pub constant_flags: u32,
    pub has_lines_bit: u32,
    pub pool_entries: u32,
    /// The index of the source file's name is in the class before Java 15, and then in its pool.
    pub pool_source: Option<u32>,
    pub class_source: Option<u32>,
    pub symbol_len: u32,
    pub symbol_text: u32,

    /// The address at which the JVM counts the classes that it has unloaded, unless `-XX:-UsePerfData` is set.
    #[serde(default)]
    pub unloaded_classes: Option<u64>,
}

impl JavaLayout {
    /// `None` while the JVM is starting, and if it lacks something.
    pub fn of(tables: &VmTables, processor: Processor, target: &TargetReader) -> Option<Self> {
        let major = target.int_at(tables.get("Abstract_VM_Version::_vm_major_version")?, 0)?;
        // Java 8's JVM calls itself 25, and is the last with only one heap for code.
        let major = if tables.get::<u64>("CodeCache::_heap").is_some() { 8 } else { major };
        let immutable = tables.get("nmethod::_immutable_data");
        let after = |base, field| Some(DataPlace { base, distance: Some(tables.get(field)?) });
        let scopes = after(immutable, "nmethod::_scopes_data_offset").or_else(|| {
            Some(DataPlace { base: Some(tables.get("CompiledMethod::_scopes_data_begin")?), distance: None })
        })?;
        let (places_end, metadata) = match immutable {
            Some(_) => (scopes, after(Some(tables.get("CodeBlob::_mutable_data")?), "CodeBlob::_relocation_size")?),
            None => (after(None, "nmethod::_dependencies_offset")?, after(None, "nmethod::_metadata_offset")?),
        };
        Some(Self {
            plan: bytemuck::cast_slice(&[plan(tables, major, processor, target)?]).into(),
            compiled_method: tables.first_of(&["nmethod::_method", "CompiledMethod::_method"])?,
            places: [after(immutable, "nmethod::_scopes_pcs_offset")?, places_end],
            place_bytes: tables.get("PcDesc").filter(|bytes| *bytes != 0)?,
            place_instruction: tables.get("PcDesc::_pc_offset")?,
            place_scope: tables.get("PcDesc::_scope_decode_offset")?,
            scopes,
            metadata,
            lowest_byte: (major >= 20).into(),
            constant_words: tables.get("ConstMethod::_constMethod_size")?,
            constant_flags: tables.first_of(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?,
            has_lines_bit: tables
                .first_of(&["ConstMethod::_has_linenumber_table", "ConstMethodFlags::_misc_has_linenumber_table"])?,
            pool_entries: tables.get("ConstantPool")?,
            pool_source: tables.get("ConstantPool::_source_file_name_index"),
            class_source: tables.get("InstanceKlass::_source_file_name_index"),
            symbol_len: tables.get("Symbol::_length")?,
            symbol_text: tables.get("Symbol::_body")?,
            unloaded_classes: counter_address("java.cls.unloadedClasses", tables, target),
        })
    }

    pub fn plan(&self) -> Option<HotSpotPlan> {
        bytemuck::try_cast_slice(&self.plan).ok()?.first().copied()
    }
}

fn plan(tables: &VmTables, major: u32, processor: Processor, target: &TargetReader) -> Option<HotSpotPlan> {
    let variable = |name| target.word_at(tables.get(name)?, 0).filter(|value| *value != 0);
    let distances = tables.get("CodeBlob::_code_offset");
    let deoptimizer =
        ["CompiledMethod::_deopt_handler_begin", "nmethod::_deoptimize_offset", "nmethod::_deopt_handler_offset"];
    let handle_deoptimizer = [
        "CompiledMethod::_deopt_mh_handler_begin",
        "nmethod::_deoptimize_mh_offset",
        "nmethod::_deopt_mh_handler_offset",
    ];
    let mut plan = HotSpotPlan {
        call_stub_return: variable("StubRoutines::_call_stub_return_address")?,
        compiled_header_bytes: tables.get("nmethod")?,
        compiled_id: tables.get("nmethod::_compile_id")?,
        compiled_original_pc: tables.get("nmethod::_orig_pc_offset")?,
        block_header_bytes: tables.get("HeapBlock")?,
        blob_name: tables.get("CodeBlob::_name")?,
        blob_bytes: tables.get("CodeBlob::_size")?,
        blob_header_bytes: tables.get("CodeBlob::_header_size")?,
        blob_frame_words: tables.get("CodeBlob::_frame_size")?,
        blob_frame_complete: tables.get("CodeBlob::_frame_complete_offset")?,
        blob_code: distances.or_else(|| tables.get("CodeBlob::_code_begin"))?,
        compiled_deoptimizer: tables.first_of(&deoptimizer)?,
        // Later JVMs have one handler for both.
        compiled_handle_deoptimizer: tables.first_of(&handle_deoptimizer).or_else(|| tables.first_of(&deoptimizer))?,
        has_distances: distances.is_some().into(),
        // Java 9 put the class's mirror into the frame. On arm64, the method entries tell.
        frame_bytecode: if major == 8 { 56 } else { 64 },
        method_constant: tables.get("Method::_constMethod")?,
        constant_len: tables.get("ConstMethod")?,
        constant_pool: tables.get("ConstMethod::_constants")?,
        constant_code_bytes: tables.get("ConstMethod::_code_size")?,
        constant_name: tables.get("ConstMethod::_name_index")?,
        pool_class: tables.get("ConstantPool::_pool_holder")?,
        class_name: tables.get("Klass::_name")?,
        symbol_count_bit: tables
            .first_of::<u8>(&["Symbol::_refcount", "Symbol::_hash_and_refcount"])?
            .checked_mul(8)?,
        ..HotSpotPlan::zeroed()
    };
    let fields = [
        plan.blob_name,
        plan.blob_frame_words,
        plan.blob_frame_complete,
        plan.blob_code,
        plan.compiled_deoptimizer,
        plan.compiled_handle_deoptimizer,
    ];
    plan.blob_len = covering(&fields.map(u32::from))?;
    add_heaps(&mut plan, tables, target)?;
    let codelets = add_interpreter(&mut plan, variable("AbstractInterpreter::_code")?, tables, target)?;
    add_entries(&mut plan, &codelets, processor, target)?;
    Some(plan)
}

fn add_heaps(plan: &mut HotSpotPlan, tables: &VmTables, target: &TargetReader) -> Option<()> {
    let (first, len) = match tables.get("CodeCache::_heap") {
        Some(only) => (only, 1),
        None => {
            let list = target.word_at(tables.get("CodeCache::_heaps")?, 0)?;
            let len = tables.first_of(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
            (target.word_at(list, tables.get("GrowableArray<int>::_data")?)?, target.int_at(list, len)?)
        }
    };
    for (index, own) in (0..).zip(plan.heaps.get_mut(..len as usize).filter(|heaps| !heaps.is_empty())?) {
        let heap = target.word_at(first, 8 * index)?;
        let bound = |space, bound| target.word_at(heap.wrapping_add(tables.get(space)?), tables.get(bound)?);
        let start = bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?;
        let len = bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?.checked_sub(start)?;
        *own = CodeHeap { start, len, segment_map: bound("CodeHeap::_segmap", "VirtualSpace::_low_boundary")? };
        plan.segment_bits = target.int_at(heap, tables.get("CodeHeap::_log2_segment_size")?)?.try_into().ok()?;
    }
    Some(())
}

/// Gives the interpreter's parts, once it has all.
fn add_interpreter(
    plan: &mut HotSpotPlan,
    queue: u64,
    tables: &VmTables,
    target: &TargetReader,
) -> Option<Vec<Codelet>> {
    plan.interpreter = target.word_at(queue, tables.get("StubQueue::_stub_buffer")?)?;
    plan.interpreter_len = target.int_at(queue, tables.get("StubQueue::_buffer_limit")?)?;
    let used = target.int_at(queue, tables.get("StubQueue::_queue_end")?)?;
    let (mut start, mut codelets) = (0_u32, Vec::new());
    while start < used && codelets.len() < MAX_CODELETS {
        let codelet = plan.interpreter.wrapping_add(start.into());
        let description = target.c_text(target.word_at(codelet, tables.get("InterpreterCodelet::_description")?)?)?;
        let end = start.checked_add(target.int_at(codelet, tables.get("InterpreterCodelet::_size")?)?)?;
        codelets.push(Codelet { description, start, end });
        start = end;
    }
    // `invokehandle` is one of the last bytecodes to be generated. Until it is there, the interpreter is still growing.
    codelets.iter().any(|codelet| codelet.description == "invokehandle").then_some(codelets)
}
