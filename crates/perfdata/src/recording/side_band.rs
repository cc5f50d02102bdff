//! What a recording's records about processes and threads change.

use hotspur_pipeline::records::perf::RawRecord;
use hotspur_pipeline::records::{RawSample, RecordKind, ThreadName};
use perf_event_open_sys::bindings as sys;

use super::deferred::DeferredChain;

/// What a record means: something for the pipeline, or for the names of threads, which samples do not carry.
pub enum Change {
    Record(RecordKind),
    Named {
        tid: u32,
        name: ThreadName,
    },
    Started {
        tid: u32,
        parent: u32,
    },
    Ended {
        tid: u32,
    },
    /// A sample whose user call chain comes later.
    Deferred {
        cookie: u64,
        sample: Box<RawSample>,
    },
    Chain(DeferredChain),
}

/// `None` for a damaged record.
pub fn changes(raw: RawRecord) -> Option<[Option<Change>; 2]> {
    let mut body = raw.body;
    let thread = match raw.kind {
        sys::PERF_RECORD_COMM => {
            let (_pid, tid, mut name) = (body.u32()?, body.u32()?, ThreadName::default());
            name.0.iter_mut().zip(body.text()).for_each(|(ours, byte)| *ours = *byte);
            Some(Change::Named { tid, name })
        }
        sys::PERF_RECORD_FORK => {
            let (_processes, tid, parent) = (body.u64()?, body.u32()?, body.u32()?);
            Some(Change::Started { tid, parent })
        }
        sys::PERF_RECORD_EXIT => Some(Change::Ended { tid: body.after(8)?.u32()? }),
        _ => None,
    };
    Some([thread, raw.side_band()?.map(Change::Record)])
}
