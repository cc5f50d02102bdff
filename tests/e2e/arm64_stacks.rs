//! Stacks are whole on arm64 in each compiled language, with and without signed return addresses.

use std::path::PathBuf;

use crate::harness::{DecodedStack, Program, Record};
use crate::whole_stacks::{reaches_root, stripped_go_program};

/// The flags only add instructions that a CPU without pointer authentication skips, so both guests run the same files.
/// Debian 13's libraries are built this way too. Go signs nothing, and neither does stable Rust.
fn signing(source: &str) -> Program {
    Program::new(source).flags(&["-mbranch-protection=standard"])
}

fn go_with_c() -> Program {
    Program::new("with_c.go").env("CGO_ENABLED", "1").env("CGO_CFLAGS", "-O2 -mbranch-protection=standard")
}

pub fn programs() -> Vec<PathBuf> {
    let all = [signing("situations.c"), signing("shapes.cpp"), Program::new("collections.rs"), go_with_c()];
    all.map(|program| program.build()).into()
}

/// The time before the program has replaced the child of `record` is left out. That child loses its memory, and with it
/// its stack, and under emulation this is a noticeable part of a short run.
#[track_caller]
fn assert_whole(
    options: &[&str],
    program: Program,
    arguments: &[&str],
    is_whole: impl Fn(&DecodedStack) -> bool,
    typical: &str,
) {
    let recording = Record::new().options(options).command(program.command().args(arguments));
    let profile =
        recording.profile.filter(|stack| stack.label("thread") != "hotspur" && !stack.has(&["load_elf_binary"]));
    profile.assert_share(0.99, is_whole);
    profile.assert_share(0.5, |stack| stack.functions().iter().any(|function| function.starts_with(typical)));
}

fn check_languages(path: &str) {
    let options = ["--unwind", path, "-F", "499"];
    let situations =
        ["0.1", "callback", "in_handler", "plt", "vdso", "system_call", "variable_frame", "last_call", "thread"];
    assert_whole(&options, signing("situations.c"), &situations, reaches_root, "main");
    assert_whole(&options, signing("shapes.cpp"), &[], reaches_root, "shapes::work");
    assert_whole(&options, Program::new("collections.rs"), &[], reaches_root, "collections::work");
    // Go's stacks lie in its heap, so each copy has the full size. At a higher rate they overfill the agent's queue
    // while the unoptimised build reads Go's tables.
    assert_whole(
        &["--unwind", path, "-F", "199"],
        stripped_go_program(),
        &[],
        DecodedStack::is_whole,
        "main.sortWords",
    );
}

mod arm64 {
    use std::process::Command;

    use super::*;
    use crate::harness::{Agent, Process};

    #[test]
    #[ignore = "runs in the guests"]
    fn c_cpp_rust_and_go_are_whole_on_both_paths() {
        check_languages("kernel");
        check_languages("user");
    }

    #[test]
    #[ignore = "runs in the guests"]
    fn debians_sqlite3_is_whole() {
        let query = "with recursive n(i) as (select 1 union all select i + 1 from n)
                     select count(distinct printf('%x', i * 7919 % 10007)) from n";
        let sqlite3 = Process::spawn(Command::new("/usr/bin/sqlite3").args([":memory:", query]));
        let profile = Record::new().options(&["-F", "499"]).pid(sqlite3.pid(), "1s").profile;
        profile.assert_share(0.99, reaches_root);
        profile.assert_share(0.9, |stack| stack.has(&["sqlite3_step"]));
    }

    /// Only the kernel can, since the way back is in the goroutine's record, which is on the heap.
    #[test]
    #[ignore = "runs in the guests"]
    fn the_kernel_follows_c_back_to_the_goroutine_that_called_it() {
        let program = Process::spawn(go_with_c().command().arg("endless"));
        let agent = Agent::on(&[&program], "");
        agent.warm_up();
        let profile = agent.profile(1);
        profile.assert_share(0.99, DecodedStack::is_whole);
        profile.assert_share(0.9, |stack| stack.has(&["runtime.main", "main.main", "runtime.asmcgocall", "in_c"]));
    }
}

mod arm64_plain {
    #[test]
    #[ignore = "runs in the guests"]
    fn c_cpp_rust_and_go_are_whole() {
        super::check_languages("auto");
    }
}
