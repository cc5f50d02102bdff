use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hotspur_binary::hex;

use super::*;
use crate::DebuginfodSettings;

/// Answers each build id with a file's bytes, without announcing their length. It lists what it was asked for.
fn serve(files: Vec<(String, Vec<u8>)>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, asked) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let id = head[0].strip_prefix("GET /buildid/").unwrap().strip_suffix("/debuginfo HTTP/1.1").unwrap();
            log.lock().unwrap().push(id.to_owned());
            _ = match files.iter().find(|(known, _)| known == id) {
                Some((_, bytes)) => stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bytes[..]].concat()),
                None => stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
            };
        }
    });
    (url, asked)
}

/// Builds a stripped binary with this build id as its name, and returns its debug file.
fn build(shop: &Workshop, id: &str) -> (String, Vec<u8>) {
    shop.run(&format!("gcc -O2 -g -Wl,--build-id=0x{id} -o full app.c; strip -o {id} full"));
    assert_eq!(hex(shop.image(id).build_id()), id);
    (id.into(), fs::read(shop.path("full")).unwrap())
}

fn client(shop: &Workshop, urls: &[&str], cache_size: u64) -> std::io::Result<DebugFiles> {
    let urls = urls.iter().map(|url| url.to_string()).collect();
    DebugFiles::new(Some(&DebuginfodSettings { urls, cache_directory: shop.path("cache"), cache_size }))
}

fn download(shop: &Workshop, id: &str, client: &DebugFiles) {
    let (mut symbols, call) = (shop.symbols_with(id, client), shop.calls("full", "outer")[0].0);
    assert_eq!(describe(&symbols, call), [""; 0]);
    let start = Instant::now();
    while !symbols.refresh() {
        assert!(start.elapsed() < Duration::from_secs(60), "{id} never arrived");
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(describe(&symbols, call), AT_THE_CALL);
    assert!(!symbols.refresh());
}

#[test]
fn downloads_come_from_the_first_server_that_has_them_and_the_cache_keeps_its_size() {
    let shop = Workshop::with_app("");
    let ids = ["aaaaaaaa", "bbbbbbbb", "cccccccc"];
    let files = ids.map(|id| build(&shop, id)).to_vec();
    let room_for_two = files[0].1.len() as u64 * 5 / 2;
    let ((empty, _), (url, asked)) = (serve(vec![]), serve(files));
    shop.write("cache/notes.debug", "not ours");
    let client = client(&shop, &[&empty, &url], room_for_two).unwrap();
    for id in ids {
        download(&shop, id, &client);
    }
    assert_eq!(shop.run("ls cache"), "bbbbbbbb.debug\ncccccccc.debug\nnotes.debug\n");
    assert_eq!(describe(&shop.symbols_with(ids[1], &client), shop.calls("full", "outer")[0].0), AT_THE_CALL);
    assert_eq!(*asked.lock().unwrap(), ids);
}

#[test]
fn missing_wrong_and_oversized_files_are_asked_for_once_and_not_kept() {
    let shop = Workshop::with_app("");
    let ids = ["00000000", "11111111", "22222222", "33333333", "44444444"];
    let [_missing, mut wrong, mut oversized, _never_sampled, good] = ids.map(|id| build(&shop, id));
    wrong.1 = good.1.clone();
    oversized.1.resize(2 << 20, 0);
    let (url, asked) = serve(vec![wrong, oversized, good]);
    let client = client(&shop, &[&url], 1 << 20).unwrap();
    let mut failing: Vec<_> = ids[..3].repeat(2).iter().map(|id| shop.symbols_with(id, &client)).collect();
    failing.iter().for_each(|symbols| _ = symbols.lines(1));
    assert!(!shop.symbols_with(ids[3], &client).refresh());
    download(&shop, ids[4], &client);
    assert!(!failing.iter_mut().any(Symbols::refresh));
    assert_eq!(*asked.lock().unwrap(), [ids[0], ids[1], ids[2], ids[4]]);
    assert_eq!(shop.run("ls -A cache"), "44444444.debug\n");
}

#[test]
fn bad_settings_name_their_remedy() {
    let shop = Workshop::new();
    let error = |url| client(&shop, &[url], 1).err().unwrap().to_string();
    assert!(error("localhost:8002").contains("starts with http://"));
    shop.write("cache", "a file");
    assert!(error("http://127.0.0.1:1").ends_with("name a writable folder"));
}
