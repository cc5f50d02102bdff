//! Rules for Go code. Its table has the frame size at every instruction, which frame pointers alone get
//! wrong in prologues and in leaves that have no frame.

use hotspur_abi::x86_64::Rule;

use crate::GoTable;
use crate::unwind::Canvas;

/// These leave their goroutine for good, and start afresh on the thread's own stack.
const SCHEDULER_ENTRIES: [&str; 2] = ["runtime.mcall", "runtime.morestack"];

pub fn paint(table: &GoTable, canvas: &mut Canvas) {
    for function in table.functions_in(canvas.addresses.clone()) {
        if function.is_top_frame() || (function.writes_sp() && SCHEDULER_ENTRIES.contains(&&*function.name())) {
            canvas.paint(function.range(), Rule::Root.pack());
            continue;
        }
        // Where a function switches stacks, only its frame pointer leads back.
        let switches_stacks = function.writes_sp();
        if switches_stacks && function.sp_deltas().all(|(_, delta)| delta == 0) {
            canvas.paint(function.range(), Rule::Unsupported.pack());
            continue;
        }
        for (addresses, delta) in function.sp_deltas() {
            let rule = match delta {
                0 => Rule::plain_frame(8),
                _ if switches_stacks => Rule::FRAME_POINTER,
                _ => Rule::Linked { bytes: delta.saturating_add(8) },
            };
            canvas.paint(addresses, rule.pack());
        }
    }
}
