//! The records about processes and code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use perf_event_open_sys::bindings as sys;

use super::{Context, RawRecord};
use crate::records::{Inode, MappedCode, RecordKind};

/// A flag whose meaning depends on the record's type: a mapping of data, a name set by exec, or a fork that perf made
/// up for a running process.
const VARIANT: u16 = 1 << 13;
const HAS_BUILD_ID: u16 = 1 << 14;

impl RawRecord<'_> {
    /// What it tells the pipeline, if anything. The outer `None` is for a damaged record.
    pub fn side_band(self) -> Option<Option<RecordKind>> {
        let Self { kind, misc, mut body } = self;
        let is_variant = misc & VARIANT != 0;
        Some(match kind {
            sys::PERF_RECORD_MMAP | sys::PERF_RECORD_MMAP2 if !is_variant => {
                let (pid, _tid, start, len, file_offset) =
                    (body.u32()?, body.u32()?, body.u64()?, body.u64()?, body.u64()?);
                let (mut inode, mut build_id) = (Inode::default(), &[][..]);
                if kind == sys::PERF_RECORD_MMAP2 {
                    let mut identity = body.part(32)?;
                    if misc & HAS_BUILD_ID != 0 {
                        let len = identity.bytes(4)?[0].min(20);
                        build_id = identity.bytes(len.into())?;
                    } else {
                        let device = rustix::fs::makedev(identity.u32()?, identity.u32()?);
                        inode = Inode { device, number: identity.u64()? };
                    }
                }
                let (addresses, name) = (start..start.saturating_add(len), OsStr::from_bytes(body.text()).into());
                let mapped =
                    MappedCode { addresses, file_offset, name, inode, build_id: build_id.into(), is_moved: false };
                match Context::of(misc) {
                    Context::Kernel => Some(RecordKind::KernelMap(mapped)),
                    Context::User => Some(RecordKind::Map { pid, mapped }),
                    Context::Other => None,
                }
            }
            sys::PERF_RECORD_COMM => is_variant.then_some(RecordKind::Exec { pid: body.u32()? }),
            sys::PERF_RECORD_FORK => {
                let (pid, parent, tid) = (body.u32()?, body.u32()?, body.u32()?);
                (pid == tid && pid != parent && !is_variant).then_some(RecordKind::Fork { pid, parent })
            }
            sys::PERF_RECORD_EXIT => {
                let (pid, _parent, tid) = (body.u32()?, body.u32()?, body.u32()?);
                (pid == tid).then_some(RecordKind::Exit { pid })
            }
            sys::PERF_RECORD_KSYMBOL => {
                let (address, len, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
                Some(match flags & 1 {
                    0 => {
                        RecordKind::KernelCodeAdded { address, len, name: String::from_utf8_lossy(body.text()).into() }
                    }
                    _ => RecordKind::KernelCodeRemoved { address },
                })
            }
            _ => None,
        })
    }
}
