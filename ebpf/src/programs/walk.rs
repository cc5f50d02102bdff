//! Walks a user stack in the kernel, with the tables that the agent has loaded.

use hotspur_abi::arch::{PackedRule, Rule};
use hotspur_abi::config::{FEATURE_PRECISE, INTERPRETER_SAMPLER, JIT_SAMPLER};
use hotspur_abi::jits::{self, JitFrame};
use hotspur_abi::sample::{MAX_USER_FRAMES, StackEnd, USER_COPIED, USER_NONE, USER_WALKED};
use hotspur_abi::sections::SampleSection;
use hotspur_abi::tables::{ChunkKey, EPOCH_SLOT, KnownRule, KnownRules, ProcessMappings, WalkMapping};

use crate::access::kernel::{self, UserMemory};
use crate::access::maps::{self, Scratch, WalkState, config};
use crate::programs::interpreters::Interpreted;
use crate::programs::{copies, deep_stack};

struct Walk<'a> {
    scratch: &'a mut Scratch,
    known_rules: &'a mut KnownRules,
    process: &'a ProcessMappings,
}

/// Adds the user frames to the record, or leaves them to user space. Returns a `USER_*` value.
#[inline(always)]
pub fn user_stack<const RUNTIME: u32>(
    scratch: &mut Scratch,
    known_rules: &mut KnownRules,
    interpreted: Interpreted,
) -> u8 {
    let registers = &mut scratch.walk.cursor.sampled;
    // Use the registers saved on entering the kernel. A precise event needs them too, since its ip is older than the
    // stack.
    if (!registers.is_user_mode() || scratch.record.header.features & FEATURE_PRECISE != 0)
        && kernel::read_registers(registers, kernel::saved_user_registers()).is_none()
    {
        return USER_COPIED;
    }
    // A thread that never ran in user space, such as an io_uring worker, has no user stack.
    if registers.ip() == 0 {
        return USER_NONE;
    }
    let is_walked = walk::<RUNTIME>(scratch, known_rules, interpreted).is_some();
    if !is_walked || scratch.record.header.stack_end == StackEnd::NotLoaded as u8 {
        let is_all_copied = deep_stack::send_rest(scratch);
        // Fall back to a copy, unless the walk got further than a copy would reach. Then its frames are kept, and the
        // last one tells the agent what to load.
        if !is_walked || is_all_copied || scratch.walk.cursor.bytes_walked() < config().stack_copy_bytes {
            copies::add_red_zone(scratch);
            return USER_COPIED;
        }
    }
    scratch.record.close(SampleSection::UserFrames);
    if interpreted.anchor != 0 && scratch.walk.cursor.has_passed(interpreted.anchor) {
        scratch.record.add_words(SampleSection::AnchorFrame, [scratch.walk.frames_below_anchor]);
    }
    USER_WALKED
}

/// `None` if the process has no mappings here, or the tables changed under the walk.
#[inline(always)]
fn walk<const RUNTIME: u32>(
    scratch: &mut Scratch,
    known_rules: &mut KnownRules,
    Interpreted { anchor, spare_words }: Interpreted,
) -> Option<()> {
    let state = &mut scratch.walk;
    let process = maps::process(scratch.record.header.pid)?;
    let (generation, epoch) = (maps::generation(process), maps::row(EPOCH_SLOT)?);
    state.cursor.restart();
    state.epoch = epoch;
    (state.anchor, state.frames_below_anchor) = (anchor, 0);
    state.mapping.end = 0;
    state.chunk_key.table = WalkMapping::NO_TABLE;
    scratch.record.header.generation = generation;
    scratch.record.header.stack_end = StackEnd::TooDeep as u8;

    // Native frames also get the interpreter's spare room, since an old interpreter takes several for each of its own.
    // A JIT's frame takes three words.
    let words = MAX_USER_FRAMES as u32 + spare_words;
    kernel::repeat(
        if RUNTIME == JIT_SAMPLER { words / 3 } else { words },
        &mut Walk { scratch, known_rules, process },
        next_frame::<RUNTIME>,
    );
    (maps::generation(process) == generation && maps::row(EPOCH_SLOT)? == epoch).then_some(())
}

extern "C" fn next_frame<const RUNTIME: u32>(_index: u64, walk: &mut Walk) -> u64 {
    let Scratch { walk: state, record, .. } = walk.scratch;
    let frame = state.cursor.frame();
    if record.push(bytemuck::cast(frame)).is_none() {
        return 1;
    }

    let rule = find_rule(state, walk.known_rules, walk.process, frame.instruction()).ok_or(StackEnd::NotLoaded);
    if RUNTIME == JIT_SAMPLER && rule == Ok(Rule::FRAME_POINTER.pack()) {
        // SAFETY: this is a perf event program, and these references to its scratch space are not used again.
        let goes_on = unsafe { jit_step() };
        // The verifier must see that it is 0 or 1.
        return !u64::from(core::hint::black_box(goes_on)) & 1;
    }
    match rule.and_then(|rule| state.cursor.step(rule, &kernel::read_user)) {
        Ok(()) => {
            if RUNTIME == INTERPRETER_SAMPLER {
                state.frames_below_anchor += u64::from(!state.cursor.has_passed(state.anchor));
            }
            0
        }
        Err(end) => {
            record.header.stack_end = end as u8;
            1
        }
    }
}

/// The runtime's own step, which the verifier checks by itself. Returns 0 once the walk has ended.
///
/// # Safety
/// As for [`maps::callers_scratch`].
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn jit_step() -> u32 {
    // SAFETY: the caller's promise.
    let Some(Scratch { walk, interpreter, record, .. }) = (unsafe { maps::callers_scratch() }) else { return 0 };
    let step =
        jits::step(&interpreter.plan, &mut walk.cursor, &mut interpreter.fields, &kernel::read_user, &UserMemory);
    if let Some([stamp, object]) = step.frame.map(JitFrame::to_words) {
        _ = (record.push(stamp), record.push(object));
    }
    step.outcome.map_err(|end| record.header.stack_end = end as u8).is_ok().into()
}

#[inline(always)]
fn find_rule(
    state: &mut WalkState,
    known: &mut KnownRules,
    process: &ProcessMappings,
    address: u64,
) -> Option<PackedRule> {
    if !state.mapping.contains(address) {
        maps::copy_words(&mut state.mapping, process.find(address)?);
    }
    let mapping = &state.mapping;
    if mapping.table == WalkMapping::NO_TABLE {
        return Some(PackedRule(mapping.offset_or_rule));
    }
    let file_offset = address.wrapping_sub(mapping.start).wrapping_add(mapping.offset_or_rule);
    let place = KnownRules::place(mapping.table, file_offset);
    let slot = known.slot(place.unwrap_or(0), !state.cursor.frame().is_return());
    if place == Some(slot.place) {
        return Some(PackedRule(slot.rule));
    }
    let key = ChunkKey::containing(mapping.table, file_offset);
    if key != state.chunk_key {
        state.chunk = maps::chunk(key)?;
        state.chunk_key = key;
    }
    let rule = state.chunk.find(file_offset, maps::row).filter(|rule| *rule != PackedRule::NOT_LOADED)?;
    // After an eviction, the rows may have been another chunk's.
    if maps::row(EPOCH_SLOT)? == state.epoch {
        *slot = KnownRule { place: place.unwrap_or(0), rule: rule.0 };
    }
    Some(rule)
}
