//! The shop spends 70% in its own loop and 30% in a C library.

use std::fs;

use super::ScriptLanguage::{self, Php, Python, Ruby};
use super::script::{is_interpreted, start};
use super::{TestScript, TestedRuntime};
use crate::harness::{DecodedFrame, DecodedProfile, DecodedStack, IS_ARM64, Process, Record, assert_near, take_turn};

/// `shop.py` or one of its twins.
pub struct ShopScript {
    pub script: TestScript,
    source: String,
    /// A JIT does not say which line the innermost function is on.
    has_jit: bool,
}

impl ShopScript {
    pub fn new(runtime: &TestedRuntime) -> Self {
        let script = TestScript::new(runtime, "shop");
        Self { source: fs::read_to_string(&script.path).unwrap(), script, has_jit: false }
    }

    /// Whether the stack is in the loop, whoever called `serve`.
    pub fn is_pricing(&self, stack: &DecodedStack) -> bool {
        self.ends_in(stack, "price", "loop")
    }

    pub fn is_packing(&self, stack: &DecodedStack) -> bool {
        self.ends_in(stack, "pack", "library")
    }

    /// Whether a whole stack leads from the top level to either half.
    pub fn is_right(&self, stack: &DecodedStack) -> bool {
        let [top, run, _, _] = self.own_frames(stack)[..] else { return false };
        stack.is_whole()
            && top.function == self.script.runtime.top_level()
            && self.text_of(top.line).ends_with("@run")
            && self.is_call(run, "run", "serve")
            && (self.is_pricing(stack) || self.is_packing(stack))
    }

    /// Whether a whole stack leads to the lines that read the clock and steer. A stack that lacks its innermost function
    /// ends on the line of a call instead.
    fn is_steering(&self, stack: &DecodedStack) -> bool {
        let [top, run, serve, ..] = self.own_frames(stack)[..] else { return false };
        stack.is_whole()
            && self.text_of(top.line).ends_with("@run")
            && self.is_call(run, "run", "serve")
            && self.is_function(serve, "serve")
            && serve.line > serve.start_line
            && !self.text_of(serve.line).contains('@')
    }

    /// Asserts the names and lines of nearly all stacks, and the split.
    #[track_caller]
    pub fn assert_split(&self, profile: &DecodedProfile) {
        profile.assert_share(0.98, |stack| self.is_right(stack) || self.is_steering(stack));
        self.assert_halves(profile);
    }

    #[track_caller]
    pub fn assert_halves(&self, profile: &DecodedProfile) {
        assert_near("the loop's share", profile.share(|stack| self.is_pricing(stack)), 0.7, 0.03);
        assert_near("the library's share", profile.share(|stack| self.is_packing(stack)), 0.3, 0.03);
        let (library, pack) = (self.language().pick(["libz.", "libz.", "libcrypto."]), self.name_of("pack"));
        profile.filter(|stack| self.is_packing(stack)).assert_share(0.9, |stack| {
            let mut below = stack.frames.iter().skip_while(|frame| frame.function != pack);
            below.any(|frame| frame.binary.contains(library))
                && self.built_in().is_none_or(|built_in| stack.has_calls(&[&pack, built_in]))
        });
    }

    fn language(&self) -> ScriptLanguage {
        self.script.runtime.language
    }

    /// What `pack` calls. Only Debian's Python is known to have zlib's module in its own binary.
    fn built_in(&self) -> Option<&'static str> {
        let name = self.language().pick(["zlib.compress", "Zlib::Deflate.deflate", "openssl_digest"]);
        (self.language() != Python || self.script.runtime.is_debians()).then_some(name)
    }

    fn name_of(&self, function: &str) -> String {
        let owners =
            if ["price", "pack"].contains(&function) { ["Shop.", "Shop#", "Shop::"] } else { ["", "Object#", ""] };
        self.script.runtime.spelling(&format!("{}{function}", self.language().pick(owners))).into()
    }

    /// Ruby's backtraces give a built-in its caller's file.
    fn own_frames<'a>(&self, stack: &'a DecodedStack) -> Vec<&'a DecodedFrame> {
        let is_own = |frame: &&DecodedFrame| self.script.owns(frame) && Some(&*frame.function) != self.built_in();
        stack.frames.iter().filter(is_own).collect()
    }

    fn ends_in(&self, stack: &DecodedStack, method: &str, marker: &str) -> bool {
        let [.., serve, last] = self.own_frames(stack)[..] else { return false };
        let is_approximate = self.has_jit && method == "price";
        self.is_call(serve, "serve", method)
            && if is_approximate { self.is_function(last, method) } else { self.is_call(last, method, marker) }
    }

    fn is_function(&self, frame: &DecodedFrame, function: &str) -> bool {
        let definition = format!("{} {function}", self.language().pick(["def", "def", "function"]));
        frame.binary == format!("[{}]", self.language().name())
            && frame.function == self.name_of(function)
            && self.text_of(frame.start_line).contains(&definition)
    }

    fn is_call(&self, frame: &DecodedFrame, function: &str, marker: &str) -> bool {
        self.is_function(frame, function) && self.text_of(frame.line).ends_with(&format!("@{marker}"))
    }

    fn text_of(&self, line: u64) -> &str {
        self.source.lines().nth((line as usize).wrapping_sub(1)).unwrap_or_default()
    }
}

/// `mode` is how the workload must say that it runs: `plain`, `opcache` or `jit`.
#[track_caller]
fn check(runtimes: impl IntoIterator<Item = TestedRuntime>, mode: &str) {
    take_turn();
    for runtime in runtimes {
        check_one(&runtime, mode, 1);
    }
}

/// The shops of Ruby and PHP divide the work of each turn by `shrinkage`.
#[track_caller]
pub fn check_one(runtime: &TestedRuntime, mode: &str, shrinkage: u32) {
    let shop = ShopScript { has_jit: mode == "jit", ..ShopScript::new(runtime) };
    let mut process = Process::spawn(shop.script.command().env("SHOP_SHRINKAGE", shrinkage.to_string()));
    assert_eq!(process.wait_for_line("ready "), mode);
    // On an emulated CPU, the shop gets only about half of a recording's first two seconds.
    let profile = Record::new().pid(process.pid(), if IS_ARM64 { "3s" } else { "2s" }).profile;
    shop.assert_split(&profile);
    // The loop calls nothing, and the interpreter's own frames are hidden.
    profile.filter(|stack| shop.is_pricing(stack)).assert_share(0.97, |stack| {
        stack.frames.iter().rfind(|frame| !frame.is_kernel()).is_some_and(|leaf| shop.script.owns(leaf))
    });
}

fn php_with_opcache(jit: &str) -> impl Iterator<Item = TestedRuntime> {
    TestedRuntime::all(Php).into_iter().map(move |php| php.with_opcache(jit))
}

#[test]
fn python() {
    check(TestedRuntime::all(Python), "plain");
}

#[test]
fn ruby() {
    check(TestedRuntime::all(Ruby), "plain");
}

#[test]
fn ruby_with_yjit() {
    // conda-forge built that one without it.
    let able = TestedRuntime::all(Ruby).into_iter().filter(|ruby| ruby.name != "ruby-3.2");
    check(able.map(|ruby| ruby.with(&["--yjit"])), "jit");
}

#[test]
fn php() {
    check(TestedRuntime::all(Php), "plain");
}

#[test]
fn php_from_opcache() {
    check(php_with_opcache("off"), "opcache");
}

#[test]
fn php_with_the_tracing_jit() {
    check(php_with_opcache("tracing"), "jit");
}

#[test]
fn php_with_the_function_jit() {
    check(php_with_opcache("function"), "jit");
}

#[test]
fn a_recorded_command_has_names_after_its_start() {
    take_turn();
    for language in ScriptLanguage::ALL {
        let shop = ShopScript::new(&TestedRuntime::debians(language));
        let recording = Record::new().command(shop.script.command().arg("2"));
        let measured: f64 = recording.stdout.split_once("packing ").unwrap().1.trim().parse().unwrap();
        // Starting and warming up take the rest.
        recording.profile.assert_share(0.8, |stack| shop.is_right(stack));
        let serving = recording.profile.filter(|stack| shop.is_right(stack));
        assert_near("the library's share", serving.share(|stack| shop.is_packing(stack)), measured, 0.03);
    }
}

#[test]
fn a_stack_has_no_frame_of_another_process() {
    let shops = ScriptLanguage::ALL.map(|language| ShopScript::new(&TestedRuntime::debians(language)));
    let processes = shops.each_ref().map(|shop| start(&mut shop.script.command()));
    let pids = processes.each_ref().map(|process| process.pid().to_string()).join(",");
    let profile = Record::new().run(|record| _ = record.args(["-p", &pids, "-d", "2s"])).profile;
    for (shop, process) in shops.iter().zip(&processes) {
        let (own, binary) =
            (profile.filter(|stack| stack.pid() == process.pid()), format!("[{}]", shop.language().name()));
        own.assert_share(0.9, |stack| shop.is_right(stack));
        own.assert_none(|stack| stack.frames.iter().any(|frame| is_interpreted(frame) && frame.binary != binary));
    }
}
