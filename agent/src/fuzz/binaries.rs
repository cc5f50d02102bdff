//! ELF files: their unwind information, their names, and Go's table.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use hotspur_abi::arch::Rule;
use hotspur_abi::tables::CHUNK_BYTES;
use hotspur_binary::{BinaryReader, DebugFile, DebugSource, Image, Skeleton, SplitFiles};
use hotspur_memory::MemoryBudget;

const WITHOUT_PADDING: &str = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16";

/// The binary, and some file offsets in its code.
fn load(bytes: &[u8]) -> Option<(BinaryReader, Vec<u64>)> {
    let image = Arc::new(Image::from_bytes(bytes.to_vec(), &MemoryBudget::unlimited()).ok()?);
    let text = image.section(".text").map_or(0, |text| text.link_address);
    let offsets = (0..bytes.len() as u64).step_by(7).filter(|offset| image.link_address(*offset) >= Some(text));
    let offsets = offsets.take(32).collect();
    // So that one input has both halves of split DWARF, the file is its own `.dwo` or `.dwp`.
    let mut split = SplitFiles::default();
    let debug = match split.add(&image, &Skeleton::all_in(&image)) {
        true => DebugSource::AtHand(DebugFile { split: Arc::new(split), ..DebugFile::new(image.clone(), None) }),
        false => DebugSource::within(&image),
    };
    Some((BinaryReader::new(image, debug), offsets))
}

pub fn unwind_rows(bytes: &[u8]) -> bool {
    load(bytes).is_some_and(|(mut binary, offsets)| {
        for offset in offsets {
            _ = (binary.call_reach(offset), binary.straightness([offset, offset + 16]));
        }
        let image = binary.image();
        let code = image.architecture().zip(image.section(".text"));
        code.into_iter().for_each(|(it, text)| _ = it.disassemble(image, text.link_address).take(256).count());
        has_rules(&mut binary)
    })
}

pub fn names(bytes: &[u8]) -> bool {
    load(bytes).is_some_and(|(mut binary, offsets)| most_lines(&mut binary, &offsets) > 0)
}

pub fn split_dwarf(bytes: &[u8]) -> bool {
    load(bytes).is_some_and(|(mut binary, offsets)| most_lines(&mut binary, &offsets) > 1)
}

pub fn go_table(bytes: &[u8]) -> bool {
    load(bytes).is_some_and(|(mut binary, offsets)| has_rules(&mut binary) & (most_lines(&mut binary, &offsets) > 1))
}

fn has_rules(binary: &mut BinaryReader) -> bool {
    let rows = binary.unwind_rows(0);
    // The kernel's search relies on these.
    assert!(rows.first().is_none_or(|row| row.offset() == 0) && rows.len() as u64 <= CHUNK_BYTES);
    assert!(rows.is_sorted_by(|one, next| one.offset() < next.offset()));
    rows.iter().any(|row| row.rule() != Rule::Missing.pack())
}

fn most_lines(binary: &mut BinaryReader, offsets: &[u64]) -> usize {
    for &offset in offsets {
        assert!(binary.function_offset(offset).is_none_or(|start| start <= offset));
    }
    offsets.iter().map(|offset| binary.lines(*offset).len()).max().unwrap_or(0)
}

pub fn native_seeds() -> Vec<Vec<u8>> {
    let build = |flags| compile("seed.c", include_str!("seed.c"), flags);
    let flags = [
        "-s",
        "-g",
        "-gdwarf-4 -fno-asynchronous-unwind-tables",
        "-g -gz=zlib -fno-asynchronous-unwind-tables",
        "-g -Wl,--compress-debug-sections=zstd",
        "-fno-asynchronous-unwind-tables -fno-omit-frame-pointer -Wl,--no-ld-generated-unwind-info",
    ];
    let plain = flags.map(|flags| build(format!("-O2 -shared -fPIC {flags}")));
    plain.into_iter().chain([arm64_seed()]).chain(["gcc", "aarch64-linux-gnu-gcc"].map(v8_seed)).collect()
}

fn v8_seed(compiler: &str) -> Vec<u8> {
    let flags = ["-O2", "-s", "-nostdlib", "-shared", "-fPIC", WITHOUT_PADDING, "seed.c"];
    built_by(Command::new(compiler).args(flags), "seed.c", include_str!("v8_seed.c"))
}

fn arm64_seed() -> Vec<u8> {
    let mut command = Command::new("aarch64-linux-gnu-gcc");
    built_by(command.args(["-nostdlib", "-shared", WITHOUT_PADDING, "seed.s"]), "seed.s", include_str!("arm64_seed.s"))
}

pub fn split_seeds() -> Vec<Vec<u8>> {
    const SOURCE: &str = "void imported(); namespace seed { namespace { struct Box { void open() { imported(); } }; }
        static void inlined() { [] { Box().open(); }(); } int outer() { inlined(); inlined(); return 1; } }";
    const ADD_SECTIONS: &str = r"for name in $(readelf -SW half | grep -o '\.debug_[a-z_.]*'); do
        objcopy --dump-section $name=section half copy; objcopy --add-section $name=section a.out; done";
    let build = |(version, make_half): (u8, &str)| {
        let script = format!(
            "g++ -O2 -fPIC -gdwarf-{version} -gsplit-dwarf -c seed.cpp
            g++ -shared -nostdlib {WITHOUT_PADDING} seed.o; {make_half}; {ADD_SECTIONS}"
        );
        built_by(Command::new("sh").args(["-ec", &script]), "seed.cpp", SOURCE)
    };
    [(5, "mv seed.dwo half"), (4, "mv seed.dwo half"), (4, "dwp -o half seed.dwo")].map(build).into()
}

/// The seeds are written in assembly: the smallest real Go program has over 1 MB, where nearly all mutations would be
/// wasted.
pub fn go_seeds() -> Vec<Vec<u8>> {
    ["-s -static", "-s -shared"].map(|flags| compile("seed.s", include_str!("go_seed.s"), flags.into())).into()
}

pub fn compile(name: &str, source: &str, flags: String) -> Vec<u8> {
    compile_with("gcc", name, source, flags)
}

pub fn compile_with(compiler: &str, name: &str, source: &str, flags: String) -> Vec<u8> {
    built_by(Command::new(compiler).args(["-nostdlib", WITHOUT_PADDING, name]).args(flags.split(' ')), name, source)
}

fn built_by(command: &mut Command, name: &str, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), source).unwrap();
    assert!(command.current_dir(&folder).status().unwrap().success());
    fs::read(folder.path().join("a.out")).unwrap()
}
