use std::process::Command;

#[test]
fn the_demo_prints_its_urls_and_hot_functions() {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let output = demo.args(["demo", "--duration", "10s", "--listen", "127.0.0.1:0"]).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{stdout}{stderr}");
    assert!(stdout.lines().any(|line| line.contains("http://127.0.0.1:") && line.ends_with("/metrics")), "{stdout}");
    let (_, functions) = stdout.split_once("hot functions").unwrap();
    assert!(functions.lines().filter(|line| line.contains("wordcount")).count() >= 3, "{stdout}");
}
