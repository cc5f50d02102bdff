//! Ruby and PHP in the arm64 guest, where `portable` has Python. Their shops' turns are cut to at most 25 ms.

use super::ScriptLanguage::{Php, Ruby};
use super::TestedRuntime;
use super::split::check_one;

#[test]
#[ignore = "runs in the guests"]
fn ruby_has_its_names_lines_and_split() {
    check_one(&TestedRuntime::debians(Ruby).with(&["--disable-gems"]), "plain", 16);
}

#[test]
#[ignore = "runs in the guests"]
fn php_has_its_names_lines_and_split_under_its_jit() {
    check_one(&TestedRuntime::debians(Php).with_opcache("tracing"), "jit", 4);
}
