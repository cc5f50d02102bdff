use std::io::Write;
use std::os::unix::fs::MetadataExt;

use hotspur_abi::arch::Processor;
use hotspur_runtimes::PerfMap;

use super::*;

const FILE: &str = "tmp/perf-7.map";

struct MapWriter {
    shop: Workshop,
    map: PerfMap,
}

impl MapWriter {
    fn new() -> Self {
        let shop = Workshop::new();
        shop.write(FILE, "");
        Self { shop, map: PerfMap::default() }
    }

    fn append(&mut self, text: impl AsRef<[u8]>) -> bool {
        File::options().append(true).open(self.shop.path(FILE)).unwrap().write_all(text.as_ref()).unwrap();
        self.refresh()
    }

    fn refresh(&mut self) -> bool {
        let file = self.shop.root().open_perf_map(7, self.shop.path("").metadata().unwrap().uid());
        file.is_some_and(|file| self.map.refresh(&file, &MemoryBudget::unlimited()))
    }

    fn name(&self, address: u64) -> String {
        self.map.lookup(address).map(|found| found.line.function.name.clone()).unwrap_or_default()
    }
}

#[test]
fn lines_count_once_they_are_finished() {
    let mut runtime = MapWriter::new();
    assert!(runtime.append(b"0x1000 0x20 first one\r\nnonsense\n\xff\n1010 8 py::sec"));
    assert_eq!([runtime.name(0x1010), runtime.name(0x1020)], ["first one", ""]);
    assert!(!runtime.refresh() && runtime.map.rule_in(0..0x2000, Processor::X86_64).is_none());
    assert!(runtime.append("ond:/a.py\n"));
    assert_eq!([0x100f, 0x1010, 0x1018].map(|at| runtime.name(at)), ["first one", "second", "first one"]);
    assert_eq!(runtime.map.lookup(0x1018).unwrap().start, 0x1000);
    assert!(
        runtime.map.rule_in(0..0x2000, Processor::X86_64).is_some()
            && runtime.map.rule_in(0..0x1010, Processor::X86_64).is_none()
    );
    assert!(runtime.map.rule_in(0..0x2000, Processor::Aarch64).is_none(), "there, trampolines keep a frame pointer");
}

#[test]
fn a_map_written_again_replaces_the_old_one() {
    let mut runtime = MapWriter::new();
    runtime.append("1000 10 old\n2000 10 gone\n");
    for (text, name) in [("1000 10 a\n", "a"), ("1000 10 longer than before\n3000 1 x\n", "longer than before")] {
        runtime.shop.write(FILE, text);
        assert!(runtime.refresh());
        assert_eq!([runtime.name(0x1000), runtime.name(0x2000)], [name, ""]);
    }
}

#[test]
fn an_endless_line_in_a_huge_file_hides_nothing_after_it() {
    let mut runtime = MapWriter::new();
    runtime.shop.run(&format!("truncate -s 100G {FILE}"));
    runtime.append("1000 10 part of that line\n2000 10 newest\n");
    assert!((0..10).any(|_| runtime.refresh()));
    assert_eq!([runtime.name(0x1000), runtime.name(0x2000)], ["", "newest"]);
}

#[test]
fn a_fifo_is_not_waited_for() {
    let mut runtime = MapWriter::new();
    runtime.shop.run(&format!("rm {FILE}; mkfifo {FILE}"));
    assert!(!runtime.refresh());
}

#[test]
fn another_users_map_is_ignored() {
    let runtime = MapWriter::new();
    runtime.shop.write(FILE, "1000 10 theirs\n");
    if rustix::process::geteuid().is_root() {
        runtime.shop.run(&format!("chown 1234 {FILE}"));
    }
    let owner = runtime.shop.path(FILE).metadata().unwrap().uid();
    assert!(runtime.shop.root().open_perf_map(7, owner + 1).is_none());
    assert!(runtime.shop.root().open_perf_map(7, owner).is_some());
}

#[test]
fn any_mix_of_label_parts_is_read() {
    let parts = ["JS:", "py::", "*", " ", ":", "(", ")", "/", "é", "1", ".", " /", "ffffffffffffffff "];
    let mut runtime = MapWriter::new();
    let label = |index: usize| (0..4).map(|place| parts[index / 13usize.pow(place) % 13]).collect::<String>();
    let count = 13usize.pow(4);
    runtime.append((0..count).map(|index| format!("{index:x} 1 {}\n", label(index))).collect::<String>());
    for index in (0..count).filter(|index| !label(*index).trim().is_empty()) {
        assert_ne!(runtime.name(index as u64), "", "{:?}", label(index));
    }
}
