//! Generators, tasks, greenlets and fibers show what is running, and not what is suspended.

use super::ScriptLanguage::{Php, Python, Ruby};
use super::script::{on_thread, record};
use super::{TestScript, TestedRuntime};
use crate::harness::{DecodedProfile, DecodedStack, provided};

/// Their stacks may or may not show who resumed them.
#[track_caller]
fn assert_turns(script: &TestScript, profile: &DecodedProfile) {
    let name = |function| format!("{}{function}", script.runtime.language.pick(["", "Object#", ""]));
    for (running, suspended) in [("first", "second"), ("second", "first")] {
        let turn = on_thread(profile, running);
        turn.assert_share(0.9, |stack| stack.has(&[&name(running), &name("spin")]));
        turn.assert_none(|stack| stack.has(&[&name(suspended), &name("spin")]));
    }
}

#[test]
fn python_generators() {
    for script in TestScript::on_all(Python, "generators") {
        let [first, second] = ["first", "second"].map(|consumer| ["<module>", consumer, "delegate", "produce", "spin"]);
        script.assert_stacks(&record(&mut script.command()), &[&first, &second]);
    }
}

#[test]
fn asyncio() {
    for script in TestScript::on_all(Python, "tasks") {
        let [first, second] =
            ["first", "second"].map(|task| ["<module>", "BaseEventLoop.run_forever", task, "step", "spin"]);
        let profile = record(&mut script.command());
        // The event loop takes a little.
        profile.assert_share(0.85, |stack| stack.has(&["spin"]));
        script.assert_stacks(&profile.filter(|stack| stack.has(&["spin"])), &[&first, &second]);
    }
}

#[test]
fn greenlets() {
    let script = TestScript::new(&TestedRuntime::debians(Python), "greenlets");
    assert_turns(&script, &record(script.command().env("PYTHONPATH", provided("python-libraries"))));
}

#[test]
fn ruby_fibers() {
    for script in TestScript::on_all(Ruby, "fibers") {
        let profile = record(&mut script.command());
        assert_turns(&script, &profile);
        profile.filter(|stack| stack.has(&["Object#spin"])).assert_share(0.98, DecodedStack::is_whole);
    }
}

#[test]
fn php_fibers() {
    for script in TestScript::on_all(Php, "fibers").iter().filter(|script| script.runtime.version >= (8, 1)) {
        let profile = record(&mut script.command());
        assert_turns(script, &profile);
        let in_library = on_thread(&profile, "third").filter(|stack| stack.has(&["third", "cpu_seconds"]));
        in_library.assert_share(0.1, |stack| stack.frames.iter().any(|frame| frame.binary.contains("libc.so")));
        in_library.assert_none(|stack| {
            let mut called = stack.frames.iter().skip_while(|frame| !frame.binary.contains("libc.so"));
            called.any(|frame| frame.function == "third")
        });
    }
}

#[test]
fn php_generators() {
    for script in TestScript::on_all(Php, "generators") {
        let profile = record(&mut script.command());
        // PHP resumes the innermost generator directly, so the one that delegates to it may be left out.
        let is_resumed_by = |stack: &_, consumer| {
            [&["delegate"][..], &[]].into_iter().any(|between| {
                script.explains(
                    stack,
                    &[&["{main}", consumer, "Generator::next"], between, &["produce", "spin"]].concat(),
                )
            })
        };
        profile.assert_share(0.95, |stack| {
            stack.is_whole() && ["first", "second"].iter().any(|it| is_resumed_by(stack, it))
        });
        for consumer in ["first", "second"] {
            profile.assert_share(0.3, |stack| is_resumed_by(stack, consumer));
        }
    }
}
