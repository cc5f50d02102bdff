//! Joins samples with their deferred user call chains.
//!
//! From Linux 6.19, a sample's chain can end in a cookie. The user part follows in a record of its own, with the same
//! cookie, when the thread returns to user code. All samples of one stay in the kernel share it.

use std::rc::Rc;

use hotspur_abi::sample::Frame;
use hotspur_pipeline::records::perf::RecordFields;
use hotspur_pipeline::records::{RawSample, Record, RecordKind, UserStack};
use rustc_hash::FxHashMap;

/// The kernel's own walk ends before this.
const MAX_FRAMES: usize = 512;
/// If more bytes than this are waiting, all waiting samples go on without their user chains.
const MAX_BYTES: usize = 64 << 20;

pub struct DeferredChain {
    tid: u32,
    cookie: u64,
    frames: Rc<[Frame]>,
}

impl DeferredChain {
    pub fn parse(mut body: RecordFields, tid: u32) -> Option<Self> {
        let (cookie, len) = (body.u64()?, body.u64()?);
        let mut addresses = body.part(len.checked_mul(8)?)?.words().take(MAX_FRAMES);
        let leaf = addresses.next().map(Frame::interrupted);
        Some(Self { tid, cookie, frames: leaf.into_iter().chain(addresses.map(Frame::returning_to)).collect() })
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&*self.frames)
    }
}

/// A record that is ready to be handed on, with its deferred chain. Any number of samples can share a chain, so each
/// gets its copy only when it is used.
pub struct Due(Record, Option<Rc<[Frame]>>);

impl Due {
    pub fn new(time: u64, kind: RecordKind) -> Self {
        Self(Record { time, kind }, None)
    }

    pub fn into_record(self) -> Record {
        let Self(mut record, chain) = self;
        if let (RecordKind::Sample(RawSample { user_stack: UserStack::Chain(frames), .. }), Some(chain)) =
            (&mut record.kind, chain)
        {
            // A sample that struck in user code has its leaf already.
            frames.extend(chain.iter().skip(frames.len()));
        }
        record
    }
}

/// A thread's latest stay in the kernel.
#[derive(Default)]
struct Stay {
    cookie: u64,
    /// Kept after it has arrived, since a sample can still strike between the kernel's walk and the return to user
    /// code.
    chain: Option<Rc<[Frame]>>,
    waiting: Vec<RawSample>,
    bytes: usize,
}

/// Holds samples until their chains arrive. Records come in time order, and a held sample takes the time of its
/// release, so they also leave in order.
#[derive(Default)]
pub struct Deferred {
    by_thread: FxHashMap<u32, Stay>,
    bytes: usize,
}

impl Deferred {
    pub fn add_sample(&mut self, time: u64, cookie: u64, sample: RawSample, due: &mut Vec<Due>) {
        let bytes = size_of::<RawSample>() + sample.footprint();
        let stay = self.stay(time, sample.tid, cookie, bytes, due);
        stay.waiting.push(sample);
        if stay.chain.is_some() {
            stay.release(time, due);
        }
    }

    pub fn add_chain(&mut self, time: u64, chain: DeferredChain, due: &mut Vec<Due>) {
        let stay = self.stay(time, chain.tid, chain.cookie, chain.footprint(), due);
        stay.chain = Some(chain.frames);
        stay.release(time, due);
    }

    /// Releases a thread's waiting samples without their chain, which will not come.
    pub fn give_up(&mut self, time: u64, tid: u32, due: &mut Vec<Due>) {
        if let Some(mut stay) = self.by_thread.remove(&tid) {
            self.bytes -= stay.bytes;
            stay.release(time, due);
        }
    }

    pub fn give_up_all(&mut self, time: u64, due: &mut Vec<Due>) {
        std::mem::take(self).by_thread.into_values().for_each(|mut stay| stay.release(time, due));
    }

    /// The thread's stay with this cookie, charged with `bytes` more. An earlier stay of the thread is given up.
    fn stay(&mut self, time: u64, tid: u32, cookie: u64, bytes: usize, due: &mut Vec<Due>) -> &mut Stay {
        let bytes = size_of::<Stay>() + bytes;
        if self.bytes + bytes > MAX_BYTES {
            self.give_up_all(time, due);
        } else if self.by_thread.get(&tid).is_some_and(|stay| stay.cookie != cookie) {
            self.give_up(time, tid, due);
        }
        // Most stays have one sample, and a list would start with room for four.
        let new = || Stay { cookie, waiting: Vec::with_capacity(1), ..Stay::default() };
        let stay = self.by_thread.entry(tid).or_insert_with(new);
        stay.bytes += bytes;
        self.bytes += bytes;
        stay
    }
}

impl Stay {
    fn release(&mut self, time: u64, due: &mut Vec<Due>) {
        let joined = |sample| Due(Record { time, kind: RecordKind::Sample(sample) }, self.chain.clone());
        due.extend(std::mem::take(&mut self.waiting).into_iter().map(joined));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_chains_memory_stays_bounded_and_no_sample_is_lost() {
        let (mut deferred, mut due, mut passed) = (Deferred::default(), Vec::new(), 0);
        for tid in 0..200 {
            let sample = RawSample {
                tid,
                kernel_stack: vec![0; 1 << 17],
                user_stack: UserStack::Chain(Vec::new()),
                ..RawSample::example()
            };
            deferred.add_sample(0, 1, sample, &mut due);
            passed += std::mem::take(&mut due).len();
            assert!(tid as usize + 1 - passed <= MAX_BYTES >> 20);
        }
        deferred.give_up_all(0, &mut due);
        assert_eq!(passed + due.len(), 200);
    }
}
