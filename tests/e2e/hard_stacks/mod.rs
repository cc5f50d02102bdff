//! Stacks through hand-written and undescribed code, fibers and moved code, and those of processes that have just begun.

pub mod arm64;
mod cases;
mod real_programs;
mod single_steps;

use crate::harness::Program;

/// It calls the assembly of OpenSSL, OpenBLAS, GMP and x264.
fn library_caller() -> Program {
    Program::new("assembly.c").flags(&["-Wl,--no-as-needed", "-lcrypto", "-lopenblas", "-lgmp", "-lx264"])
}

fn cpu_has(flag: &str) -> bool {
    std::fs::read_to_string("/proc/cpuinfo").unwrap().split_whitespace().any(|word| word == flag)
}
