//! A jitdump file must give the same names and rules whether it is read as it grows or at once.

use std::io::Write;

use hotspur_abi::sample::Frame;
use hotspur_memory::MemoryBudget;
use hotspur_runtimes::JitDump;
use hotspur_runtimes::jitdump_examples::{arm64_header, header, lines, load, moved};

const MAX_ADDRESSES: usize = 4096;

pub fn run(bytes: &[u8]) -> bool {
    let (mut file, budget) = (tempfile::tempfile().unwrap(), MemoryBudget::unlimited());
    let (mut growing, mut at_once) = (JitDump::default(), JitDump::default());
    for piece in bytes.chunks(bytes.len() / 3 + 1) {
        file.write_all(piece).unwrap();
        while growing.refresh(&file, &budget) {}
    }
    while at_once.refresh(&file, &budget) {}

    let starts = bytes.windows(8).take(MAX_ADDRESSES).map(|word| u64::from_le_bytes(word.try_into().unwrap()));
    let is_named = |address: &u64| {
        let (found, frame) = (at_once.lookup(*address), Frame::interrupted(*address));
        assert_eq!((&found, at_once.rule_at(frame, false)), (&growing.lookup(*address), growing.rule_at(frame, false)));
        assert!(found.is_none() || at_once.rows_around(*address).is_sorted_by(|a, b| a.offset() < b.offset()));
        found.inspect(|found| assert!(found.start <= *address)).is_some()
    };
    starts.flat_map(|start| [start.wrapping_sub(1), start, start.wrapping_add(5)]).filter(is_named).count() > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let node = [
        header(),
        lines(0x1000, &[(64, 12, b"/app/a.js"), (68, 13, b"\xff")]),
        load(0x1000, "JS:o*parse /app/a.js:12:20", &[0x90; 16]),
        moved(0x1000, 0x2000, 16),
    ];
    let replaced_loop = b"\x48\x8b\x45\x00\x50\x48\x8b\xec\x48\x83\xc4\x40\x5d\xc3";
    let dotnet = [
        header(),
        load(0x1000, "stub<1> Allocate<Precode>", b"\xff\xe0"),
        load(0x1002, "stub<2> Allocate<Precode>", b"\xff\xe0"),
        load(0x2000, "void [A] B`1+C[D]::<E>F(int32)[PreJIT]", b"\x55\x53\x48\x8d\x6c\x24\x08\x5b\x5d\xc3"),
        load(0x3000, "void [A] B::C()[OptimizedTier1OSR]", replaced_loop),
    ];
    let with_handler = [0xa9be_7bfd_u32, 0x9100_03fd, 0xa8c2_7bfd, 0xd65f_03c0, 0xd100_c3ff, 0xa901_7bfd, 0xd65f_03c0];
    let arm64 = [arm64_header(), load(0x1000, "void [A] B::C()", &with_handler.map(u32::to_le_bytes).concat())];
    vec![node.concat(), dotnet.concat(), arm64.concat()]
}
