//! From blocks, branches and weights to their code, and the proof that source text is the right one.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::files::write_weighted_recording;
use super::{Viewer, scenario};
use crate::branches::stepped::Stepped;
use crate::harness::perf_data::real_recording;
use crate::harness::{Process, Program, hotspur, run};
use crate::perf_data::other_processor::arm64_loop;

in_each_browser![rows_lead_to_their_code_and_never_to_a_namesakes_source];

/// A folder with another `branchy.c`.
fn other_project() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("branchy.c"), "stranger\n".repeat(200)).unwrap();
    folder
}

/// Clang records each source file's MD5, and GCC does not.
fn with_checksums() -> Stepped {
    Stepped::new(&Program::new("branchy.c").compiler("clang-19").flags(&["-gdwarf-5"]))
}

fn rows_lead_to_their_code_and_never_to_a_namesakes_source(browser: &str) {
    let (folder, sources) = (other_project(), Program::source(""));
    let (other, weighted) = (folder.path(), folder.path().join("perf.data"));
    write_weighted_recording(&weighted);
    let (fixed, checksummed) = (Stepped::new(&Program::new("branchy.c").flags(&["-no-pie"])), with_checksums());
    let real = real_recording("perf.data.branch-4.14").map(|file| (Viewer::start(&[&file]), file));
    let viewers = [
        Viewer::start(&[&fixed.recording, &"--source", &other]),
        Viewer::start(&[&checksummed.recording, &"--source", &other]),
        Viewer::start(&[&checksummed.recording, &"--source", &other, &"--source", &sources]),
        Viewer::start(&[&weighted]),
    ];
    let urls = Vec::from_iter(viewers.iter().chain(real.iter().map(|(viewer, _)| viewer)).map(|it| &it.url));
    let facts = json!({
        "fixed": {"url": urls[0], "file": fixed.recording},
        "checksummed": {"wrong": urls[1], "both": urls[2]},
        "missing": {"url": urls[3], "file": weighted},
        "real": real.as_ref().map(|(viewer, file)| json!({"url": viewer.url, "file": file})),
        "urls": urls,
    });
    scenario(browser, "code.js", &[&facts.to_string()]).finish();
}

#[test]
fn annotate_too_passes_over_a_namesake_or_warns_of_it() {
    let other = other_project();
    let annotate = |stepped: Stepped| {
        let mut command = hotspur();
        let mut annotate = Process::spawn(
            command.arg("annotate").arg(&stepped.recording).arg("count_up").arg("--source").arg(other.path()),
        );
        (annotate.finish().contains("stranger"), annotate.stderr().contains("only its name matches"))
    };
    assert_eq!(annotate(with_checksums()), (false, false));
    assert_eq!(annotate(Stepped::new(&Program::new("branchy.c"))), (true, true));
}

#[test]
fn the_code_of_an_arm64_recording_is_served() {
    let recording = arm64_loop();
    let viewer = Viewer::start(&[&recording.path()]);
    let route = "page/api/code?range=0-99999999999999&event=cycles&function=count_up&binary=branchy";
    let code = run(Command::new("curl").args(["-sf", &format!("{}/{route}", viewer.url.trim_end_matches('/'))]));
    assert!(code.contains("\"subs    w") && code.contains("\"b.ne    0x"), "{code}");
}
