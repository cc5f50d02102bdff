//! The parts of a jitdump file, for tests and fuzz targets.

/// Of a file for x86-64.
pub fn header() -> Vec<u8> {
    header_for(62)
}

pub fn arm64_header() -> Vec<u8> {
    header_for(183)
}

fn header_for(machine: u32) -> Vec<u8> {
    [0x4a69_5444, 1, 40, machine, 0, 7, 0, 0, 0, 0].iter().flat_map(|field| field.to_le_bytes()).collect()
}

fn record(kind: u32, words: &[u64], rest: &[u8]) -> Vec<u8> {
    let len = 16 + size_of_val(words) + rest.len();
    let start = [u64::from(kind) | (len as u64) << 32, 0];
    start.iter().chain(words).flat_map(|word| word.to_le_bytes()).chain(rest.iter().copied()).collect()
}

pub fn load(start: u64, label: &str, code: &[u8]) -> Vec<u8> {
    record(0, &[0, start, start, code.len() as u64, 0], &[label.as_bytes(), b"\0", code].concat())
}

pub fn moved(from: u64, to: u64, len: u64) -> Vec<u8> {
    record(1, &[0, to, from, to, len, 0], &[])
}

/// Each entry has an offset, a line and a file.
pub fn lines(start: u64, entries: &[(u64, u32, &[u8])]) -> Vec<u8> {
    let entry = |&(offset, line, file): &(u64, u32, &[u8])| {
        [&(start + offset).to_le_bytes(), &u64::from(line).to_le_bytes(), file, b"\0"].concat()
    };
    record(2, &[start, entries.len() as u64], &Vec::from_iter(entries.iter().flat_map(entry)))
}
