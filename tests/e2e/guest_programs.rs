//! The programs that tests in guests profile. A guest has no compiler, so they are built before it boots.

use std::path::{Path, PathBuf};

use crate::harness::{IS_ARM64, Program};
use crate::interpreters::portable::minimal_python;
use crate::jits::minimal_node;
use crate::lifetimes::{LIBRARIES, PROGRAMS, twins};
use crate::whole_stacks::stripped_go_program;

#[test]
fn build() {
    let plain =
        ["brief.c", "deep.c", "family.c", "late_kernel_code.c", "situations.c", "split.c", "waits.c", "with_pid.c"];
    let plain = plain.map(|source| Program::new(source).build());
    let own = if IS_ARM64 { for_arm64() } else { minimal_python() };
    let others = [own, minimal_node(), vec![stripped_go_program().build()]].concat();
    plain.iter().chain(&twins(PROGRAMS)).chain(&twins(LIBRARIES)).chain(&others).for_each(|path| announce(path));
}

/// What only arm64 guests get.
fn for_arm64() -> Vec<PathBuf> {
    [
        crate::arm64_machines::programs(),
        crate::jits::java::arm64::programs(),
        crate::hard_stacks::arm64::programs(),
        crate::arm64_stacks::programs(),
        vec![crate::counters::program()],
    ]
    .concat()
}

/// Only the guest of `one_kernel` tests gets these, since they slow its boot.
#[test]
fn build_large() {
    announce(&Program::new("giant.c").build());
}

fn announce(program: &Path) {
    assert!(program.is_file());
    // `cargo xtask vm` reads this line.
    println!("built: {}", program.display());
}
