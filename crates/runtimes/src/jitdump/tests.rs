use std::io::Write;

use hotspur_abi::arch::{ArmFrame, Register};
use hotspur_profile::Language;

use super::examples::{arm64_header, header, lines, load, moved};
use super::*;

struct DumpWriter {
    file: File,
    dump: JitDump,
}

impl DumpWriter {
    fn with(records: &[Vec<u8>]) -> Self {
        Self::starting(header(), records)
    }

    fn starting(header: Vec<u8>, records: &[Vec<u8>]) -> Self {
        let mut writer = Self { file: tempfile::tempfile().unwrap(), dump: JitDump::default() };
        writer.append(&[header, records.concat()].concat());
        writer
    }

    fn append(&mut self, bytes: &[u8]) {
        self.file.write_all(bytes).unwrap();
        while self.dump.refresh(&self.file, &MemoryBudget::unlimited()) {}
    }

    fn name(&self, address: u64) -> String {
        self.dump.lookup(address).map(|found| found.line.function.name.clone()).unwrap_or_default()
    }

    fn place(&self, address: u64) -> String {
        let line = self.dump.lookup(address).unwrap().line;
        format!("{}:{}", line.function.file, line.line)
    }
}

#[test]
fn a_record_counts_once_it_is_finished() {
    let (mut writer, record) = (DumpWriter::with(&[load(0x100, "old", &[0; 16])]), load(0x108, "new", &[0; 16]));
    writer.append(&record[..record.len() - 1]);
    assert_eq!(writer.name(0x108), "old");
    writer.append(&[0]);
    assert_eq!([0x107, 0x108, 0x118].map(|at| writer.name(at)), ["old", "new", ""]);
}

#[test]
fn moved_code_takes_its_name_and_lines_along() {
    let entries = lines(0x100, &[(0, 3, b"a.lua"), (4, 5, b"\xff"), (8, 9, b"inlined.lua")]);
    let mut writer = DumpWriter::with(&[entries, load(0x100, "f", &[0; 16]), load(0x300, "g", &[0; 16])]);
    writer.append(&[moved(0x100, 0x200, 16), moved(0x900, 0x300, 16)].concat());
    assert_eq!([0x100, 0x200, 0x300].map(|at| writer.name(at)), ["", "f", ""]);
    assert_eq!([0x203, 0x204, 0x208].map(|at| writer.place(at)), ["a.lua:3", "a.lua:5", "a.lua:0"]);
}

#[test]
fn the_lines_of_v8_are_shifted_back_and_its_builtins_are_its_own() {
    let entries = lines(0x100, &[(64, 7, b"file:///a.js"), (68, 8, b"\xff"), (72, 1, b"\xff")]);
    let code = [load(0x10, "Builtin:Map", &[0]), entries, load(0x100, "JS:*f /a.js:7:1", &[0; 16])];
    let writer = DumpWriter::with(&code);
    assert_eq!([0x100, 0x104, 0x108].map(|at| writer.place(at)), ["/a.js:7", "/a.js:8", "/a.js:0"]);
    assert_eq!(writer.dump.lookup(0x10).unwrap().language, Some(Language::Node));
    assert_eq!(writer.dump.rule_at(Frame::interrupted(0x100), false), None);
}

#[test]
fn unlisted_code_of_dotnet_is_a_thunk_only_while_all_methods_are_known() {
    let mut writer = DumpWriter::with(&[load(0x100, "void [A] B::C()", b"\x55\x48\x8b\xec\x5d\xc3")]);
    let rule = |writer: &DumpWriter, address| writer.dump.rule_at(Frame::interrupted(address), false).unwrap();
    assert_eq!([0x104, 0x900].map(|at| rule(&writer, at)), [Rule::FRAME_POINTER, Rule::plain_frame(8)].map(Rule::pack));
    writer.append(&load(0x900, "void [A] B::D()", b"\x55")[..20]);
    assert_eq!(rule(&writer, 0x900), Rule::Missing.pack());
}

#[test]
fn the_header_tells_whose_instructions_they_are() {
    let method = load(0x100, "void [A] B::C()", b"\xfd\x7b\xbe\xa9\xfd\x03\x00\x91\xfd\x7b\xc2\xa8");
    let writer = DumpWriter::starting(arm64_header(), &[method]);
    let rules = [0x108, 0x900].map(|at| writer.dump.rule_at(Frame::interrupted(at), false).unwrap());
    assert_eq!(rules, [ArmFrame::with_record(Register::X29, 32, 32), ArmFrame::ENTERED].map(ArmFrame::pack));
}

#[test]
fn rows_have_the_listed_rules_and_a_revision_lasts_until_one_is_false() {
    let method = |start| load(start, "void [A] B::C()", b"\x55\x48\x8b\xec\x90\x90\x5d\xc3");
    let stub = |start| load(start, "stub Allocate<Precode>", b"\xff\xe0");
    let mut writer = DumpWriter::with(&[method(0xfffe), method(0x1_0010), method(0x1_0010), stub(0x1_0020)]);
    let revision = writer.dump.revision();
    writer.append(&[stub(0x1_0022), method(0x1_0010)].concat());
    assert_eq!(writer.dump.revision(), revision);
    writer.append(&stub(0x1_0013));
    assert_ne!(writer.dump.revision(), revision);

    let rows = writer.dump.rows_around(0x1_0005);
    for offset in 0..0x40 {
        let rule = rows.iter().rfind(|row| row.offset() <= offset).unwrap().rule();
        assert_eq!(rule, writer.dump.listed_rule(0x1_0000 + offset).unwrap_or(PackedRule::NOT_LOADED), "{offset}");
    }
}

#[test]
fn a_huge_record_hides_nothing_and_a_broken_one_voids_all() {
    let mut writer = DumpWriter::with(&[load(1 << 32, "huge", &vec![0; 9 << 20]), load(0x100, "after", &[0])]);
    assert_eq!([1 << 32, 0x100].map(|at| writer.name(at)), ["huge", "after"]);
    writer.append(&[vec![0; 16], load(0x200, "unsure", &[0])].concat());
    assert_eq!([0x100, 0x200].map(|at| writer.name(at)), ["", ""]);
}

#[test]
fn a_file_written_again_replaces_the_old_one() {
    let mut writer = DumpWriter::with(&[load(0x100, "old", &[0])]);
    let mut again = [header(), load(0x200, "new and longer", &[0])].concat();
    again[24] = 1;
    writer.file.write_all_at(&again, 0).unwrap();
    writer.append(&[]);
    assert_eq!([0x100, 0x200].map(|at| writer.name(at)), ["", "new and longer"]);
}
