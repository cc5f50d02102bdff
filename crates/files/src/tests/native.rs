use std::sync::Arc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};

use super::*;

#[test]
fn inlined_calls_have_their_lines_however_dwarf_is_stored() {
    for flags in [
        "-gdwarf-5",
        "-gdwarf-4",
        "-gdwarf-3",
        "-flto",
        "-m64 -gdwarf64",
        "-Wl,--compress-debug-sections=zlib",
        "-Wl,--compress-debug-sections=zstd",
        "-fuse-ld=gold -ffunction-sections -Wl,--gc-sections",
        "-fuse-ld=lld",
        "-fuse-ld=mold -Wl,--compress-debug-sections=zstd",
    ] {
        let shop = Workshop::with_app(flags);
        let (call, _) = shop.calls("app", "outer")[0];
        shop.run("objcopy --remove-section .debug_aranges app unlisted");
        for file in ["app", "unlisted"] {
            let symbols = shop.symbols(file);
            assert_eq!(describe(&symbols, call), AT_THE_CALL, "{flags} {file}");
            let lines = symbols.lines(call);
            assert_eq!(lines.iter().map(|line| line.function.start_line).collect::<Vec<_>>(), [2, 5, 8]);
            assert_eq!(Path::new(&lines[0].function.file), shop.path("app.c"));
            assert!(Arc::ptr_eq(&lines[2].function, &symbols.lines(call + 1)[2].function));
        }
    }
}

#[test]
fn trimming_frees_memory_and_changes_no_answer() {
    let shop = Workshop::with_app("");
    let (mut symbols, (call, _)) = (shop.symbols("app"), shop.calls("app", "outer")[0]);
    assert_eq!(symbols.memory_use(), 0);
    assert_eq!(describe(&symbols, call), AT_THE_CALL);
    assert!(symbols.memory_use() > 0);
    symbols.trim();
    assert_eq!(symbols.memory_use(), 0);
    assert_eq!(describe(&symbols, call), AT_THE_CALL);
}

#[test]
fn cpp_has_its_namespaces() {
    let shop = Workshop::new();
    shop.write(
        "app.cpp",
        "#include <cstdio>
        namespace app { template <class T> struct Box { void show() { puts(\"x\"); } };
        static __attribute__((noipa)) int local(int) { Box<int>().show(); return 1; } }
        int main() { return app::local(1); }",
    );
    shop.run("g++ -O2 -g -o app app.cpp");
    let (symbols, (call, _)) = (shop.symbols("app"), shop.calls("app", "_ZN3appL5localEi")[0]);
    assert_eq!(describe(&symbols, call), ["app::Box<int>::show app.cpp:2", "app::local app.cpp:3"]);
    assert_eq!(symbols.lines(call)[1].function.system_name, "_ZN3appL5localEi");
}

/// Optimised Rust inlines deeply, and its standard library comes in many units.
#[test]
fn rust_frames_agree_with_blazesym() {
    let shop = Workshop::new();
    shop.write(
        "app.rs",
        "fn main() { let mut all: Vec<_> = std::env::args().collect(); all.sort(); println!(\"{all:?}\"); }",
    );
    shop.run("rustc -O -g app.rs");
    let (symbols, image) = (shop.symbols("app"), shop.image("app"));
    let (oracle, source) = (Symbolizer::new(), Source::Elf(Elf::new(shop.path("app"))));
    let text = image.section(".text").unwrap();
    let mut inlined = 0;
    for address in (text.link_address..).take(text.data.len()).step_by(61) {
        let expected = oracle.symbolize_single(&source, Input::VirtOffset(address)).unwrap().into_sym();
        let Some(expected) = expected.filter(|symbol| !symbol.inlined.is_empty()) else { continue };
        let frames = expected.inlined.iter().map(|call| (&call.name, call.code_info.as_ref()));
        let frames = [(&expected.name, expected.code_info.as_deref())].into_iter().chain(frames).rev();
        let frames = frames.map(|(name, place)| (name.to_string(), place.and_then(|place| place.line)));
        let lines = symbols.lines(address);
        let ours = lines.iter().map(|line| (line.function.name.clone(), Some(line.line).filter(|line| *line > 0)));
        let frames = frames.map(|(name, line)| (name, line.filter(|line| *line > 0)));
        assert_eq!(ours.collect::<Vec<_>>(), frames.collect::<Vec<_>>(), "at {address:#x}");
        inlined += 1;
    }
    assert!(inlined > 1000, "{inlined}");
}

#[test]
fn a_symbol_ends_at_its_size_and_has_its_plainest_alias() {
    let shop = Workshop::new();
    shop.write(
        "lib.c",
        "int __internal_open(int x) { return x * 3; }
        int open_it(int) __attribute__((weak, alias(\"__internal_open\")));
        static __attribute__((noipa)) int hidden(int x) { return x * 5; }
        int last(int x) { return hidden(x) + 1; }",
    );
    shop.run("gcc -O1 -fno-toplevel-reorder -shared -fPIC -o full lib.c; strip -o stripped full");
    let (open, hidden) = (shop.function("full", "open_it"), shop.function("full", "hidden"));
    assert_eq!(open.end, hidden.start);
    let stripped = shop.symbols("stripped");
    assert_eq!(describe(&stripped, open.end - 1), ["open_it"]);
    assert_eq!(stripped.symbol_at(open.start).unwrap().range, open);
    assert_eq!(describe(&stripped, hidden.start), [""; 0]);
    assert_eq!(describe(&shop.symbols("full"), hidden.start), ["hidden"]);
}

#[test]
fn overlapping_symbols_give_the_same_names_in_any_order() {
    let shop = Workshop::new();
    let sizes = ".size outer, 8\n.size a, 2\n.size inner, 2\n";
    shop.write("lib.s", format!("outer: a: .zero 4\ninner: .zero 4\n{sizes}"));
    shop.run("gcc -nostdlib -shared -o lib lib.s");
    let start = shop.function("lib", "outer").start;
    for first in 0..8 {
        let symbols = shop.symbols("lib");
        describe(&symbols, start + first);
        let names = Vec::from_iter((0..9).flat_map(|offset| describe(&symbols, start + offset)));
        assert_eq!(names, ["a", "a", "outer", "outer", "inner", "inner", "outer", "outer"], "from {first}");
    }
}

#[test]
fn a_32_bit_file_has_names() {
    let shop = Workshop::new();
    shop.write("lib.c", "int triple(int x) { return x * 3; }");
    shop.run("gcc -m32 -g -nostdlib -shared -o lib lib.c");
    assert_eq!(describe(&shop.symbols("lib"), shop.function("lib", "triple").start), ["triple lib.c:1"]);
}

#[test]
fn plt_stubs_are_named_after_their_targets() {
    let shop = Workshop::new();
    shop.write("app.c", "#include <string.h>\nint main(int n, char **v) { return strlen(*v) + strspn(*v, v[n]); }");
    for linker in ["bfd", "gold", "lld", "mold"] {
        for flags in ["-pie", "-no-pie", "-Wl,-z,now", "-static", "-fcf-protection -Wl,-z,ibt"] {
            if linker == "gold" && flags.ends_with("ibt") {
                continue;
            }
            shop.run(&format!("gcc -fuse-ld={linker} {flags} -o app app.c"));
            let symbols = shop.symbols("app");
            let calls = shop.calls("app", "main");
            assert_eq!(calls.len(), 2);
            for ((_, stub), name) in calls.into_iter().zip(["strlen@plt", "strspn@plt"]) {
                let range = symbols.symbol_at(stub).unwrap_or_else(|| panic!("{linker} {flags}")).range;
                assert_eq!(range.start, stub);
                for address in range {
                    assert_eq!(describe(&symbols, address), [name], "{linker} {flags}");
                }
            }
        }
    }
}

#[test]
fn the_body_of_a_vdso_function_has_its_name() {
    let image = Arc::new(crate::own_vdso(&MemoryBudget::unlimited()).unwrap());
    let shop = Workshop::new();
    shop.write("vdso", image.bytes());
    let listing = shop.run("nm -DS --without-symbol-versions vdso | grep ' __vdso_clock_gettime$'");
    let entry = u64::from_str_radix(listing.split(' ').next().unwrap(), 16).unwrap();
    let body = image.architecture().unwrap().jump_target(image.bytes_at(entry).unwrap(), entry).unwrap_or(entry);
    let symbols = shop.symbols("vdso");
    for address in [entry, body, body + 4] {
        assert_eq!(symbols.lines(address)[0].function.name, "clock_gettime");
    }
}
