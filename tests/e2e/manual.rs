//! The README and `docs/` stay true.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::{HOTSPUR, Process, Program, copy_program, hotspur, run, wait_until};

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension() == Some("md".as_ref())).chain([checkout().join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// The README's shell commands that start so, each with its comment.
pub fn quick_start(start: &str) -> Vec<(&'static str, &'static str)> {
    let lines = code_blocks(include_str!("../../README.md"), "sh").flat_map(str::lines);
    let commands = lines.filter(|line| line.starts_with(start)).map(|line| line.split_once('#').unwrap_or((line, "")));
    let commands: Vec<_> = commands.map(|(command, comment)| (command.trim(), comment)).collect();
    assert!(!commands.is_empty(), "the README has no `{start}`");
    commands
}

/// Its own processes, ports and `/var/lib` let a command run with every default, and touch nothing else.
fn alone(line: &str, folder: &TempDir) -> Process {
    let script = format!("ip link set lo up && mount -t tmpfs none /var/lib && PATH=$PWD:$PATH exec {line}");
    let namespaces = ["--pid", "--net", "--fork", "--mount-proc", "--kill-child"];
    Process::spawn(Command::new("unshare").args(namespaces).args(["sh", "-c", &script]).current_dir(folder))
}

#[test]
fn the_quick_start_works_as_written() {
    let folder = TempDir::new().unwrap();
    copy_program(HOTSPUR, folder.path().join("hotspur"));
    copy_program(Program::new("split.c").build(), folder.path().join("split"));
    fs::write(folder.path().join("Makefile"), "all:\n\t./split 0.3\n").unwrap();
    alone("hotspur record -o old.pb.gz -- make", &folder).finish();

    for (line, comment) in quick_start("hotspur ") {
        let mut process = alone(line, &folder);
        let command = line.split(' ').nth(1).unwrap();
        let url = comment.split_once("http://").map(|(_, rest)| rest.split([' ', ',']).next().unwrap());
        if let Some(url) = url {
            let mut get = Command::new("nsenter");
            process.wait_for_line("http://");
            get.args(["-n", "-t", &process.innermost_pid().to_string(), "/usr/bin/python3", "-c"])
                .env_remove("http_proxy")
                .env_remove("HTTP_PROXY");
            run(get.arg(format!("import urllib.request; urllib.request.urlopen('http://{url}')")));
        } else if command == "top" {
            wait_until("a table", || !process.stdout().is_empty());
        }
        if url.is_some() || command == "top" {
            kill_process(Pid::from_raw(process.innermost_pid() as i32).unwrap(), Signal::TERM).unwrap();
        }
        let printed = process.finish();
        assert!(printed.contains("fifty") || !matches!(command, "report" | "diff"), "{line}: {printed}");
    }
    assert!(fs::read_to_string(folder.path().join("make.svg")).unwrap().contains("fifty"));
}

#[test]
fn every_configuration_in_the_manual_loads() {
    let (folder, pages) = (TempDir::new().unwrap(), pages());
    let examples: Vec<_> = pages.iter().flat_map(|(_, page)| code_blocks(page, "yaml")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let file = folder.path().join("hotspur.yaml");
        fs::write(&file, example).unwrap();
        run(hotspur().args(["run", "--check", "--config"]).arg(file).env("NODE_NAME", "node-1"));
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches(['#', ' ']).replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    for (path, page) in pages() {
        let name = path.strip_prefix(checkout()).unwrap().display();
        assert!(page == readme || readme.contains(&format!("]({name})")), "the README lacks {name}");
        let prose: String = page.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_section = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            let is_there =
                if section.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_section) };
            assert!(is_there, "{name} links to {link}");
        }
    }
}

#[test]
fn troubleshooting_quotes_real_messages() {
    let binary = fs::read(HOTSPUR).unwrap();
    let messages = String::from_utf8_lossy(&binary);
    let quoted: Vec<_> = include_str!("../../docs/troubleshooting.md")
        .lines()
        .filter_map(|row| row.strip_prefix("| \"")?.split('"').next())
        .collect();
    assert!(!quoted.is_empty());
    assert_eq!(Vec::from_iter(quoted.into_iter().filter(|text| !messages.contains(text))), [""; 0]);
}
