//! Turns the bytes of the rings into records.

use hotspur_abi::arch::Registers;
use hotspur_abi::config::MARK_TARGET;
use hotspur_abi::sample::{self, SampleHeader, StackEnd};
use linux_perf_event_reader::{EventRecord, RawEventRecord, RecordType};

use super::programs::Marks;
use crate::records::{RawSample, Record, RecordKind, StackCopy, ThreadName, UserStack};

/// perf's call chains mark where the kernel's part begins with a number from here up.
const FIRST_CONTEXT_MARKER: u64 = -4095_i64 as u64;

/// What a sample and its stack copy have in common. They share no id, and are stamped moments apart.
#[derive(Clone, Copy, Debug)]
pub struct CopyKey {
    time: u64,
    ip: u64,
    tid: u32,
}

impl CopyKey {
    /// Generous, since a virtual CPU can be paused between the two.
    const NANOS_APART: u64 = 200_000_000;

    /// If a copy was lost, this can pair the sample with the thread's next copy at the same instruction.
    pub fn matches(self, other: Self) -> bool {
        (self.tid, self.ip) == (other.tid, other.ip) && self.time.abs_diff(other.time) < Self::NANOS_APART
    }

    pub fn is_long_before(self, other: Self) -> bool {
        self.time.saturating_add(Self::NANOS_APART) <= other.time
    }
}

/// A sample from the BPF ring. Until its copy is found, a copied stack stands as lost.
pub struct Decoded {
    pub record: Record,
    pub awaited_copy: Option<(u32, CopyKey)>,
}

pub fn sample(bytes: &[u8]) -> Option<Decoded> {
    let (header, frames) = bytes.split_at_checked(size_of::<SampleHeader>())?;
    let header: SampleHeader = bytemuck::pod_read_unaligned(header);
    let (kernel, user) = frames.as_chunks::<8>().0.split_at_checked(header.kernel_frames.into())?;
    let user_stack = match header.user_stack {
        sample::USER_KERNEL_THREAD => UserStack::KernelThread,
        sample::USER_NONE => UserStack::None,
        sample::USER_WALKED => UserStack::Walked {
            frames: user.get(..header.user_frames.into())?.iter().map(|frame| bytemuck::cast(*frame)).collect(),
            end: StackEnd::from_code(header.stack_end)?,
            generation: header.generation,
        },
        sample::USER_COPIED => UserStack::CopyLost { leaf: kernel.is_empty().then_some(header.ip) },
        _ => return None,
    };
    let kernel_stack = kernel.iter().map(|frame| u64::from_ne_bytes(*frame));
    let sample = RawSample {
        event: header.event.into(),
        pid: header.pid,
        tid: header.tid,
        thread_name: ThreadName(header.thread_name),
        period: header.period,
        kernel_stack: kernel_stack.filter(|frame| *frame < FIRST_CONTEXT_MARKER).collect(),
        user_stack,
        weight: None,
        data_source: None,
        occurrences: 1,
        branches: Vec::new(),
    };
    let key = CopyKey { time: header.time, ip: header.ip, tid: header.tid };
    Some(Decoded {
        record: Record { time: header.time, kind: RecordKind::Sample(sample) },
        awaited_copy: (header.user_stack == sample::USER_COPIED).then_some((header.cpu, key)),
    })
}

pub fn stack_copy(raw: &RawEventRecord) -> Option<(CopyKey, UserStack)> {
    let EventRecord::Sample(sample) = raw.parse().ok()? else { return None };
    let key = CopyKey { time: sample.timestamp?, ip: sample.ip?, tid: sample.tid? as u32 };
    let registers = sample.user_regs.and_then(|registers| Registers::from_perf(|number| registers.get(number)));
    let Some((registers, (room, used))) = registers.filter(|registers| registers.ip != 0).zip(sample.user_stack) else {
        return Some((key, UserStack::None));
    };
    let bytes = room.get(0..room.len().min(used as usize))?.as_slice().into_owned();
    let is_partial = bytes.len() == room.len();
    Some((key, UserStack::Copied(Box::new(StackCopy { registers, bytes, is_partial }))))
}

/// Looks only at the pids that start a side-band record. With `marks`, other processes' are dropped.
pub fn is_of_interest(raw: &RawEventRecord, marks: Option<&Marks>) -> bool {
    if matches!(raw.record_type, RecordType::LOST | RecordType::KSYMBOL) {
        return true;
    }
    let mut body = raw.data;
    let mut next = || body.read_u32::<byteorder::NativeEndian>().unwrap_or(0);
    let (pid, parent) = (next(), next());
    // The kernel writes a fork's record before the child gets its mark. Pid 0 is outside our namespace.
    pid != 0
        && marks.is_none_or(|marks| match raw.record_type {
            RecordType::FORK => marks.get(parent) != 0,
            _ => marks.get(pid) == MARK_TARGET,
        })
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use hotspur_abi::sample::Frame;

    use super::*;

    fn walked() -> Vec<u8> {
        let header = SampleHeader {
            time: 5,
            period: 1000,
            pid: 7,
            kernel_frames: 2,
            user_frames: 1,
            user_stack: sample::USER_WALKED,
            stack_end: StackEnd::TooDeep as u8,
            ..SampleHeader::zeroed()
        };
        let frames = [-128_i64 as u64, 0xffff_ffff_8100_0000, bytemuck::cast(Frame::returning_to(0x4000))];
        [bytemuck::bytes_of(&header), bytemuck::cast_slice(&frames)].concat()
    }

    #[test]
    fn a_walked_sample_keeps_its_frames_without_context_markers() {
        let RecordKind::Sample(sample) = sample(&walked()).unwrap().record.kind else { panic!("not a sample") };
        assert_eq!((sample.pid, sample.period, &sample.kernel_stack[..]), (7, 1000, &[0xffff_ffff_8100_0000][..]));
        let UserStack::Walked { frames, end, .. } = sample.user_stack else { panic!("not walked") };
        assert_eq!((frames, end), (vec![Frame::returning_to(0x4000)], StackEnd::TooDeep));
    }

    #[test]
    fn a_record_cut_anywhere_is_refused() {
        let bytes = walked();
        assert!((0..bytes.len()).all(|len| sample(&bytes[..len]).is_none()));
    }
}
