//! A process's mappings in the form that the kernel's unwinder reads.

use bytemuck::Zeroable;
use hotspur_abi::arch::Rule;
use hotspur_abi::tables::{self, ProcessMappings};

use crate::library::{CodeLibrary, CodeSource};
use crate::tracker::Process;

/// Also drops from the process's list the mappings that another entry covers, which makes room for more.
pub fn mappings_for_kernel(process: &mut Process, library: &CodeLibrary, generation: u64) -> ProcessMappings {
    let mut entries: Vec<tables::WalkMapping> = Vec::new();
    let mut in_use = std::mem::take(&mut process.mappings_in_use);
    in_use.retain(|&address| {
        let Some(mapping) = process.mappings.find(address) else { return false };
        let (addresses, table, offset_or_rule) = match library.known_source(mapping) {
            // The kernel then leaves such a stack to user space, which notes the mapping again.
            None => return false,
            Some(CodeSource::Binary(binary)) => (mapping.addresses.clone(), binary.table(), mapping.file_offset),
            Some(CodeSource::Jit) => {
                // A JIT can have thousands of mappings, all walked alike.
                let run = process.mappings.anonymous_run(mapping);
                let Some(rule) = process.jit().rule_in(mapping.addresses.clone()) else { return false };
                let is_alike = rule == Rule::FRAME_POINTER && process.jit().rule_in(run.clone()) == Some(rule);
                (if is_alike { run } else { mapping.addresses.clone() }, tables::WalkMapping::NO_TABLE, rule.pack().0)
            }
        };
        let is_new = !entries.iter().any(|entry| entry.contains(address));
        if is_new {
            entries.push(tables::WalkMapping {
                start: addresses.start,
                end: addresses.end,
                offset_or_rule,
                table,
                reserved: 0,
            });
        }
        is_new
    });
    process.mappings_in_use = in_use;
    entries.sort_by_key(|entry| entry.start);

    let mut published = ProcessMappings { generation, len: entries.len() as u64, ..ProcessMappings::zeroed() };
    published.mappings[..entries.len()].copy_from_slice(&entries);
    published
}
