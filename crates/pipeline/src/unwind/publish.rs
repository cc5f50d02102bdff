//! A process's mappings in the form that the kernel's unwinder reads.

use std::ops::Range;
use std::task::Poll;

use bytemuck::Zeroable;
use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::tables::{self, ProcessMappings};

use crate::library::{CodeLibrary, CodeSource, GeneratedRules, JitTable};
use crate::tracker::{Mapping, Process};

/// Also prunes `mappings_in_use` of addresses that an earlier entry covers, which makes room for more.
pub fn mappings_for_kernel(process: &mut Process, library: &CodeLibrary, generation: u64) -> ProcessMappings {
    let mut entries: Vec<tables::WalkMapping> = Vec::new();
    let mut in_use = std::mem::take(&mut process.mappings_in_use);
    in_use.retain(|&address| {
        let Some(mapping) = process.mappings.find(address) else { return false };
        let (addresses, table, offset_or_rule) = match library.known_source(mapping) {
            // The file is not open yet. The kernel leaves a stack through it to user space, whose walk lists the
            // mapping again.
            None => return false,
            Some(CodeSource::Binary(binary)) => (mapping.addresses.clone(), binary.table(), mapping.file_offset),
            Some(CodeSource::Jit) => match process.jit().table() {
                Some(table) => {
                    let run = process.mappings.run_around(mapping, Mapping::may_be_dotnets);
                    (run.clone(), table.number, JitTable::offset_of(run.start))
                }
                None => {
                    let Some((addresses, rule)) = generated_code(process, mapping) else { return false };
                    (addresses, tables::WalkMapping::NO_TABLE, rule.0)
                }
            },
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

/// The addresses around a mapping without a file that are all walked alike, and how. `None` until that is known.
fn generated_code(process: &Process, mapping: &Mapping) -> Option<(Range<u64>, PackedRule)> {
    // Without its plan, the kernel would follow frame pointers that the runtime may not keep.
    if process.jit_runtime().is_some_and(|it| process.planned_at.is_none() && it.attachment.lasting_failure().is_none())
    {
        return None;
    }
    match GeneratedRules::known_rule(process, mapping) {
        Poll::Pending => return None,
        Poll::Ready(Some(rule)) => return Some((mapping.addresses.clone(), rule)),
        Poll::Ready(None) => {}
    }
    // A JIT can have thousands of mappings, so neighbours share one entry. Not so in a process with an interpreter,
    // whose generated code may have other rules.
    let rule_in = |addresses: &Range<u64>| process.jit().rule_in(addresses.clone(), process.processor);
    let (run, rule) = (process.mappings.anonymous_run(mapping), rule_in(&mapping.addresses)?);
    let is_alike =
        rule == Rule::FRAME_POINTER && rule_in(&run) == Some(rule) && process.supported_interpreter().is_none();
    Some((if is_alike { run } else { mapping.addresses.clone() }, rule.pack()))
}
