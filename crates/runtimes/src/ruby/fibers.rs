//! The roots of Ruby's fibers on arm64.
//!
//! From 3.3 on, Ruby starts a fiber by returning to its first function, which finds its own address still in the link
//! register. So that function seems to have been called by whichever lies before it. It is not exported, but the code
//! that resumes a fiber takes its address.

use std::ops::Range;

use hotspur_binary::{Inspector, ReferenceKind};

/// The compiler inlines some of the calls from `rb_fiber_resume` to the function that prepares a fiber's stack.
const MAX_DEPTH: usize = 5;
const MAX_FUNCTIONS: usize = 128;
const MAX_FOUND: usize = 16;

/// The functions that may be a fiber's first. A stack shows which one is, by a return address at its start.
pub fn first_functions(file: &Inspector) -> Vec<Range<u64>> {
    let mut visited = Vec::from_iter(file.symbol("rb_fiber_resume").map(|function| (function, 0)));
    let (mut found, mut next) = (Vec::new(), 0);
    while let Some((function, depth)) = visited.get(next).cloned() {
        next += 1;
        for used in file.references(function.clone()).into_iter().filter(|used| !function.contains(&used.target)) {
            let Some(other) = file.function_at(used.target).filter(|other| other.start == used.target) else {
                continue;
            };
            if used.kind == ReferenceKind::Data {
                found.extend((found.len() < MAX_FOUND && !found.contains(&other)).then_some(other));
            } else if depth < MAX_DEPTH && visited.len() < MAX_FUNCTIONS && visited.iter().all(|it| it.0 != other) {
                visited.push((other, depth + 1));
            }
        }
    }
    found
}
