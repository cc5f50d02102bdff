//! What was left out for lack of memory comes back once there is room.

use std::{env, thread};

use hotspur_abi::sample::Frame;

use super::*;
use crate::binary::{Binary, PerfMap};
use crate::memory;

/// The limit is the whole process's, so the calling test runs again in a process of its own.
fn alone(test: impl FnOnce()) {
    if env::var_os("HOTSPUR_TEST_ALONE").is_some() {
        return test();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap()]).env("HOTSPUR_TEST_ALONE", "1");
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn set_room(has_room: bool) {
    memory::set_limit(if has_room { 1 << 40 } else { 0 }, 0);
}

#[test]
fn names_and_lines_are_read_again_when_there_is_room() {
    alone(|| {
        let shop = Workshop::with_app("-pie");
        let image = Image::open(&File::open(shop.path("app")).unwrap()).ok();
        let binary = Binary::new(1, Path::new("/app"), image, None, &DebugFiles::new(None).unwrap());
        let call = Frame::interrupted(shop.calls("app", "outer")[0].0);
        let names_after_a_minute = || {
            (0..60).for_each(|_| binary.rest());
            Vec::from_iter(binary.location(call).lines().iter().map(|line| line.function.name.clone()))
        };
        set_room(false);
        for _ in 0..2 {
            assert_eq!((names_after_a_minute(), binary.lacks_names()), (vec![], true));
        }
        set_room(true);
        assert_eq!(names_after_a_minute(), ["inner", "middle", "outer"]);
        assert!(!binary.lacks_names());
    });
}

#[test]
fn a_perf_map_without_room_gives_no_stale_name_and_is_read_whole_later() {
    alone(|| {
        let (shop, mut map) = (Workshop::new(), PerfMap::default());
        let mut names_after = |text: &str| {
            shop.write("tmp/perf-7.map", text);
            map.refresh(&shop.root(), 7, rustix::process::geteuid().as_raw());
            assert!(map.is_python_trampoline(0x1000..0x1001), "unwinding needs to know");
            [0x1000, 0x2000].map(|at| map.lookup(at).map(|(_, line)| line.function.name.clone()).unwrap_or_default())
        };
        let first = "1000 10 py::kept:/a.py\n2000 10 py::old:/a.py\n";
        let longer = format!("{first}2000 10 py::new:/a.py\n");
        assert_eq!(names_after(first), ["kept", "old"]);
        set_room(false);
        assert_eq!(names_after(&longer), ["", ""]);
        set_room(true);
        assert_eq!(names_after(&longer), ["kept", "new"]);
    });
}
