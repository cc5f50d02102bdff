//! A recorded sample's stack: from its call chain, its branch records or its stack copy.

use hotspur_abi::arch::{Processor, Registers};
use hotspur_abi::sample::Frame;
use hotspur_pipeline::records::perf::{Attribute, Context, SampleFields};
use hotspur_pipeline::records::{FIRST_CONTEXT_MARKER, StackCopy, UserStack};
use perf_event_open_sys::bindings as sys;

const KERNEL_MARKER: u64 = -128_i64 as u64;
const USER_MARKER: u64 = -512_i64 as u64;
const DEFERRED_MARKER: u64 = -640_i64 as u64;

/// The kernel's part and the user's. `processor` is `None` for one whose stacks we cannot unwind.
pub fn stacks(
    sample: &SampleFields,
    event: &Attribute,
    struck: Context,
    processor: Option<Processor>,
) -> (Vec<u64>, UserStack) {
    let depth = sample.chain.map_or(0, |chain| chain.rest.len() / 8);
    let (mut kernel, mut user, mut context) = (Vec::new(), Vec::with_capacity(depth), struck);
    for entry in sample.chain.into_iter().flat_map(|chain| chain.words()) {
        match (entry, context) {
            (KERNEL_MARKER, _) => context = Context::Kernel,
            (USER_MARKER, _) => context = Context::User,
            (FIRST_CONTEXT_MARKER.., _) => context = Context::Other,
            (_, Context::Kernel) => kernel.push(entry),
            (_, Context::User) => user.push(entry),
            (_, Context::Other) => {}
        }
    }
    let has_no_user_side = struck == Context::Kernel
        && user.is_empty()
        && match sample.user_registers {
            Some((abi, _)) => abi == 0 && !kernel.is_empty(),
            None => event.has_user_chains() && context == Context::Kernel,
        };

    // On a precise event, the chain starts where the interrupt came, a little after the sampled instruction.
    let start_at = |part: &mut Vec<u64>, ip| _ = part.splice(..part.len().min(1), [ip]);
    match (struck, sample.ip) {
        (Context::Kernel, Some(ip)) => start_at(&mut kernel, ip),
        (Context::User, Some(ip)) => {
            kernel.clear();
            start_at(&mut user, ip);
        }
        (Context::Other, _) => return (Vec::new(), UserStack::Chain(Vec::new())),
        (_, None) => {}
    }

    let user_stack = if has_no_user_side {
        UserStack::None
    } else if event.branches(sys::PERF_SAMPLE_BRANCH_CALL_STACK) {
        UserStack::from_call_records(user.first().copied(), &sample.branches)
    } else if let Some(copy) = processor.and_then(|processor| stack_copy(sample, event, processor)) {
        UserStack::Copied(Box::new(copy))
    } else {
        let callers = user.iter().skip(1).map(|address| Frame::returning_to(*address));
        UserStack::Chain(user.first().map(|leaf| Frame::interrupted(*leaf)).into_iter().chain(callers).collect())
    };
    (kernel, user_stack)
}

/// The cookie that a chain ends in if its user part comes later.
pub fn deferred_cookie(sample: &SampleFields) -> Option<u64> {
    let mut end = sample.chain?.last(16)?;
    (end.u64()? == DEFERRED_MARKER).then(|| end.u64())?
}

/// arm64's x30, if it was recorded at the very instruction at which the user's call chain starts.
pub fn link_register(
    sample: &SampleFields,
    event: &Attribute,
    struck: Context,
    processor: Option<Processor>,
) -> Option<u64> {
    if processor != Some(Processor::Aarch64) || event.branches(sys::PERF_SAMPLE_BRANCH_CALL_STACK) {
        return None;
    }
    let interrupted = sample.chain?.words().find(|entry| *entry < FIRST_CONTEXT_MARKER);
    let link = user_register(sample, event, 30).filter(|_| struck != Context::User || interrupted == sample.ip)?;
    Some(Registers::new(Processor::Aarch64, 0, 0).unsigned(link))
}

/// By perf's number for it. `None` also for a 32-bit process.
fn user_register(sample: &SampleFields, event: &Attribute, number: u64) -> Option<u64> {
    sample.user_registers.filter(|(abi, _)| *abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64))?;
    sample.user_register(event, number)
}

fn stack_copy(sample: &SampleFields, event: &Attribute, processor: Processor) -> Option<StackCopy> {
    if sample.stack.is_empty() {
        return None;
    }
    let registers = Registers::from_perf(processor, |number| user_register(sample, event, number))?;
    Some(StackCopy {
        registers,
        bytes: sample.stack.into(),
        is_partial: sample.is_stack_partial,
        chain: Vec::new(),
        more: Vec::new(),
    })
}
