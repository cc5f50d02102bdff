//! Turns the bytes of the rings into records.

use hotspur_abi::arch::{Processor, Registers};
use hotspur_abi::config::FEATURE_PRECISE;
use hotspur_abi::jits::JitFrame;
use hotspur_abi::marks::MARK_TARGET;
use hotspur_abi::sample::{self, Frame, StackEnd};
use hotspur_abi::sections::{SampleReader, SampleSection};
use hotspur_abi::waits::WaitEnd;
use hotspur_pipeline::records::perf::{Attribute, RawRecord, SampleFields};
use hotspur_pipeline::records::{
    BranchRecord, FIRST_CONTEXT_MARKER, InterpreterStack, RawSample, Record, RecordKind, StackCopy, ThreadName,
    UserStack,
};
use perf_event_open_sys::bindings as sys;

use super::copies::StampedCopy;
use super::programs::Marks;

const FIRST_KERNEL_ADDRESS: u64 = 1 << 63;

/// A record from a ring. It may still have to be joined with a stack copy, or with the other end of a wait.
pub enum Decoded {
    Complete(Record),
    /// Until its copy is found, a copied stack stands as lost.
    Sample {
        time: u64,
        sample: RawSample,
        copy: Option<AwaitedCopy>,
    },
    WaitEnd(WaitEnd),
}

pub struct AwaitedCopy {
    pub cpu: u32,
    /// For [`StackCopy::chain`].
    pub chain: Vec<Frame>,
    pub red_zone: Vec<u8>,
}

impl Decoded {
    pub fn lacked_a_table(&self) -> bool {
        let Self::Sample { sample, copy, .. } = self else { return false };
        copy.is_some() || matches!(sample.user_stack, UserStack::Walked { end: StackEnd::NotLoaded, .. })
    }

    pub fn woken_thread(&self) -> Option<u32> {
        if let Self::WaitEnd(end) = self { Some(end.tid) } else { None }
    }

    pub fn time(&self) -> u64 {
        match self {
            Self::Complete(Record { time, .. }) | Self::Sample { time, .. } | Self::WaitEnd(WaitEnd { time, .. }) => {
                *time
            }
        }
    }
}

/// What the BPF programs write.
pub fn ring_record(bytes: &[u8]) -> Option<Decoded> {
    if let Ok(end) = bytemuck::try_pod_read_unaligned(bytes) {
        return Some(Decoded::WaitEnd(end));
    }
    let reader = SampleReader::new(bytes)?;
    let header = reader.header;
    let mut words = reader.words(SampleSection::Branches);
    let branches =
        std::iter::from_fn(|| Some(BranchRecord { from: words.next()?, to: words.next()?, flags: words.next()? }));
    let mut branches: Vec<_> = branches.collect();
    let mut measured = reader.words(SampleSection::Weight).map(|word| Some(word).filter(|word| *word != 0));

    let mut kernel_stack: Vec<u64> = reader.words(SampleSection::KernelFrames).collect();
    kernel_stack.retain(is_address);
    let (mut frames, compiled) = user_frames(&reader);
    let user_leaf = (header.ip < FIRST_KERNEL_ADDRESS).then_some(header.ip);
    if header.features & FEATURE_PRECISE != 0 {
        // A precise event's ip is exact, but the stack was taken a few instructions later, perhaps after entering or
        // leaving the kernel. Make the leaf agree with the ip.
        match (user_leaf, kernel_stack.first_mut()) {
            (None, Some(leaf)) => *leaf = header.ip,
            (None, None) => kernel_stack.push(header.ip),
            (Some(_), _) => kernel_stack.clear(),
        }
        if let Some((leaf, ip)) = frames.first_mut().zip(user_leaf) {
            *leaf = Frame::interrupted(ip);
        }
    }
    let user_stack = match header.user_stack {
        sample::USER_KERNEL_THREAD => UserStack::KernelThread,
        sample::USER_NONE => UserStack::None,
        sample::USER_EXCLUDED => UserStack::Excluded,
        sample::USER_WALKED => {
            UserStack::Walked { frames, end: StackEnd::from_code(header.stack_end)?, generation: header.generation }
        }
        sample::USER_COPIED => UserStack::CopyLost { leaf: user_leaf },
        sample::USER_IN_BRANCHES => UserStack::from_call_records(user_leaf, &std::mem::take(&mut branches)),
        _ => return None,
    };
    let sample = RawSample {
        event: header.event.into(),
        pid: header.pid,
        tid: header.tid,
        thread_name: ThreadName(header.thread_name),
        period: header.period,
        kernel_stack,
        user_stack,
        interpreted: interpreter_stack(&reader),
        compiled,
        weight: measured.next().flatten(),
        data_source: measured.next().flatten(),
        link_register: None,
        occurrences: reader.words(SampleSection::Thinning).next().unwrap_or(1).max(1),
        branches,
    };
    let copy = (header.user_stack == sample::USER_COPIED).then(|| {
        let callers =
            reader.words(SampleSection::FramePointerChain).filter(is_address).skip(1).map(Frame::returning_to);
        AwaitedCopy {
            cpu: header.cpu.into(),
            chain: callers.collect(),
            red_zone: reader.words(SampleSection::RedZone).flat_map(u64::to_ne_bytes).collect(),
        }
    });
    Some(Decoded::Sample { time: header.time, sample, copy })
}

/// An event that asks for call chains, as a precise one must, has a context marker before each part of them.
fn is_address(entry: &u64) -> bool {
    *entry < FIRST_CONTEXT_MARKER
}

fn user_frames(reader: &SampleReader) -> (Vec<Frame>, Vec<(usize, JitFrame)>) {
    let mut words = reader.words(SampleSection::UserFrames);
    let (mut frames, mut compiled) = (Vec::with_capacity(words.len()), Vec::new());
    while let Some(word) = words.next() {
        match JitFrame::from_words(word, || words.next()) {
            Some(named) => compiled.extend(frames.len().checked_sub(1).map(|index| (index, named))),
            None => frames.push(bytemuck::cast(word)),
        }
    }
    (frames, compiled)
}

fn interpreter_stack(reader: &SampleReader) -> Option<Box<InterpreterStack>> {
    let mut words = Vec::from_iter(reader.words(SampleSection::Interpreter));
    let summary: [u64; 4] = *words.last_chunk()?;
    words.truncate(words.len() - summary.len());
    let anchor_frame = reader.words(SampleSection::AnchorFrame).next().map(|index| index as usize);
    Some(Box::new(InterpreterStack { words, summary: bytemuck::cast(summary), anchor_frame }))
}

/// How many bits this kernel's user addresses have. It puts stacks near the top, so any variable shows that.
pub fn address_bits() -> u32 {
    let variable = 0_u8;
    usize::BITS - (&raw const variable).addr().leading_zeros()
}

pub fn stack_copy(raw: RawRecord, event: &Attribute) -> Option<StampedCopy> {
    let sample = SampleFields::parse((raw.kind == sys::PERF_RECORD_SAMPLE).then_some(raw.body)?, event)?;
    let registers = Registers::from_perf(Processor::NATIVE, |number| sample.user_register(event, number));
    let stack = registers.filter(|registers| registers.ip() != 0).map_or(UserStack::None, |mut registers| {
        registers.address_bits = address_bits();
        let (bytes, is_partial) = (sample.stack.into(), sample.is_stack_partial);
        UserStack::Copied(Box::new(StackCopy { registers, bytes, is_partial, chain: Vec::new(), more: Vec::new() }))
    });
    Some(StampedCopy { time: sample.time?, thread: sample.tid, stack })
}

/// `None` for a record that is of no interest. `is_target` is asked if the record is about a process.
pub fn side_band(raw: RawRecord, event: &Attribute, is_target: impl FnOnce() -> bool) -> Option<Record> {
    // Pid 0 is outside our namespace.
    let is_wanted = || raw.kind == sys::PERF_RECORD_KSYMBOL || (pid_and_parent(raw).0 != 0 && is_target());
    let kind = match raw.kind {
        sys::PERF_RECORD_LOST => RecordKind::SideBandLost,
        _ => is_wanted().then_some(raw)?.side_band()??,
    };
    Some(Record { time: event.time_in_trailer(raw.body)?, kind })
}

/// Whether a side-band record is about a process that is marked as a target.
pub fn is_of_marked(raw: RawRecord, marks: &Marks) -> bool {
    let (pid, parent) = pid_and_parent(raw);
    // The kernel writes a fork's record before the child gets its mark.
    if raw.kind == sys::PERF_RECORD_FORK { marks.get(parent) != 0 } else { marks.get(pid) == MARK_TARGET }
}

/// The second number is the parent only in the record of a fork or an exit.
fn pid_and_parent(RawRecord { mut body, .. }: RawRecord) -> (u32, u32) {
    (body.u32().unwrap_or(0), body.u32().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use hotspur_abi::sample::SampleHeader;
    use hotspur_abi::sections::SampleWriter;

    use super::*;

    const KERNEL_LEAF: u64 = 0xffff_ffff_8100_0000;
    const BRANCHES: [BranchRecord; 2] = [
        BranchRecord { from: 0x4010, to: 0x5000, flags: 9 << 4 | 1 },
        BranchRecord { from: 0x3010, to: 0x4000, flags: 2 },
    ];

    /// The bytes that the BPF program sends.
    fn record(header: SampleHeader, kernel: &[u64], user: &[Frame]) -> Vec<u8> {
        weighed_record(header, kernel, user, &[])
    }

    fn weighed_record(header: SampleHeader, kernel: &[u64], user: &[Frame], weight: &[u64]) -> Vec<u8> {
        let mut writer = SampleWriter::zeroed();
        writer.header = SampleHeader { period: 1000, ..header };
        let branches = BRANCHES.map(|branch| [branch.from, branch.to, branch.flags]);
        for (section, words) in [
            (SampleSection::KernelFrames, kernel),
            (SampleSection::UserFrames, bytemuck::cast_slice(user)),
            (SampleSection::Weight, weight),
            (SampleSection::Branches, branches.as_flattened()),
        ] {
            words.iter().for_each(|word| writer.push(*word).unwrap());
            writer.close(section);
        }
        writer.bytes().to_vec()
    }

    fn walked() -> SampleHeader {
        SampleHeader {
            ip: 0x5008,
            user_stack: sample::USER_WALKED,
            stack_end: StackEnd::TooDeep as u8,
            ..SampleHeader::zeroed()
        }
    }

    fn decoded(bytes: &[u8]) -> RawSample {
        let Some(Decoded::Sample { sample, .. }) = ring_record(bytes) else { panic!("not a sample") };
        sample
    }

    #[test]
    fn frames_and_branches_are_told_apart_and_context_markers_dropped() {
        let sample = decoded(&record(walked(), &[-128_i64 as u64, KERNEL_LEAF], &[Frame::returning_to(0x4000)]));
        assert_eq!(
            (sample.period, &sample.kernel_stack[..], &sample.branches[..]),
            (1000, &[KERNEL_LEAF][..], &BRANCHES[..])
        );
        assert_eq!((sample.weight, sample.data_source, sample.occurrences), (None, None, 1));
        let UserStack::Walked { frames, end, .. } = sample.user_stack else { panic!("not walked") };
        assert_eq!((frames, end), (vec![Frame::returning_to(0x4000)], StackEnd::TooDeep));
    }

    #[test]
    fn a_copys_callers_lack_the_leaf_with_or_without_a_context_marker() {
        for chain in [&[0x5008, 0x4015, 0x3015][..], &[-512_i64 as u64, 0x5008, 0x4015, 0x3015]] {
            let mut writer = SampleWriter::zeroed();
            writer.header.user_stack = sample::USER_COPIED;
            chain.iter().for_each(|word| writer.push(*word).unwrap());
            writer.close(SampleSection::FramePointerChain);
            let Some(Decoded::Sample { copy: Some(copy), .. }) = ring_record(writer.bytes()) else { panic!("no copy") };
            assert_eq!(copy.chain, [0x4015, 0x3015].map(Frame::returning_to));
        }
    }

    #[test]
    fn a_precise_sample_has_its_weight_at_the_events_own_instruction() {
        let header = SampleHeader { features: FEATURE_PRECISE, ..walked() };
        let user = [Frame::interrupted(0x5020), Frame::returning_to(0x4015)];
        let sample = decoded(&weighed_record(header, &[], &user, &[249, 0x142]));
        assert_eq!((sample.weight, sample.data_source, sample.period), (Some(249), Some(0x142), 1000));
        let UserStack::Walked { frames, .. } = sample.user_stack else { panic!("not walked") };
        assert_eq!(frames, [Frame::interrupted(0x5008), Frame::returning_to(0x4015)]);
    }

    #[test]
    fn a_precise_sample_stays_on_its_own_side_of_the_kernels_border() {
        let (header, user) = (SampleHeader { features: FEATURE_PRECISE, ..walked() }, [Frame::interrupted(0x5020)]);
        assert!(decoded(&record(header, &[KERNEL_LEAF], &user)).kernel_stack.is_empty());
        let sample = decoded(&record(SampleHeader { ip: KERNEL_LEAF, ..header }, &[], &user));
        let UserStack::Walked { frames, .. } = sample.user_stack else { panic!("not walked") };
        assert_eq!((sample.kernel_stack, frames), (vec![KERNEL_LEAF], user.to_vec()));
    }

    #[test]
    fn a_section_of_a_later_kind_changes_nothing() {
        let mut bytes = record(walked(), &[KERNEL_LEAF], &[Frame::returning_to(0x4000)]);
        let plain = format!("{:?}", decoded(&bytes));
        let (words, place) = ([2 << 32 | 999_u64, 1, 2], size_of::<SampleHeader>());
        let mut header: SampleHeader = bytemuck::pod_read_unaligned(&bytes[..place]);
        header.section_words += 3;
        bytes.splice(..place, [bytemuck::bytes_of(&header), bytemuck::bytes_of(&words)].concat());
        assert_eq!(format!("{:?}", decoded(&bytes)), plain);
    }

    #[test]
    fn a_sample_cut_anywhere_is_no_sample() {
        let bytes = record(walked(), &[KERNEL_LEAF], &[Frame::returning_to(0x4000)]);
        assert!((0..bytes.len()).all(|len| !matches!(ring_record(&bytes[..len]), Some(Decoded::Sample { .. }))));
    }
}
