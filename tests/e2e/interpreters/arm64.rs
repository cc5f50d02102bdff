//! Ruby and PHP in the arm64 guest, where `portable` has Python.

use super::ScriptLanguage::{Php, Ruby};
use super::TestedRuntime;
use super::split::check_one;

#[test]
#[ignore = "runs in the guests"]
fn ruby_has_its_names_lines_and_split() {
    // A turn of its shop takes over a tenth of a second here.
    check_one(&TestedRuntime::debians(Ruby).with(&["--disable-gems"]), "plain", "4s");
}

#[test]
#[ignore = "runs in the guests"]
fn php_has_its_names_lines_and_split_under_its_jit() {
    check_one(&TestedRuntime::debians(Php).with_opcache("tracing"), "jit", "2s");
}
