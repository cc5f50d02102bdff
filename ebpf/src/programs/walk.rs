//! The warm path: walks a user stack with the tables that the agent has loaded.

use hotspur_abi::arch::PackedRule;
use hotspur_abi::config::FEATURE_PRECISE;
use hotspur_abi::sample::{MAX_USER_FRAMES, StackEnd, USER_COPIED, USER_NONE, USER_WALKED};
use hotspur_abi::sections::SampleSection;
use hotspur_abi::tables::{ChunkKey, EPOCH_SLOT, KnownRule, KnownRules, ProcessMappings, WalkMapping};

use crate::access::kernel;
use crate::access::maps::{self, Scratch, WalkState, config};

struct Walk<'a> {
    scratch: &'a mut Scratch,
    process: &'a ProcessMappings,
}

/// Adds the user frames to the record, or leaves them to user space. Returns a `USER_*` value.
#[inline(always)]
pub fn user_stack(scratch: &mut Scratch) -> u8 {
    walk(scratch).unwrap_or(USER_COPIED)
}

#[inline(always)]
fn walk(scratch: &mut Scratch) -> Option<u8> {
    let state = &mut scratch.walk;
    // A precise event's instruction does not go with the stack as it is now.
    if !state.cursor.sampled.is_user_mode() || scratch.record.header.features & FEATURE_PRECISE != 0 {
        kernel::read_into(&mut state.cursor.sampled, kernel::saved_user_registers())?;
    }
    // A thread that never ran in user space, such as an io_uring worker, has no user stack.
    if state.cursor.sampled.ip == 0 {
        return Some(USER_NONE);
    }
    let process = maps::process(scratch.record.header.pid)?;
    let (generation, epoch) = (maps::generation(process), maps::row(EPOCH_SLOT)?);
    state.cursor.restart();
    state.epoch = epoch;
    state.mapping.end = 0;
    state.chunk_key.table = WalkMapping::NO_TABLE;
    scratch.record.header.generation = generation;
    scratch.record.header.stack_end = StackEnd::TooDeep as u8;

    kernel::repeat(MAX_USER_FRAMES as u32, &mut Walk { scratch, process }, next_frame);

    let changed_meanwhile = maps::generation(process) != generation || maps::row(EPOCH_SLOT)? != epoch;
    // Past the end of a copy, user space could do no better. The last frame tells it what to load.
    let copy_would_help = scratch.record.header.stack_end == StackEnd::NotLoaded as u8
        && scratch.walk.cursor.bytes_walked() < config().stack_copy_bytes;
    if changed_meanwhile || copy_would_help {
        return None;
    }
    scratch.record.close(SampleSection::UserFrames);
    Some(USER_WALKED)
}

extern "C" fn next_frame(_index: u64, walk: &mut Walk) -> u64 {
    let Scratch { walk: state, record, known_rules } = walk.scratch;
    let frame = state.cursor.frame();
    if record.push(bytemuck::cast(frame)).is_none() {
        return 1;
    }

    let rule = find_rule(state, known_rules, walk.process, frame.instruction()).ok_or(StackEnd::NotLoaded);
    match rule.and_then(|rule| state.cursor.step(rule, &kernel::read_user)) {
        Ok(()) => 0,
        Err(end) => {
            record.header.stack_end = end as u8;
            1
        }
    }
}

#[inline(always)]
fn find_rule(
    state: &mut WalkState,
    known: &mut KnownRules,
    process: &ProcessMappings,
    address: u64,
) -> Option<PackedRule> {
    if !state.mapping.contains(address) {
        state.mapping = *process.find(address)?;
    }
    let mapping = &state.mapping;
    if mapping.table == WalkMapping::NO_TABLE {
        return Some(PackedRule(mapping.offset_or_rule));
    }
    let file_offset = address.wrapping_sub(mapping.start).wrapping_add(mapping.offset_or_rule);
    let place = KnownRules::place(mapping.table, file_offset);
    let slot = known.slot(place.unwrap_or(0));
    if place == Some(slot.place) {
        return Some(PackedRule(slot.rule));
    }
    let key = ChunkKey::containing(mapping.table, file_offset);
    if key != state.chunk_key {
        state.chunk = maps::chunk(key)?;
        state.chunk_key = key;
    }
    let rule = state.chunk.find(file_offset, maps::row)?;
    // After an eviction, the rows may have been another chunk's.
    if maps::row(EPOCH_SLOT)? == state.epoch {
        *slot = KnownRule { place: place.unwrap_or(0), rule: rule.0 };
    }
    Some(rule)
}
