//! A `libnode.so` without symbols, as Debian ships it.

use std::process::Command;

use tempfile::TempDir;

use super::split::is_named;
use super::{ProvidedJit, record_warm, workload};

#[test]
fn builtins_are_found_by_v8s_own_tables() {
    let node = ProvidedJit::all("node").into_iter().find(|node| node.major == 20).unwrap();
    let folder = TempDir::new().unwrap();
    let (original, stripped) = (node.folder.join("lib/libnode.so.115"), folder.path().join("libnode.so.115"));
    assert!(Command::new("strip").arg(original).arg("-o").arg(&stripped).status().unwrap().success());

    // The interpreter spends its time in handlers, many of which have no frame.
    let profile = record_warm(workload(&node, &["--max-opt=0"], "split.js").env("LD_PRELOAD", &stripped), 200);
    profile.assert_share(0.97, is_named);
    profile.assert_share(0.5, |stack| {
        stack.has(&["mix"]) && stack.leaf().starts_with("Builtins_") && stack.leaf().ends_with("Handler")
    });
}
