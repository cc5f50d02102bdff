//! Names a sample's user frames, as far as the answers are there.

use std::sync::{Arc, LazyLock};
use std::task::Poll;

use hotspur_abi::sample::Frame;
use hotspur_profile::{BinaryId, Location};

use super::process_code::ProcessCode;

static UNMAPPED: LazyLock<Arc<BinaryId>> = LazyLock::new(|| Arc::new(BinaryId::unmapped()));

pub struct UserFrameNames {
    /// A chain of frame pointers may hold addresses of no code. Any other stack ends at one.
    keeps_unmapped: bool,
    /// How many frames are in the stack.
    named: usize,
    /// The frame at which it last had to wait.
    waited_at: Option<usize>,
}

impl UserFrameNames {
    pub fn new(keeps_unmapped: bool) -> Self {
        Self { keeps_unmapped, named: 0, waited_at: None }
    }

    /// Past the first frame that must wait it still asks for the others, so that one job answers them all.
    pub fn add(&mut self, frames: &[Frame], code: &mut ProcessCode, stack: &mut Vec<Arc<Location>>) -> Poll<()> {
        let mut rest = &frames[self.named..];
        stack.reserve_exact(rest.len() + 1);
        while let Some(first) = rest.first().filter(|_| !code.is_pending || self.waited_at != Some(self.named)) {
            let Some(mapping) = code.process.mappings.find(first.instruction()) else {
                if !self.keeps_unmapped {
                    break;
                }
                self.push(Some(Location::new(Some(UNMAPPED.clone()), first.address(), Vec::new())), code, stack);
                rest = &rest[1..];
                continue;
            };
            let len = rest.iter().take_while(|frame| mapping.addresses.contains(&frame.instruction())).count();
            let run = rest.split_off(..len).unwrap_or_default();
            let Some(source) = code.now(|code| code.source(mapping)) else { continue };
            for frame in run {
                self.push(code.now(|code| code.location(*frame, mapping, &source)), code, stack);
            }
        }
        self.waited_at = Some(self.named);
        if code.is_pending { Poll::Pending } else { Poll::Ready(()) }
    }

    fn push(&mut self, location: Option<Arc<Location>>, code: &ProcessCode, stack: &mut Vec<Arc<Location>>) {
        if let Some(location) = location.filter(|_| !code.is_pending) {
            stack.push(location);
            self.named += 1;
        }
    }
}
