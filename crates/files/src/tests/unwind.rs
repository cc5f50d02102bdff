use hotspur_abi::arch::Rule;
use hotspur_abi::tables::{CHUNK_BYTES, Row};
use hotspur_binary::UnwindInfo;

use super::Workshop;

fn rows(shop: &Workshop, file: &str) -> Vec<Row> {
    let (image, symbols) = (shop.image(file), shop.symbols(file));
    let info = UnwindInfo::new(&image, &symbols);
    let chunks = (0..image.bytes().len() as u64).step_by(CHUNK_BYTES as usize).take(8);
    let of_chunk = |first: u64| {
        let rows = info.rows(&image, &symbols, first);
        for row in rows.iter().filter(|row| row.rule() != Rule::Missing.pack()) {
            assert_eq!(info.rule(&image, &symbols, first + row.offset()), row.rule(), "at {first:#x} + {row:x?}");
        }
        rows
    };
    chunks.flat_map(of_chunk).collect()
}

#[test]
fn the_linkers_table_our_own_index_and_single_rules_all_agree() {
    let shop = Workshop::with_app("-static -Wl,--eh-frame-hdr");
    let mut bytes = shop.image("app").bytes().to_vec();
    // Its version.
    bytes[shop.image("app").section_entry(".eh_frame_hdr").unwrap().file_range.start] = 0;
    shop.write("without-table", bytes);
    let index_bytes = |file| UnwindInfo::new(&shop.image(file), &shop.symbols(file)).memory_use();
    assert!(index_bytes("app") == 0 && index_bytes("without-table") > 10_000);

    let from_table = rows(&shop, "app");
    assert!(from_table.len() > 5000);
    assert_eq!(from_table, rows(&shop, "without-table"));
}
