//! What lies at the addresses of a process's branch records.

use std::sync::Arc;

use hotspur_abi::sample::Frame;
use hotspur_profile::{Block, Site};

use super::Binaries;
use super::branches::Code;
use super::kernel_frames::KernelFrames;
use crate::process::Process;

pub struct ProcessCode<'a> {
    pub process: &'a mut Process,
    pub binaries: &'a mut Binaries,
    pub kernel: &'a mut KernelFrames,
    pub batch: u64,
}

impl Code for ProcessCode<'_> {
    fn site(&mut self, address: u64) -> Option<Site> {
        let process = &mut *self.process;
        let location = match process.mappings.find(address) {
            Some(mapping) => match self.binaries.behind(mapping, &process.relatives) {
                Some(binary) => return Some(binary.site(mapping.offset_of(address))),
                None => {
                    process.jit.refresh(process.pid, &process.relatives, self.batch);
                    process.jit.location(Frame::interrupted(address))
                }
            },
            None if address.cast_signed() < 0 => {
                let mut named = Vec::new();
                self.kernel.name(&[address], &mut named);
                named.pop()?
            }
            None => return None,
        };
        Some(Site { location, link_address: None })
    }

    fn block(&mut self, address: u64, start: Site, end: Site) -> Option<Arc<Block>> {
        let mapping = self.process.mappings.find(address);
        match mapping.and_then(|mapping| self.binaries.behind(mapping, &self.process.relatives)) {
            Some(binary) => binary.block(start, end),
            None => Some(Arc::new(Block { start, end, shape: None })),
        }
    }
}
