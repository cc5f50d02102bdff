use hotspur_binary::hex;

use super::*;

const NONE: [&str; 0] = [];

/// Leaves `bin/app` stripped and its debug file in `kept`, and returns the address of its call.
fn split(shop: &Workshop) -> u64 {
    shop.run("mkdir bin; objcopy --only-keep-debug app kept; strip -o bin/app app");
    shop.calls("app", "outer")[0].0
}

fn link(shop: &Workshop) {
    shop.run("cp kept app.debug; objcopy --add-gnu-debuglink=app.debug bin/app; rm app.debug");
}

fn build_id_path(shop: &Workshop) -> String {
    let build_id = hex(shop.image("app").build_id());
    format!("usr/lib/debug/.build-id/{}/{}.debug", &build_id[..2], &build_id[2..])
}

#[test]
fn a_debug_file_is_found_in_each_usual_place_and_only_if_it_matches() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let shop = Workshop::with_app(flags);
        let call = split(&shop);
        link(&shop);
        shop.run(&format!("gcc -O2 -g {flags} -Douter=other -o other app.c"));
        let mut places =
            ["bin/app.debug", "bin/.debug/app.debug", "usr/lib/debug/bin/app.debug"].map(String::from).to_vec();
        places.extend((flags == "-Wl,--build-id").then(|| build_id_path(&shop)));
        for place in places {
            shop.run(&format!("install -D other {place}"));
            assert_eq!(describe(&shop.symbols("bin/app"), call), NONE, "{flags} {place}");
            shop.run(&format!("install -D kept {place}"));
            let symbols = shop.symbols("bin/app");
            shop.run(&format!("rm {place}"));
            assert_eq!(describe(&symbols, call), AT_THE_CALL, "{flags} {place}");
            assert!(symbols.debug_image().is_some());
        }
    }
}

#[test]
fn links_stay_inside_the_root_and_a_fifo_is_not_waited_for() {
    let (shop, outside) = (Workshop::with_app(""), Workshop::new());
    let call = split(&shop);
    link(&shop);
    let escaped = outside.path("kept").display().to_string();
    shop.run(&format!(
        "mv kept {escaped}; mkfifo bin/app.debug; mkdir -p bin/.debug usr/lib/debug/bin
        ln -s {escaped} bin/.debug/app.debug; ln -s ../../../../../../../../..{escaped} usr/lib/debug/bin/app.debug"
    ));
    assert_eq!(describe(&shop.symbols("bin/app"), call), NONE);
    shop.run(&format!("install -D {escaped} .{escaped}"));
    assert_eq!(describe(&shop.symbols("bin/app"), call), AT_THE_CALL);
}

#[test]
fn minidebuginfo_has_the_local_functions() {
    let shop = Workshop::with_app("");
    let call = split(&shop);
    shop.run("objcopy -S --keep-symbol=outer kept mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz bin/app");
    assert_eq!(describe(&shop.symbols("bin/app"), call), ["outer"]);
}

#[test]
fn names_that_dwz_moved_to_a_shared_file_are_followed() {
    let shop = Workshop::with_app("");
    shop.run("gcc -O2 -g -no-pie -o twin app.c; dwz -m common -M /common app twin");
    let call = shop.calls("app", "outer")[0].0;
    assert_eq!(describe(&shop.symbols("app"), call), AT_THE_CALL);
    shop.run("rm common; mkfifo common");
    assert_eq!(describe(&shop.symbols("app"), call), ["outer app.c:9"]);
}
