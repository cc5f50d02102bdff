//! What was left out for lack of memory comes back once there is room.

use hotspur_abi::arch::Processor;
use hotspur_runtimes::PerfMap;

use super::*;

fn set_room(budget: &MemoryBudget, has_room: bool) {
    budget.set_limit(if has_room { 1 << 40 } else { 0 }, 0);
}

#[test]
fn names_and_lines_are_read_again_when_there_is_room() {
    let (shop, budget) = (Workshop::with_app("-pie"), MemoryBudget::unlimited());
    let mut reader = reader_of(fs::read(shop.path("app")).unwrap(), &budget);
    let call = shop.calls("app", "outer")[0].0;
    let mut after_a_minute = || {
        let has_improved = (0..60).filter_map(|_| reader.rest()).count() > 0;
        let names = Vec::from_iter(reader.lines(call).iter().map(|line| line.function.name.clone()));
        (has_improved, names, reader.lacks_names())
    };
    set_room(&budget, false);
    for _ in 0..2 {
        assert_eq!(after_a_minute(), (false, vec![], true));
    }
    set_room(&budget, true);
    assert_eq!(after_a_minute(), (true, ["inner", "middle", "outer"].map(String::from).into(), false));
}

#[test]
fn a_perf_map_without_room_gives_no_stale_name_and_is_read_whole_later() {
    let (shop, mut map, budget) = (Workshop::new(), PerfMap::default(), MemoryBudget::unlimited());
    let mut names_after = |text: &str| {
        shop.write("perf.map", text);
        map.refresh(&File::open(shop.path("perf.map")).unwrap(), &budget);
        assert!(map.rule_in(0x1000..0x1001, Processor::X86_64).is_some(), "unwinding needs to know");
        [0x1000, 0x2000].map(|at| map.lookup(at).map(|found| found.line.function.name.clone()).unwrap_or_default())
    };
    let first = "1000 10 py::kept:/a.py\n2000 10 py::old:/a.py\n";
    let longer = format!("{first}2000 10 py::new:/a.py\n");
    assert_eq!(names_after(first), ["kept", "old"]);
    set_room(&budget, false);
    assert_eq!(names_after(&longer), ["", ""]);
    set_room(&budget, true);
    assert_eq!(names_after(&longer), ["kept", "new"]);
}
