//! Where the running kernel keeps the fields that the programs read. Rust BPF has no CO-RE.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use btf_rs::{Backend, Btf, Struct, Type};
use hotspur_abi::config::KernelOffsets;
use hotspur_text::cause;
use rustc_hash::FxHashMap;
use rustix::fs::MemfdFlags;

use super::CaptureError;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const THREAD_POINTER: &str = if cfg!(target_arch = "aarch64") { "thread.uw.tp_value" } else { "thread.fsbase" };
/// Each with a field that tells it from a driver's structure of the same name.
const STRUCTURES: [(&str, &str); 6] = [
    ("task_struct", "thread_pid"),
    ("mm_struct", "start_stack"),
    ("pid", "numbers"),
    ("pid_namespace", "ns"),
    ("perf_event", "hw"),
    ("perf_sample_data", "period"),
];

pub fn kernel_offsets() -> Result<KernelOffsets, CaptureError> {
    let btf = open().map_err(|problem| CaptureError::Btf(format!("{PATH}: {problem}")))?;
    let structures = find_structures(&btf);
    let offset = |structure: &str, field: &str| {
        let found = structures.get(structure).and_then(|found| field_offset(&btf, found, field));
        found.ok_or_else(|| CaptureError::Btf(format!("struct {structure} has no field {field}")))
    };
    Ok(KernelOffsets {
        task_state: offset("task_struct", "__state").or_else(|_| offset("task_struct", "state"))?,
        task_flags: offset("task_struct", "flags")?,
        task_mm: offset("task_struct", "mm")?,
        task_group_leader: offset("task_struct", "group_leader")?,
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_run_time: offset("task_struct", "se.sum_exec_runtime")?,
        task_migrations: offset("task_struct", "se.nr_migrations")?,
        task_thread_pointer: offset("task_struct", THREAD_POINTER)?,
        task_robust_list: offset("task_struct", "robust_list").unwrap_or(KernelOffsets::ABSENT),
        mm_start_stack: offset("mm_struct", "start_stack")?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        pid_namespace_inode: offset("pid_namespace", "ns.inum")?,
        perf_event_id: offset("perf_event", "id")?,
        perf_event_interrupts: offset("perf_event", "hw.interrupts")?,
        sample_time: offset("perf_sample_data", "time")?,
        sample_period: offset("perf_sample_data", "period")?,
        sample_weight: offset("perf_sample_data", "weight")?,
        sample_data_source: offset("perf_sample_data", "data_src")?,
        sample_flags: offset("perf_sample_data", "sample_flags").unwrap_or(KernelOffsets::ABSENT),
    })
}

/// Stops once it has all, which is early: a search by name would read every type, for each name.
fn find_structures(btf: &Btf) -> FxHashMap<&'static str, Struct> {
    let (mut found, (first, last)) = (FxHashMap::default(), btf.base().type_id_range());
    for id in first..=last {
        let Ok(Type::Struct(candidate)) = btf.resolve_type_by_id(id) else { continue };
        let name = btf.resolve_name(&candidate).unwrap_or_default();
        let is_it = |(wanted, field): &(&str, &str)| *wanted == name && field_offset(btf, &candidate, field).is_some();
        if let Some((name, _)) = STRUCTURES.into_iter().find(is_it) {
            found.entry(name).or_insert(candidate);
        }
        if found.len() == STRUCTURES.len() {
            break;
        }
    }
    found
}

/// Maps the BTF, since parsing all of it would take ten times the time and the memory. Before Linux 6.16, only a copy
/// can be mapped.
fn open() -> Result<Btf, String> {
    let map = |path: &str| Btf::from_file_with_backend(path, Backend::Mmap).map_err(|error| error.to_string());
    map(PATH).or_else(|_| {
        let copy = copy_in_memory().map_err(|error| cause(&error))?;
        map(&format!("/proc/self/fd/{}", copy.as_raw_fd()))
    })
}

fn copy_in_memory() -> io::Result<File> {
    let mut copy = File::from(rustix::fs::memfd_create("btf", MemfdFlags::CLOEXEC)?);
    copy.write_all(&std::fs::read(PATH)?)?;
    Ok(copy)
}

/// `path` is a field, or a nested one such as `se.nr_migrations`. Nesting saves finding the inner struct by name, which
/// reads all types.
///
/// Looks inside unnamed structs and unions too, as C does.
fn field_offset(btf: &Btf, structure: &Struct, path: &str) -> Option<u32> {
    let (field, inner_path) = path.split_once('.').unwrap_or((path, ""));
    structure.members.iter().find_map(|member| {
        let inside = |path| match btf.resolve_chained_type(member).ok()? {
            Type::Struct(inner) | Type::Union(inner) => field_offset(btf, &inner, path),
            _ => None,
        };
        let inner = match btf.resolve_name(member).unwrap_or_default().as_str() {
            "" => inside(path)?,
            name if name != field => return None,
            _ if inner_path.is_empty() => 0,
            _ => inside(inner_path)?,
        };
        Some(member.bit_offset() / 8 + inner)
    })
}
