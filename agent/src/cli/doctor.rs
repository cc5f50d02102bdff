use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hotspur_capture::privileges::{self, kernel_setting};
use hotspur_capture::{
    BranchFilter, EventName, EventSpec, Live, Rate, RunningRuntime, Settings, Targets, UnwindChoice, check_events,
    obstacle_to_runtimes, running_interpreters,
};
use hotspur_files::KernelSymbols;
use hotspur_text::{cause, counted, printable};
use rustix::fs::Access;
use rustix::thread::CapabilitySet;

use super::output::Output;
use super::resources::{DescriptorLimit, memory_budget};
use super::sandbox::openat2_refusal;
use crate::config::AgentConfig;

const TRIAL_SAMPLES: usize = 20;
const TRIAL_DEADLINE: Duration = Duration::from_secs(5);

/// Show what this machine allows, and how to mend what it does not
#[derive(clap::Args)]
#[command(after_help = "It samples only itself, and exits with 1 if sampling is impossible.

Example:
  hotspur doctor")]
pub struct DoctorCommand {}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Fine,
    /// One feature is lost.
    Limited,
    Broken,
}

struct Finding {
    topic: &'static str,
    verdict: Verdict,
    text: String,
}

impl Finding {
    fn new(topic: &'static str, verdict: Verdict, text: impl Into<String>) -> Self {
        Self { topic, verdict, text: text.into() }
    }
}

impl DoctorCommand {
    pub fn run(self) -> Result<()> {
        let config = AgentConfig::default();
        let mut findings = vec![kernel()];
        findings.extend(try_sampling());
        if findings.iter().all(|finding| finding.verdict != Verdict::Broken) {
            findings.extend(hardware());
        }
        findings.extend(capabilities());
        findings.extend([files_by_path(), kernel_names(), storage(Path::new(&config.storage.directory.0))]);
        findings.extend(interpreters());
        Output::Stdout.write(|out| findings.iter().try_for_each(|finding| print(finding, out)))?;
        let broken = findings.iter().any(|finding| finding.verdict == Verdict::Broken);
        ensure!(!broken, "hotspur cannot sample here until the failed check is mended");
        Ok(())
    }
}

fn print(finding: &Finding, out: &mut dyn Write) -> std::io::Result<()> {
    let verdict = match finding.verdict {
        Verdict::Fine => "ok",
        Verdict::Limited => "limited",
        Verdict::Broken => "FAILED",
    };
    writeln!(out, "{verdict:<8} {:<16} {}", finding.topic, printable(&finding.text))
}

fn kernel() -> Finding {
    let system = rustix::system::uname();
    let text = format!("Linux {} on {}", system.release().to_string_lossy(), system.machine().to_string_lossy());
    Finding::new("kernel", Verdict::Fine, text)
}

fn trial(targets: Targets, name: EventName, branches: Option<BranchFilter>) -> Settings {
    Settings::new(targets, vec![EventSpec { name, rate: Rate::Frequency(997), weights: false, branches }])
}

fn hardware() -> [Finding; 3] {
    let check = |topic, name: EventName, branches, fine| match check_events(&trial(Targets::default(), name, branches))
    {
        Ok(()) => Finding::new(topic, Verdict::Fine, fine),
        Err(lack) => Finding::new(topic, Verdict::Limited, lack.to_string()),
    };
    [
        check("counters", EventName::cycles(), None, "hardware events such as cycles can be sampled"),
        check("load latency", EventName::mem_loads(), None, "mem-loads can be sampled"),
        check("branch records", EventName::cycles(), Some(BranchFilter::any()), "they can be collected with cycles"),
    ]
}

/// Runs the whole pipeline on this process, which proves more than any list of preconditions.
fn try_sampling() -> Vec<Finding> {
    let targets = Targets { pids: vec![std::process::id()], ..Targets::default() };
    DescriptorLimit::raise();
    let mut live = match Live::start(&trial(targets, EventName::cpu(), None), &memory_budget()) {
        Ok(live) => live,
        Err(error) => return vec![Finding::new("sampling", Verdict::Broken, error.to_string())],
    };
    let (start, mut samples, mut whole) = (Instant::now(), 0, 0);
    while samples < TRIAL_SAMPLES && start.elapsed() < TRIAL_DEADLINE {
        let busy = Instant::now();
        while busy.elapsed() < Duration::from_millis(40) {}
        for (_, sample) in live.next().unwrap_or_default().samples {
            samples += 1;
            whole += usize::from(!sample.key.is_truncated());
        }
    }
    let sampling = match samples {
        0 => {
            Finding::new("sampling", Verdict::Broken, "the timer started but gave no samples; run with -v for details")
        }
        _ => Finding::new(
            "sampling",
            Verdict::Fine,
            format!("took {} of itself, {whole} with whole stacks", counted(samples, "sample", "samples")),
        ),
    };
    let unwinding = match live.unwind_choice() {
        choice @ UnwindChoice::Kernel => Finding::new("stacks", Verdict::Fine, choice.to_string()),
        choice => Finding::new("stacks", Verdict::Limited, format!("{choice}; very deep stacks are truncated")),
    };
    vec![sampling, unwinding]
}

fn capabilities() -> impl Iterator<Item = Finding> {
    privileges::OPTIONAL.iter().map(|optional| match optional.is_held() {
        true => Finding::new(optional.topic, Verdict::Fine, format!("{} can be named", optional.gives)),
        false => Finding::new(optional.topic, Verdict::Limited, optional.advice()),
    })
}

/// Reports whether this kernel lets interpreters' frames be read, and then on each interpreter that is running.
fn interpreters() -> Vec<Finding> {
    let finding = |verdict, text| Finding::new("interpreters", verdict, text);
    let mut findings = vec![match obstacle_to_runtimes() {
        None => finding(Verdict::Fine, "this kernel can walk the stacks of Python, Ruby, PHP, Java and Node.js".into()),
        Some(why) => finding(
            Verdict::Limited,
            format!("{why}, so they have only native ones; use Linux 6.1.36, 6.3.10 or later"),
        ),
    }];
    let (running, is_complete) = running_interpreters(TRIAL_DEADLINE).unwrap_or_default();
    let lines = running.iter().map(|(path, runtime)| describe_runtime(path, runtime));
    // Merges equal lines: containers of one image would each report their own copy of the same interpreter.
    findings.extend(BTreeMap::from_iter(lines).into_iter().map(|(text, verdict)| finding(verdict, text)));
    findings.extend(
        (!is_complete)
            .then(|| finding(Verdict::Limited, "there may be others: not all files could be read in time".into())),
    );
    findings
}

fn describe_runtime(path: &Path, runtime: &RunningRuntime) -> (String, Verdict) {
    let path = path.display();
    match runtime {
        RunningRuntime::Interpreter(file) => match &file.support {
            Ok(_) => (format!("{} in {path} is supported", file.title), Verdict::Fine),
            Err(why) => (format!("{} in {path} has only native stacks: {why}", file.title), Verdict::Limited),
        },
        RunningRuntime::DotNet { major, writes_jitdump: true } => {
            (format!(".NET {major} in {path} lists its methods, and is supported"), Verdict::Fine)
        }
        RunningRuntime::DotNet { major, writes_jitdump: false } => {
            let variables = hotspur_runtimes::dotnet_variables(*major);
            (format!(".NET {major} in {path} has methods without names; start it with {variables}"), Verdict::Limited)
        }
    }
}

fn files_by_path() -> Finding {
    match openat2_refusal() {
        None => Finding::new("files by path", Verdict::Fine, "debug files and ended processes' binaries can be opened"),
        Some(advice) => Finding::new("files by path", Verdict::Limited, advice),
    }
}

fn kernel_names() -> Finding {
    if KernelSymbols::default().softirq_text().is_some() {
        return Finding::new("kernel names", Verdict::Fine, "/proc/kallsyms has addresses");
    }
    let remedy = match kernel_setting("kptr_restrict") {
        Some(2..) => "run `sysctl kernel.kptr_restrict=1`",
        _ if !privileges::has(CapabilitySet::SYSLOG) => "grant CAP_SYSLOG",
        _ => "make sure that /proc/kallsyms is not masked",
    };
    Finding::new("kernel names", Verdict::Limited, format!("kernel frames have no names; {remedy}"))
}

/// Creates nothing: it asks the nearest folder that exists.
fn storage(directory: &Path) -> Finding {
    let existing = directory.ancestors().find(|folder| folder.exists()).unwrap_or(directory);
    match rustix::fs::access(existing, Access::WRITE_OK) {
        Ok(()) => Finding::new("storage", Verdict::Fine, format!("{} can be written", directory.display())),
        Err(error) => {
            let (folder, cause) = (directory.display(), cause(&error.into()));
            let text = format!("`hotspur run` cannot write {folder}: {cause}; set storage.directory");
            Finding::new("storage", Verdict::Limited, text)
        }
    }
}
