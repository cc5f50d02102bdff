//! Rules for Go code. Its table has the frame size at every instruction, which frame pointers alone get
//! wrong in prologues and in leaves that have no frame.

use hotspur_abi::arch::Rule;

use super::Canvas;
use crate::{Architecture, GoTable};

/// These leave their goroutine for good, and start afresh on the thread's own stack.
const SCHEDULER_ENTRIES: [&str; 2] = ["runtime.mcall", "runtime.morestack"];
/// Functions that switch stacks for good: `gogo` resumes a goroutine, and `runtime.clone` starts a thread.
const DEPARTURES: [&str; 2] = ["gogo", "runtime.clone"];
/// The program's entry, and where a signal's handler returns to. Go marks `sigtramp` as a root, since handlers have a
/// stack of their own, but not these.
const UNMARKED_ROOTS: [&str; 5] =
    ["_rt0_amd64_linux", "_rt0_amd64", "_rt0_arm64_linux", "runtime.sigreturn", "runtime.sigreturn__sigaction"];

pub fn paint(architecture: &dyn Architecture, table: &GoTable, canvas: &mut Canvas) {
    for function in table.functions_in(canvas.addresses.clone()) {
        if function.is_top_frame()
            || function.is_one_of(&UNMARKED_ROOTS)
            || (function.writes_sp() && function.is_one_of(&SCHEDULER_ENTRIES))
        {
            canvas.paint(function.range(), Rule::Root.pack());
        } else if function.is_one_of(&DEPARTURES) && function.sp_deltas().all(|(_, delta)| delta == 0) {
            canvas.paint(function.range(), Rule::Unsupported.pack());
            architecture.paint_go_departure(&function, canvas);
        } else if function.writes_sp() && function.sp_deltas().all(|(_, delta)| delta == 0) {
            canvas.paint(function.range(), Rule::Unsupported.pack());
        } else {
            architecture.paint_go(&function, canvas);
        }
    }
}
