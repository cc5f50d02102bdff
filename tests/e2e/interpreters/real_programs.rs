//! Servers under load and real libraries, on Debian's interpreters.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::ScriptLanguage::{Php, Python, Ruby};
use super::load::{fetch, under_load};
use super::script::{record, start};
use super::split::ShopScript;
use super::{TestScript, TestedRuntime};
use crate::harness::{Agent, DecodedProfile, Process, Record, assert_near, provided, run, take_turn, wait_until};

/// A server with two workers, and enough clients to keep both busy.
fn record_workers(server: &Process, request: impl Fn() + Sync) -> DecodedProfile {
    let agent = Agent::on(&[server], "");
    let measure = || {
        // A server's stacks are deep, and whole only once the kernel has the tables of all its libraries.
        agent.warm_up();
        agent.profile(3)
    };
    let profile = under_load(3, |_| request(), measure);
    let workers = profile.filter(|stack| stack.pid() != server.pid());
    assert_eq!(workers.pids().len(), 2, "{profile}");
    workers
}

/// The server's own work counts towards the 98%, but not towards the split.
#[track_caller]
fn assert_serves(shop: &ShopScript, profile: &DecodedProfile, calls: &[&str]) {
    let binary = format!("[{}]", shop.script.runtime.language.name());
    profile.assert_share(0.98, |stack| stack.is_whole() && stack.frames.iter().any(|frame| frame.binary == binary));
    profile.assert_share(0.9, |stack| stack.has(calls));
    let serving = profile.filter(|stack| stack.has(calls));
    serving.assert_share(0.98, |stack| shop.is_pricing(stack) || shop.is_packing(stack));
    shop.assert_halves(&serving);
}

#[test]
fn flask_under_gunicorn() {
    take_turn();
    let shop = ShopScript::new(&TestedRuntime::debians(Python));
    let mut gunicorn = shop.script.runtime.command();
    gunicorn.env("PYTHONPATH", provided("python-libraries")).current_dir(shop.script.path.parent().unwrap());
    gunicorn.args(["-m", "gunicorn", "--preload", "--workers=2", "--bind=127.0.0.1:0", "flask_app:app"]);
    let mut server = Process::spawn(&mut gunicorn);
    let address = server.wait_for_line("Listening at: ");
    wait_until("both workers", || server.stderr().matches("Booting worker").count() == 2);
    let profile = record_workers(&server, || assert_eq!(fetch(address.split(' ').next().unwrap()), "served"));
    assert_serves(&shop, &profile, &["Arbiter.spawn_worker", "SyncWorker.handle", "Flask.wsgi_app", "page", "serve"]);
}

#[test]
fn rack_under_puma() {
    take_turn();
    let shop = ShopScript::new(&TestedRuntime::debians(Ruby));
    let mut puma = Command::new("/usr/bin/puma");
    puma.args(["--environment=production", "--workers=2", "--threads=1:1", "--bind=tcp://127.0.0.1:0"]);
    let mut server = Process::spawn(puma.arg(shop.script.path.with_file_name("rack_app.ru")));
    let url = server.wait_for_line("Listening on ");
    wait_until("both workers", || server.stdout().matches(" booted in ").count() == 2);
    let profile = record_workers(&server, || assert_eq!(fetch(&url), "served"));
    let calls = ["Puma::Server#process_client", "Storefront#call", "block in Storefront#call", "Object#serve"];
    assert_serves(&shop, &profile, &calls);
}

#[test]
fn php_fpm() {
    take_turn();
    let (shop, folder) = (ShopScript::new(&TestedRuntime::debians(Php)), TempDir::new().unwrap());
    let (socket, configuration) = (folder.path().join("socket"), folder.path().join("fpm.conf"));
    let pool = format!("[shop]\nlisten = {}\npm = static\npm.max_children = 2\n", socket.display());
    fs::write(&configuration, format!("[global]\nerror_log = {}/log\n{pool}", folder.path().display())).unwrap();
    let mut fpm = Command::new("/usr/sbin/php-fpm8.2");
    fpm.args(["-n", "-dzend_extension=opcache", "-dopcache.file_update_protection=0"]);
    fpm.args(["--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "--fpm-config"]);
    let mut server = Process::spawn(fpm.arg(configuration));
    server.wait_for_line("ready to handle connections");
    let profile = record_workers(&server, || {
        let mut client = Command::new("cgi-fcgi");
        client.env("REQUEST_METHOD", "GET").env("SCRIPT_FILENAME", &shop.script.path);
        assert!(run(client.args(["-bind", "-connect"]).arg(&socket)).contains("ready opcache"));
    });
    assert_serves(&shop, &profile, &["{main}", "run", "serve"]);
}

#[test]
fn numpy() {
    take_turn();
    let script = TestScript::new(&TestedRuntime::debians(Python), "arrays");
    // OpenBLAS's idle threads would spin.
    let profile =
        record(script.command().env("PYTHONPATH", provided("python-libraries")).env("OPENBLAS_NUM_THREADS", "1"));
    let halves =
        [(["<module>", "order", "sort"], "_multiarray_umath"), (["<module>", "transform", "fft"], "_pocketfft")];
    // A result is freed by the function that drops it, once NumPy's has returned.
    let is_in = |stack: &_, calls: &[&str]| {
        script.explains(stack, calls) || script.explains(stack, &[calls[0], calls[1], "array_dealloc"])
    };
    profile.assert_share(0.98, |stack| stack.is_whole() && halves.iter().any(|(calls, _)| is_in(stack, calls)));
    for (calls, library) in halves {
        profile.filter(|stack| stack.has(&calls)).assert_share(0.8, |stack| {
            stack
                .frames
                .iter()
                .skip_while(|frame| frame.function != calls[2])
                .any(|frame| frame.binary.contains(library))
        });
    }
}

#[test]
fn pythons_shares_agree_with_py_spys() {
    take_turn();
    let (shop, folder) = (ShopScript::new(&TestedRuntime::debians(Python)), TempDir::new().unwrap());
    let (process, file) = (start(&mut shop.script.command()), folder.path().join("folded"));
    let mut spy = Command::new(provided("python-libraries").join("bin/py-spy"));
    spy.args(["record", "--nonblocking", "--idle", "--rate=500", "--duration=4", "--format=raw"]);
    let mut spy = Process::spawn(spy.arg(format!("--pid={}", process.pid())).arg("--output").arg(&file));
    let profile = Record::new().pid(process.pid(), "4s").profile;
    spy.finish();

    let folded = fs::read_to_string(file).unwrap();
    let samples = |frame: &str| -> f64 {
        let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
        stacks.filter(|(stack, _)| stack.contains(frame)).map(|(_, count)| count.parse::<f64>().unwrap()).sum()
    };
    assert!(samples("") > 1000.0, "{folded}");
    for method in ["price", "pack"] {
        let (ours, theirs) = (format!("Shop.{method}"), samples(&format!(";{method} (")) / samples(""));
        // py-spy samples at random times, which alone makes an error of about one point.
        assert_near(&ours, profile.share(|stack| stack.has(&[&ours])), theirs, 0.04);
    }
}
