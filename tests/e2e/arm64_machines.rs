//! The two arm64 guests are the machines that their tests take them for, and hotspur works on each.

use std::path::PathBuf;

use crate::harness::{Program, Record, has_pointer_authentication};

fn signing_program() -> Program {
    Program::new("split.c").flags(&["-mbranch-protection=standard"])
}

pub fn programs() -> Vec<PathBuf> {
    vec![signing_program().build()]
}

#[track_caller]
fn check(signs: bool, page_size: u64) {
    assert_eq!((has_pointer_authentication(), procfs::page_size()), (signs, page_size));
    let profile = Record::new().command(signing_program().command().arg("0.5")).profile;
    profile.assert_share(0.95, |stack| stack.is_whole() && stack.has_calls(&["main", "work"]));
}

mod arm64 {
    #[test]
    #[ignore = "runs in the guests"]
    fn it_signs_return_addresses_and_has_small_pages() {
        super::check(true, 4 << 10);
    }
}

mod arm64_plain {
    #[test]
    #[ignore = "runs in the guests"]
    fn it_signs_nothing_and_has_large_pages() {
        super::check(false, 16 << 10);
    }
}
