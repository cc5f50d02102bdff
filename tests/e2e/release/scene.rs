//! A small machine with every file, process and cgroup that the release's command lines mention.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use perf_event_open_sys::bindings as sys;
use tempfile::TempDir;

use super::fixture;
use crate::harness::perf_data::{PerfData, PerfSample};
use crate::harness::{Cgroup, HOTSPUR, Process, Program, copy_program, hotspur, run};

/// The lines name system folders, so those are covered first. Process 1234 works and waits in turns.
const ENTER: &str = r#"
    ip link set lo up
    mkdir cgroup overlay
    mount -t tmpfs none overlay
    mkdir overlay/upper overlay/work
    mount -t overlay -o lowerdir=/etc,upperdir=overlay/upper,workdir=overlay/work none /etc
    mount --bind "$CGROUP" cgroup
    for folder in /var/lib /usr/local/share /sys/fs/cgroup; do mount -t tmpfs none $folder; done
    service=/sys/fs/cgroup/system.slice/nginx.service
    mkdir -p $service /etc/bash_completion.d /usr/local/share/zsh/site-functions
    mount --bind cgroup $service
    cp -r "$RELEASE/storage" /var/lib/hotspur
    cp "$RELEASE/config/defaults.yaml" /etc/hotspur.yaml
    echo $$ > $service/cgroup.procs
    exec bin/with_pid 1234 bin/napper
"#;

const FURNISH: &str = r#"
    mkdir -p files/tests/fixtures files/image files/rootfs home/src/app home/.config/fish/completions
    cd files
    cp -r "$RELEASE/config" .
    cp "$RELEASE/../format-1.pb.gz" tests/fixtures
    cp ../bin/app image
    cp ../bin/libc.so.6 rootfs
    printf '#!/bin/sh\nexec split 0.3\n' | tee app > server
    chmod +x app server
    printf 'all:\n\tsplit 0.3\n' > Makefile
    for name in branch branchy main make monday new old tuesday wide; do cp app.pb.gz $name.pb.gz; done
    hotspur convert "$RELEASE"/storage/*.pb.gz --event off-cpu -o waits.pb.gz
"#;

pub struct Scene {
    first: Process,
    _cgroup: Cgroup,
    folder: TempDir,
}

/// Samples with weights and branch records, in the functions and at the offsets that the lines ask about.
fn recording(programs: &Path) -> Vec<u8> {
    let mut recording = PerfData::default();
    (recording.branch_filter, recording.has_weights) = (sys::PERF_SAMPLE_BRANCH_ANY, true);
    for (binary, base, functions) in
        [("app", 1 << 30, &["count_up", "parse_request"][..]), ("libc.so.6", 2 << 30, &["memcpy"])]
    {
        let symbols = run(Command::new("nm").arg(programs.join(binary)));
        let offset = |function: &&str| {
            let line = symbols.lines().find(|line| line.ends_with(&format!(" T {function}"))).unwrap();
            u64::from_str_radix(&line[..16], 16).unwrap()
        };
        recording.map(programs.join(binary), base, 0x2000, 0);
        for ip in functions.iter().map(offset).chain([0x8d0]).map(|offset| base + offset) {
            let branches = vec![[ip, ip, 5 << 4]; 3];
            recording.sample(&PerfSample { ip, period: 1000, weight: 40, branches, ..PerfSample::default() });
        }
    }
    recording.file()
}

impl Scene {
    pub fn new() -> Self {
        let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new());
        let [programs, files] = ["bin", "files"].map(|name| folder.path().join(name));
        [&programs, &files].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        std::os::unix::fs::symlink(HOTSPUR, programs.join("hotspur")).unwrap();
        let branchy = Program::new("branchy.c").flags(&["-Wl,-z,noseparate-code"]);
        for program in [
            branchy.clone().named("app").flags(&["-Dclassify=parse_request"]),
            branchy.named("libc.so.6").flags(&["-Dclassify=memcpy", "-fno-builtin", "-shared", "-fPIC"]),
            Program::new("napper.c"),
            Program::new("split.c"),
            Program::new("with_pid.c"),
        ] {
            copy_program(program.build(), &programs);
        }
        fs::write(files.join("perf.data"), recording(&programs)).unwrap();
        run(hotspur().current_dir(&files).args(["convert", "perf.data", "-o", "app.pb.gz"]));

        let mut enter = Command::new("unshare");
        enter.args(["--pid", "--net", "--fork", "--mount-proc", "--kill-child", "sh", "-ec", ENTER]);
        run(with_variables(Command::new("sh").args(["-ec", FURNISH]), folder.path()));
        let mut first = Process::spawn(with_variables(&mut enter, folder.path()).env("CGROUP", &cgroup.path));
        first.wait_for_line("ready");
        Self { first, _cgroup: cgroup, folder }
    }

    /// Starts a line in bash, in a fresh copy of the files, which it returns.
    pub fn start(&self, line: &str) -> (Process, TempDir) {
        let copy = TempDir::new_in(&self.folder).unwrap();
        run(Command::new("cp").arg("-rT").arg(self.folder.path().join("files")).arg(copy.path()));
        let mut command = Command::new("nsenter");
        command.args(["-p", "-m", "-n", "-t", &self.first.launched_pid().to_string(), "env", "-C"]).arg(copy.path());
        command.args(["bash", "-o", "pipefail", "-c", line]);
        (Process::spawn(with_variables(&mut command, self.folder.path())), copy)
    }
}

fn with_variables<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    // Go would otherwise compile pprof anew, in the new home.
    static GO_CACHE: LazyLock<String> = LazyLock::new(|| run(Command::new("go").args(["env", "GOCACHE"])));
    command.env("GOCACHE", GO_CACHE.trim());
    let path = format!("{}/bin:{}", folder.display(), std::env::var("PATH").unwrap());
    command.current_dir(folder).env("PATH", path).env("HOME", folder.join("home")).env("RELEASE", fixture(""));
    // An example takes it from the environment without saying so.
    command.env("APP_PID", "1234").env_remove("http_proxy").env_remove("HTTP_PROXY")
}
