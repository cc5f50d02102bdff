//! Names and rules in files that the cross toolchain has linked.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use hotspur_abi::arch::{ArmFrame, Kept, PackedRule, Rule};
use hotspur_abi::tables::CHUNK_BYTES;
use hotspur_memory::MemoryBudget;

use super::instruction::{ArmOp, Xreg, decode_from};
use crate::names::symbol_table::RawTable;
use crate::{CallReach, DebugSource, Image, Symbols, UnwindInfo};

struct LinkedFile {
    image: Arc<Image>,
    symbols: Symbols,
}

impl LinkedFile {
    /// `linker` is a command with its options.
    fn new(assembly: &str, linker: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.s"), format!("{assembly}\n")).unwrap();
        let script = format!("aarch64-linux-gnu-as -march=armv8.5-a+sve a.s -o a.o; {linker} a.o -o a.out");
        let output = Command::new("sh").args(["-ec", &script]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let bytes = fs::read(folder.path().join("a.out")).unwrap();
        let image = Arc::new(Image::from_bytes(bytes, &MemoryBudget::unlimited()).unwrap());
        Self { symbols: Symbols::new(image.clone(), DebugSource::None), image }
    }

    fn label(&self, name: &str) -> u64 {
        let table = RawTable::new(&self.image, self.image.section_entry(".symtab").unwrap()).unwrap();
        table.iter().find(|symbol| table.is_called(symbol.name, name)).unwrap().start
    }

    /// From the rows of its chunk. The rule must be the same when it is asked for alone.
    fn rule(&self, address: u64) -> PackedRule {
        let Self { image, symbols } = self;
        let offset = image.file_offset(address).unwrap();
        let rows = UnwindInfo::new(image, symbols).rows(image, symbols, offset - offset % CHUNK_BYTES);
        let rule = rows.iter().rfind(|row| row.offset() <= offset % CHUNK_BYTES).unwrap().rule();
        assert_eq!(UnwindInfo::new(image, symbols).rule(image, symbols, offset), rule);
        rule
    }

    #[track_caller]
    fn assert_rules(&self, expected: &[(&str, PackedRule)]) {
        for (label, rule) in expected {
            let found = self.rule(self.label(label));
            assert_eq!(found, *rule, "at {label}: {:?}", found.as_arm());
        }
    }
}

const GNU_LD: &str = "aarch64-linux-gnu-ld";

fn derived(frame: ArmFrame) -> PackedRule {
    ArmFrame { is_derived: true, ..frame }.pack()
}

fn by_sp(bytes: u64) -> PackedRule {
    derived(ArmFrame::with_record(Xreg::SP.register(), bytes, bytes))
}

#[test]
fn each_linkers_stubs_have_names_and_rules() {
    let protected = "-z force-bti -z pac-plt";
    let linkers = [GNU_LD.into(), format!("{GNU_LD} {protected}"), "ld.lld".into(), format!("ld.lld {protected}")];
    for linker in linkers.into_iter().chain(["mold -m aarch64linux".into()]) {
        let file = LinkedFile::new("calls: bl one; bl two; bl three", &format!("{linker} -shared"));
        let mut first_stub = u64::MAX;
        for ((_, call), name) in decode_from(&file.image, file.label("calls")).zip(["one@plt", "two@plt", "three@plt"])
        {
            let ArmOp::Call(stub) = call else { panic!("{call:?}") };
            let (jump, _) = decode_from(&file.image, stub).find(|(_, op)| !op.goes_on()).unwrap();
            for address in (stub..=jump).step_by(4) {
                let symbol = file.symbols.symbol_at(address).unwrap();
                assert_eq!((&*symbol.name, symbol.range.start), (name, stub), "{linker}");
                assert_eq!(file.rule(address), ArmFrame::ENTERED.pack(), "{linker}");
            }
            first_stub = first_stub.min(stub);
        }
        let head = file.image.section_entry(".plt").unwrap().link_address;
        let (jump, _) = decode_from(&file.image, head).find(|(_, op)| !op.goes_on()).unwrap();
        assert!(jump < first_stub && super::stubs::plt_stub(&file.image, jump).is_none(), "{linker}");
        assert_eq!([head, jump].map(|at| file.rule(at).as_arm().unwrap().bytes), [0, 16], "{linker}");
    }
}

#[test]
fn neither_a_mapping_symbol_nor_a_neighbour_names_code() {
    let file = LinkedFile::new(".type f, %function; f: ret; .size f, 4; .word 7; ret", GNU_LD);
    assert_eq!([file.label("$x"), file.label("$d")], [0, 4].map(|offset| file.label("f") + offset));
    let names = [0, 4, 8].map(|offset| file.symbols.symbol_at(file.label("f") + offset).map(|it| it.name));
    assert_eq!(names, [Some("f".into()), None, None]);
}

#[test]
fn a_frame_is_not_carried_past_a_call_that_never_returns() {
    let file = LinkedFile::new(
        "stp x29, x30, [sp, #-32]!; calling: blr x1
        leaf: add x0, x0, #1; ret
        stp x29, x30, [sp, #-48]!; adr x1, case; br x1
        case: blr x2; ldp x29, x30, [sp], #48; leaving: b leaf
        unknown: ldr x0, [x0]; br x0",
        GNU_LD,
    );
    let bare = derived(ArmFrame::ENTERED);
    file.assert_rules(&[
        ("calling", by_sp(32)),
        ("leaf", bare),
        ("case", by_sp(48)),
        ("leaving", bare),
        ("unknown", Rule::Missing.pack()),
    ]);
}

#[test]
fn a_leaf_that_jumps_into_a_table_of_cases_has_no_frame() {
    let file =
        LinkedFile::new("ret; leaf: adr x3, cases; add x3, x3, x2, lsl #5; br x3; .align 5; cases: bti j; ret", GNU_LD);
    file.assert_rules(&[("leaf", derived(ArmFrame::ENTERED))]);
}

#[test]
fn the_loaders_resolver_is_entered_with_two_words_pushed() {
    let file = LinkedFile::new(".cfi_startproc; resolver: bti c; stp x8, x9, [sp, #-208]!; ret; .cfi_endproc", GNU_LD);
    file.assert_rules(&[("resolver", ArmFrame { bytes: 16, ..ArmFrame::ENTERED }.pack())]);
}

#[test]
fn a_loop_that_overwrites_the_link_register_has_no_rule_from_its_first_turn() {
    let file = LinkedFile::new(
        "bl entry; brk #0
        entry: str x30, [sp, #8]; looping: add x0, x0, #1; eor x30, x0, x1; cbnz x0, looping; ldr x30, [sp, #8]; ret",
        GNU_LD,
    );
    file.assert_rules(&[("entry", derived(ArmFrame::ENTERED)), ("looping", Rule::Missing.pack())]);
}

#[test]
fn instructions_stand_in_for_unwind_information_that_cannot_be_used() {
    let file = LinkedFile::new(
        ".cfi_startproc; ret; .cfi_endproc; nop
        .cfi_startproc; .cfi_b_key_frame; pacibsp; stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16
        other_key: ldp x29, x30, [sp], #16; retab; .cfi_endproc
        .cfi_startproc; stp x29, x30, [sp, #-16]!; mov x29, sp; addvl sp, sp, #-1; .cfi_escape 0x0f, 2, 0x8f, 0
        scalable: mov sp, x29; ldp x29, x30, [sp], #16; ret; .cfi_endproc
        .cfi_startproc; .cfi_offset x30, 8; sub sp, sp, #32; .cfi_def_cfa_offset 32; resolving: brk #0; .cfi_endproc",
        &format!("{GNU_LD} --eh-frame-hdr"),
    );
    let resolving = ArmFrame { bytes: 48, return_address: Kept::Below(8), ..ArmFrame::ENTERED };
    let linked = derived(ArmFrame::with_record(Xreg::FRAME_POINTER.register(), 16, 16));
    file.assert_rules(&[("other_key", by_sp(16)), ("scalable", linked), ("resolving", resolving.pack())]);
}

#[test]
fn a_start_that_only_jumps_makes_a_root_of_the_caller_of_main() {
    let file = LinkedFile::new(
        ".globl _start; _start: mov x29, #0; mov x30, #0; b first
        first: stp x29, x30, [sp, #-16]!; bl other; ldp x29, x30, [sp], #16; adr x2, second; mov x16, x2; br x16
        second: stp x29, x30, [sp, #-16]!; calling_main: blr x0; bl exit
        other: ret
        exit: b exit",
        GNU_LD,
    );
    let root = Rule::Root.pack();
    file.assert_rules(&[
        ("_start", root),
        ("first", root),
        ("calling_main", root),
        ("other", derived(ArmFrame::ENTERED)),
    ]);
}

#[test]
fn threads_and_fibers_have_roots() {
    let file = LinkedFile::new(
        "mov x8, #220; svc #0; cloned: cbz x0, child; ret; child: blr x1; mov x8, #93; svc #0; brk #0
        stp x29, x30, [sp, #-16]!; mov x8, #220; svc #0; forked: cbz x0, 1f; 1: ldp x29, x30, [sp], #16; ret
        adr x1, finish; str x1, [x0, #152]; ret; finish: mov x0, #0; brk #0
        fiber: paciasp; stp x29, x30, [sp, #-16]!; blr x0
        ordinary: paciasp; autiasp; ret",
        GNU_LD,
    );
    file.assert_rules(&[("cloned", Rule::AfterClone.pack()), ("child", Rule::Root.pack()), ("forked", by_sp(16))]);
    let is_planted =
        ["finish", "fiber", "ordinary"].map(|name| file.rule(file.label(name) - 1) == Rule::PlantedRoot.pack());
    assert_eq!(is_planted, [true, true, false]);
}

#[test]
fn a_call_reaches_only_what_its_target_jumps_to() {
    let file = LinkedFile::new("bl one; direct: blr x0; computed: nop; one: b two; none: ret; two: ret", GNU_LD);
    let reach = |label| super::flow::call_reach(&file.image, file.label(label));
    let within =
        |labels: &[&str]| CallReach::Within(labels.iter().map(|it| file.label(it)..file.label(it) + 4).collect());
    assert_eq!(["direct", "computed", "none"].map(reach), [within(&["one", "two"]), CallReach::Anywhere, within(&[])]);
}

#[test]
fn any_mix_of_instructions_gets_rules_in_bounded_time() {
    let some = [
        "stp x29, x30, [sp, #-32]!",
        "ldp x29, x30, [sp], #32",
        "mov x29, sp",
        "mov sp, x29",
        "sub sp, sp, x9",
        "ret",
        "br x1",
        "mov x9, #0x7fff0000",
        "blr x2",
        "paciasp",
        "nop",
        "bl . - 24",
        "b . + 40",
        "cbz x0, . - 12",
        "cbz x0, . + 400",
        "mov x30, #0",
        "str x30, [sp, #8]",
        "sub sp, sp, #0xfff000",
        "mov x8, #220",
        "svc #0",
    ];
    let mut seed = 1_u32;
    let lines = std::iter::repeat_with(|| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        some.get((seed >> 16) as usize % (some.len() + 1))
            .map_or_else(|| format!(".inst {seed}"), |line| (*line).into())
    });
    let file =
        LinkedFile::new(&format!(".globl _start; _start: {}", Vec::from_iter(lines.take(40_000)).join("\n")), GNU_LD);
    let info = UnwindInfo::new(&file.image, &file.symbols);
    for chunk in 0..2 {
        let rows = info.rows(&file.image, &file.symbols, chunk * CHUNK_BYTES);
        assert!(
            rows.is_sorted_by(|one, next| one.offset() < next.offset())
                && rows.iter().any(|row| row.rule().is_derived())
        );
    }
}
