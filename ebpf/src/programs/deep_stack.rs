//! Sends the stack pages that perf's copy will lack. That copy ends at its size limit, or at the first page that was
//! never touched.

use hotspur_abi::deep_stack::{INNER_PAGES, OUTER_PAGES, PAGE_BYTES};

use crate::access::maps::{Scratch, config};
use crate::access::task::KernelTask;
use crate::access::{kernel, rings};

/// A stack's start that is further than this from the stack pointer must be another stack's.
const MAX_DEPTH: u64 = 64 << 20;

struct StackPages {
    time: u64,
    tid: u32,
    first: u64,
    left_out: u64,
    /// Where perf's copy is expected to end; 0 once a page past it has been found.
    end_of_copy: u64,
}

/// Tells whether user space will have both ends of the stack.
#[inline(always)]
pub fn send_rest(scratch: &Scratch) -> bool {
    let (task, sp) = (KernelTask::current(), scratch.walk.cursor.sampled.sp());
    // The C library keeps a thread's own variables just above its stack. A fiber's stack has no known start.
    let depth = task.first_stack().wrapping_sub(sp).min(task.thread_pointer().wrapping_sub(sp));
    let all = (sp % PAGE_BYTES).wrapping_add(depth) / PAGE_BYTES + 1;
    let pages = all.min(INNER_PAGES + OUTER_PAGES);
    if depth > MAX_DEPTH || !rings::has_room_for_pages(pages) {
        return false;
    }
    let (header, end_of_copy) = (&scratch.record.header, sp.wrapping_add(config().stack_copy_bytes));
    let mut stack = StackPages {
        time: header.time,
        tid: header.tid,
        first: sp - sp % PAGE_BYTES,
        left_out: all - pages,
        end_of_copy,
    };
    kernel::repeat(pages as u32, &mut stack, send_page);
    true
}

extern "C" fn send_page(index: u64, stack: &mut StackPages) -> u64 {
    let index = u64::from(index as u32);
    let page = if index < INNER_PAGES { index } else { index.wrapping_add(stack.left_out) };
    let address = stack.first.wrapping_add(page.wrapping_mul(PAGE_BYTES));
    if address.wrapping_add(PAGE_BYTES) <= stack.end_of_copy && kernel::read_user(address).is_some() {
        return 0;
    }
    stack.end_of_copy = 0;
    if rings::send_stack_page(stack.time, stack.tid, address).is_some() { 0 } else { 1 }
}
