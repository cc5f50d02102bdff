use std::process::Command;

/// Each of the README's tasks as a command, with its name.
fn tasks() -> impl Iterator<Item = (&'static str, Command)> {
    let lines = include_str!("../../README.md").lines().filter_map(|line| line.strip_prefix("cargo xtask "));
    lines.map(|line| {
        let words: Vec<_> = line.split_whitespace().take_while(|word| *word != "#").collect();
        let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
        command.args(&words);
        (words[0], command)
    })
}

/// `test` is what runs this, so it can only be parsed.
#[test]
fn the_readme_names_real_tasks() {
    let known = tasks().map(|(name, mut command)| (name, command.arg("--help").output().unwrap().status.success()));
    assert_eq!(known.collect::<Vec<_>>(), [("demo", true), ("test", true)]);
}

#[test]
fn the_demo_prints_its_urls_and_hot_functions() {
    let (_, mut demo) = tasks().find(|(name, _)| *name == "demo").unwrap();
    let output = demo.args(["--duration", "10s", "--listen", "127.0.0.1:0"]).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{stdout}{stderr}");
    assert!(stdout.lines().any(|line| line.contains("http://127.0.0.1:") && line.ends_with("/metrics")), "{stdout}");
    let (_, functions) = stdout.split_once("hot functions").unwrap();
    assert!(functions.lines().filter(|line| line.contains("wordcount")).count() >= 3, "{stdout}");
}
