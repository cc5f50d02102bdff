//! `hotspur top`, in a real terminal and without one.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{
    HOTSPUR, PidNamespace, Process, Program, Terminal, assert_near, hotspur, run, take_turn, wait_until,
};

const RED: &str = "\x1b[38;5;1m";

fn busy() -> Process {
    Process::spawn(&mut Program::new("split.c").command())
}

/// Unlike bash, dash does not mend the terminal's modes after a command.
fn start(prefix: &str, target: &Process, flags: &str) -> Terminal {
    let terminal = Terminal::new(&["dash", "-i"], 120, 30);
    let script = format!("echo $$ > pid; {prefix} exec hotspur top -p {} --delay 200ms {flags}", target.pid());
    std::fs::write(terminal.folder.path().join("top"), script).unwrap();
    terminal.press(&["stty -g > before; sh top; echo $? > status; stty -g > after", "Enter"]);
    terminal
}

fn pid_of_top(terminal: &Terminal) -> Pid {
    Pid::from_raw(terminal.wait_for_file("pid").parse().unwrap()).unwrap()
}

#[track_caller]
fn assert_restored(terminal: &Terminal) {
    assert_eq!(terminal.wait_for_file("before"), terminal.wait_for_file("after"));
    let modes = || terminal.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
    wait_until("the normal screen, with its cursor", || modes() == "0 1\n");
}

/// The table's heading and rows. Cells are two spaces apart, and only those of weights can be empty.
fn table(screen: &str) -> Vec<Vec<&str>> {
    let lines = screen.lines().skip_while(|line| !line.contains("FUNCTION"));
    let lines = lines.take_while(|line| line.contains('%') && !line.contains("samples"));
    lines
        .map(|line| {
            line.split("  ").map(|cell| cell.trim_matches([' ', '▼'])).filter(|cell| !cell.is_empty()).collect()
        })
        .collect()
}

fn functions(screen: &str) -> Vec<&str> {
    table(screen).iter().skip(1).map(|row| *row.last().unwrap()).collect()
}

/// A share in percent, or a time in milliseconds.
#[track_caller]
fn number(screen: &str, function: &str, heading: &str) -> f64 {
    let table = table(screen);
    let row = table.iter().find(|row| row.last() == Some(&function)).unwrap();
    let cell = row[table[0].iter().position(|name| *name == heading).unwrap()];
    let (number, unit) = cell.split_once(['%', ' ']).unwrap();
    number.parse::<f64>().unwrap() * if unit == "s" { 1000.0 } else { 1.0 }
}

fn samples(screen: &str) -> u32 {
    screen.split_once(" samples,").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}

/// So that no screen is caught half drawn.
fn pause(terminal: &Terminal) -> String {
    terminal.press(&["p"]);
    terminal.wait_for_text("p resume")
}

#[test]
fn keys_sort_filter_pause_and_lead_through_callers() {
    take_turn();
    let target = busy();
    let top = start("", &target, "--window 5m");
    top.wait_for("1000 samples", |screen| samples(screen) >= 1000);
    let paused = pause(&top);
    assert_eq!(functions(&paused)[..3], ["fifty", "thirty", "twenty"]);
    assert_near("self", number(&paused, "fifty", "SELF%"), 50.0, 8.0);
    assert_near("total", number(&paused, "work", "TOTAL%"), 100.0, 2.0);
    assert!(paused.contains("% with whole stacks, 0.0% lost") && paused.contains("PAUSED"));
    assert!(top.styled_screen().contains(RED));

    top.press(&["s"]);
    top.wait_for("callers first", |screen| {
        functions(screen).into_iter().take_while(|name| *name != "fifty").any(|name| name == "work")
    });
    top.press(&["/", "TY", "Enter"]);
    top.wait_for("the matches", |screen| functions(screen).starts_with(&["fifty", "thirty", "twenty"]));
    top.press(&["Down", "Enter"]);
    top.wait_for("its caller", |screen| screen.contains("Callers of thirty\n") && functions(screen) == ["work"]);
    top.press(&["Right"]);
    let outer =
        top.wait_for("the next", |screen| screen.contains("of thirty <- work") && functions(screen) == ["main"]);
    assert_eq!(number(&outer, "main", "TOTAL%"), number(&paused, "thirty", "TOTAL%"));
    top.press(&["Left", "Left"]);
    top.wait_for("the cursor where it was", |screen| screen.contains("\n2/") && screen.contains("thirty  split"));
    top.press(&["Escape"]);
    top.wait_for_text("Functions\n");
    top.press(&["?"]);
    assert_eq!(samples(&top.wait_for_text("Forget the samples")), samples(&paused));

    top.press(&["x", "p"]);
    top.wait_for("more samples", |screen| samples(screen) > samples(&paused));
    target.signal(Signal::STOP);
    top.press(&["z"]);
    top.wait_for("a new start", |screen| screen.contains(" samples,") && samples(screen) < samples(&paused));
    top.press(&["q"]);
    assert_restored(&top);
    assert_eq!(top.wait_for_file("status"), "0");
}

#[test]
fn waits_rank_by_their_total_and_average_weight() {
    take_turn();
    let waits = Program::new("waits.c").build();
    let target = Process::spawn(Command::new("sh").args(["-c", r#"while "$0" sleep; do :; done"#]).arg(waits));
    let top = start("", &target, "-e cpu,off-cpu --filter wait_");
    top.wait_for_text("event 1 of 2");
    top.press(&["Tab"]);
    top.wait_for("200 waits", |screen| screen.contains("▼WEIGHT") && samples(screen) >= 200);
    let screen = pause(&top);
    // A busy machine makes waits longer, and never shorter.
    let [brief, long] = ["wait_briefly", "wait_long"].map(|function| number(&screen, function, "AVG"));
    assert!(brief >= 0.9 && long >= 27.0 && long > 2.0 * brief, "{screen}");
    assert!(number(&screen, "wait_long", "WEIGHT") > 10.0 * long, "{screen}");

    top.press(&["s"]);
    let ours = |screen: &str| {
        String::from_iter(
            functions(screen).into_iter().filter(|name| name.starts_with("wait_l") || name.starts_with("wait_b")),
        )
    };
    top.wait_for("the longest first", |screen| screen.contains("▼AVG") && ours(screen) == "wait_longwait_briefly");
    top.press(&["/", "long", "Enter", "Enter"]);
    let callers = top.wait_for("its caller", |screen| functions(screen) == ["main"]);
    assert_eq!(number(&callers, "main", "AVG"), long);
}

#[test]
fn it_follows_the_size_and_keeps_odd_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("\x1b[2Japp");
    let rename = ["--strip-debug", "--redefine-sym", "fifty=\x1b]0;title\x07<b>"];
    run(Command::new("objcopy").args(rename).arg(Program::new("split.c").build()).arg(&program));
    let target = Process::spawn(&mut Command::new(program));
    let top = start("stty rows 0 cols 0; NO_COLOR=1", &target, "");
    let name = r"\u{1b}]0;title\u{7}<b>";
    let is_hottest = |screen: &str| functions(screen).starts_with(&[name]);
    let screen = top.wait_for("the odd name", |screen| is_hottest(screen) && samples(screen) > 300);
    assert!(screen.contains(r"\u{1b}[2Japp"));
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "a terminal without a size counts as 80 by 24");
    assert!(!top.styled_screen().contains(RED) && top.styled_screen().contains("7m"), "only the cursor stands out");

    top.resize(50, 6);
    top.wait_for("fewer columns", |screen| {
        is_hottest(screen) && !screen.contains("SAMPLES") && screen.contains("q quit")
    });
    top.resize(2, 1);
    top.wait_for("a share's first digits", |screen| screen.trim().len() <= 2);
    top.resize(120, 30);
    top.wait_for("every column", |screen| {
        is_hottest(screen) && screen.contains("SAMPLES") && screen.contains("q quit")
    });
    top.press(&["C-c"]);
    assert_restored(&top);
}

#[test]
fn old_samples_leave_and_the_last_ones_stay_when_the_target_exits() {
    let target = busy();
    let top = start("", &target, "--window 2s -W");
    top.wait_for_text("Functions (this event has no weights)");
    target.signal(Signal::STOP);
    top.wait_for_text("No samples: the target is idle");
    target.signal(Signal::CONT);
    top.wait_for_text("fifty");
    target.signal(Signal::KILL);
    assert!(!top.wait_for_text("TARGET EXITED").contains("INFO"), "the log waits for the normal screen");
    top.press(&["/", "fifty", "Enter", "Enter"]);
    top.wait_for("its caller", |screen| functions(screen) == ["work"]);
    top.press(&["q"]);
    top.wait_for_text("INFO the target has exited");
}

#[test]
fn signals_and_the_deadline_restore_the_terminal() {
    let target = busy();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let top = start("", &target, "");
        top.wait_for_text("q quit");
        kill_process(pid_of_top(&top), signal).unwrap();
        assert_restored(&top);
        assert_eq!(top.wait_for_file("status"), "0");
    }
    let top = start("", &target, "-d 1s -n 5");
    assert_restored(&top);
    top.wait_for("the last table", |screen| functions(screen).contains(&"fifty"));
}

#[test]
fn it_can_be_suspended_and_ends_with_its_terminal() {
    let target = busy();
    let top = start("", &target, "");
    top.wait_for_text("q quit");
    top.press(&["C-z"]);
    assert_restored(&top);
    top.press(&["fg", "Enter"]);
    top.wait_for("the table again", |screen| screen.contains("q quit") && screen.contains("fifty"));

    let process = procfs::process::Process::new(pid_of_top(&top).as_raw_pid()).unwrap();
    drop(top);
    wait_until("top to end", || process.stat().map_or(true, |stat| stat.state == 'Z'));
}

#[test]
fn without_a_terminal_it_prints_tables_until_the_target_exits() {
    let target = busy();
    let mut top = Process::spawn(hotspur().args(["top", "--delay=200ms", "-n3", "-p", &target.pid().to_string()]));
    wait_until("two tables", || top.stdout().matches(" fifty\n").count() >= 2);
    target.signal(Signal::KILL);
    let tables = top.finish();
    assert!(!tables.contains('\x1b') && tables.contains("more; --limit 0 shows all"), "{tables}");
    assert!(top.stderr().contains("the target has exited"));
}

#[test]
fn without_a_target_it_shows_all_processes_here_as_json() {
    let namespace = PidNamespace::new();
    let _target = Process::spawn(&mut namespace.command(Program::new("split.c").build()));
    let lines =
        Process::spawn(namespace.command(HOTSPUR).args(["top", "--json", "-d", "2s", "--filter", "fif"])).finish();
    let reports: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let rows = reports.last().unwrap()["events"][0]["rows"].as_array().unwrap();
    assert!(rows.iter().any(|row| row["function"] == "fifty" && row["self"].as_i64() > Some(0)), "{lines}");
    assert!(rows.iter().all(|row| row["function"] != "thirty"), "{lines}");
}
