//! Recordings that the installed perf makes, with its own report as the judge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{find, report, row, rows};
use crate::harness::{Process, Program, assert_near, copy_program, run};

/// Without debug information, so that neither tool has inlined functions to tell apart.
fn workload() -> Program {
    Program::new("split.c").flags(&["-g0", "-fno-omit-frame-pointer"])
}

struct PerfRecording {
    folder: TempDir,
    file: PathBuf,
    program: PathBuf,
}

impl PerfRecording {
    fn with(flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let (file, program) = (folder.path().join("perf.data"), folder.path().join("split"));
        copy_program(workload().build(), &program);
        let output = if flags.contains("-o -") { "> perf.data" } else { "-o perf.data" };
        let script = format!("perf record -q -F 999 {flags} {output} -- ./split 0.3");
        Process::spawn(Command::new("sh").args(["-c", &script]).current_dir(&folder).env("HOME", folder.path()))
            .finish();
        Self { folder, file, program }
    }

    /// The binary, the function, and its self and cumulative shares in percent. For a pipe, perf gives only the first.
    fn shares_by_perf(&self) -> Vec<(String, String, Vec<f64>)> {
        let flags = "report --stdio --children --no-inline -g none --sort dso,sym -t ; -i";
        let table = run(Command::new("perf").args(flags.split(' ')).arg(&self.file).env("HOME", self.folder.path()));
        let entry = |line: &str| {
            let cells: Vec<_> = line.split(';').map(str::trim).collect();
            let [shares @ .., binary, symbol] = &cells[..] else { return None };
            let shares = shares.iter().rev().map(|cell| cell.trim_end_matches('%').parse().ok());
            Some((binary.to_string(), symbol.split_once("] ")?.1.into(), shares.collect::<Option<_>>()?))
        };
        table.lines().filter_map(entry).collect()
    }
}

#[test]
fn shares_equal_those_of_perf_report() {
    for flags in ["-g", "--call-graph dwarf", "-z --call-graph dwarf", "-g -o -", "-z -g -o -", "--buildid-mmap -g"] {
        let recorded = PerfRecording::with(&format!("-e cpu-clock {flags}"));
        let (events, warnings) = report(&recorded.file, &[]);
        assert!(!warnings.contains("damaged") && !warnings.contains("cut off"), "{flags}: {warnings}");
        let (event, period) = (&events[0], events[0]["period"].as_f64().unwrap());
        assert_eq!(event["name"], "cpu");

        let ours = &["fifty", "thirty", "twenty", "work", "main"][..if flags.contains("-o -") { 3 } else { 5 }];
        let mut by_perf = recorded.shares_by_perf();
        by_perf.retain(|(binary, function, _)| binary == "split" && ours.contains(&function.as_str()));
        assert_eq!(by_perf.len(), ours.len(), "{flags}: {by_perf:?}");
        // With -z perf stores no build ids, so the vDSO is unknown, and stack copies end there.
        let in_vdso = rows(event).iter().filter(|row| row["binary"] == "[vdso]" && flags.starts_with("-z --"));
        let unknown = 100.0 * in_vdso.map(|row| row["total"].as_f64().unwrap()).sum::<f64>() / period;
        for (_, function, shares) in by_perf {
            for ((key, tolerance), expected) in [("self", 0.006), ("total", 0.006 + unknown)].into_iter().zip(shares) {
                let share = 100.0 * row(event, &function)[key].as_f64().unwrap() / period;
                assert_near(&format!("{flags}: {key} of {function}"), share, expected, tolerance);
            }
        }
        if flags == "--call-graph dwarf" {
            assert!(event["truncated"].as_f64().unwrap() < 0.05 * event["samples"].as_f64().unwrap(), "{event}");
        }
    }
}

#[test]
fn a_group_that_its_leader_samples_gives_every_event_and_this_kernel_its_names() {
    let recorded = PerfRecording::with("-g -e '{page-faults/period=1/,cpu-clock}:S'");
    let (events, _) = report(&recorded.file, &[]);
    let script = run(Command::new("perf").args(["script", "-F", "period,event", "-G", "-i"]).arg(&recorded.file));
    assert_eq!(events.len(), 2);
    for (event, name) in events.iter().zip(["page-faults", "cpu-clock"]) {
        let periods =
            script.lines().filter(|line| line.contains(name)).map(|line| line.split_whitespace().next().unwrap());
        assert_eq!(event["period"], periods.map(|period| period.parse::<i64>().unwrap()).sum::<i64>(), "{name}");
    }
    // The kernel writes to the new program's memory while it loads it.
    assert_eq!(row(&events[0], "load_elf_binary")["binary"], "[kernel]");
}

#[test]
fn a_rebuilt_binary_gives_a_warning_and_no_names_until_symfs_has_the_old_one() {
    for (flags, warning) in [("-g", "the build id does not match"), ("-g -o -", "no build id was recorded")] {
        let PerfRecording { folder, file, program } = PerfRecording::with(&format!("-e cpu-clock {flags}"));
        let symfs = folder.path().join("symfs");
        let kept = symfs.join(program.strip_prefix("/").unwrap());
        fs::create_dir_all(kept.parent().unwrap()).unwrap();
        fs::rename(&program, &kept).unwrap();
        copy_program(workload().flags(&["-O1"]).build(), &program);

        let (events, warnings) = report(&file, &[]);
        assert!(warnings.contains(warning) && warnings.contains(program.to_str().unwrap()), "{warnings}");
        let mut in_program = rows(&events[0]).iter().filter(|row| row["binary"] == "split").peekable();
        assert!(in_program.peek().is_some());
        assert!(in_program.all(|row| row["function"].as_str().unwrap().starts_with("split+0x")));

        let has_names =
            |symfs: &Path| find(&report(&file, &["--symfs", symfs.to_str().unwrap()]).0[0], "fifty").is_some();
        assert!(has_names(&symfs));
        assert_eq!(has_names(kept.parent().unwrap()), flags == "-g", "only a build id proves a file found by its name");
    }
}
