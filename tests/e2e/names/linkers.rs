//! One source gives the same frames, however it is linked.

use std::process::Command;

use crate::harness::{DecodedStack, Program, Record, run};

const CALLS: &[&str] = &["main", "nearby", "far_away", "inlined"];
const SCATTER: &str = "-Wl,--section-start=.text=0x10000000,--section-start=.far=0x20000000";

fn check(linker: &str) {
    for flags in [&["-pie"][..], &["-no-pie"], &["-static"], &["-no-pie", SCATTER]] {
        let program = Program::new("scattered.c").flags(&[&format!("-fuse-ld={linker}")]).flags(flags).build();
        if flags.len() > 1 {
            let segments = run(Command::new("readelf").arg("-lW").arg(&program));
            assert!(segments.matches(" R E ").count() > 1, "{segments}");
        }
        let profile = Record::new().command(Command::new(program).arg("0.2")).profile;
        let places = |stack: &DecodedStack| {
            let own = stack.frames.iter().filter(|frame| frame.file.ends_with("/scattered.c"));
            own.map(|frame| frame.line).collect::<Vec<_>>()
        };
        eprintln!("{flags:?}");
        profile.assert_share(0.9, |stack| stack.is_whole() && stack.has_calls(CALLS) && places(stack) == [11, 8, 6, 4]);
    }
}

#[test]
fn bfd() {
    check("bfd");
}

#[test]
fn gold() {
    check("gold");
}

#[test]
fn lld() {
    check("lld");
}

#[test]
fn mold() {
    check("mold");
}

#[test]
fn stripped_go_is_named_when_position_independent() {
    let program = Program::new("goroutines.go").flags(&["-buildmode=pie", "-ldflags=-s -w"]);
    let profile = Record::new().command(&program.command()).profile;
    profile.assert_share(0.5, |stack| stack.has_calls(&["main.work", "main.sortWords"]));
    profile.assert_share(0.99, |stack| stack.frames.iter().all(|frame| !frame.function.starts_with("goroutines+0x")));
}

#[test]
fn go_and_c_in_one_stripped_binary_keep_apart() {
    for mode in ["-buildmode=exe", "-buildmode=pie"] {
        // Only `in_c` keeps a symbol, as an exported function does.
        let flags = [mode, "-ldflags=-s -w -extldflags=-Wl,--export-dynamic-symbol=in_c"];
        let program = Program::new("with_c.go").env("CGO_ENABLED", "1").flags(&flags);
        let profile = Record::new().command(&program.command()).profile;
        let in_go = |stack: &DecodedStack| stack.has_calls(&["main.main", "main.inGo", "main.inlined"]);
        assert!(profile.seconds(in_go) > 0.03, "{profile}");
        assert!((0.2..0.4).contains(&profile.seconds(|stack| stack.has(&["in_c"]))), "{profile}");
        profile.assert_share(0.9, |stack| stack.has(&["main.inGo"]) != stack.has(&["in_c"]));
    }
}
