//! The workload of `cargo xtask demo`: counts the words of made-up text until its input closes.

use std::collections::HashMap;
use std::hint::black_box;
use std::{io, process, thread};

#[inline(never)]
fn make_text(seed: &mut u64) -> Vec<u8> {
    const LETTERS: &[u8] = b"etaoinshr   ";
    let mut next = || {
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        LETTERS[(*seed >> 33) as usize % LETTERS.len()]
    };
    (0..200_000).map(|_| next()).collect()
}

#[inline(never)]
fn count_words(text: &[u8]) -> HashMap<&[u8], u32> {
    let mut counts = HashMap::new();
    for word in text.split(|&letter| letter == b' ') {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

#[inline(never)]
fn rank_words(counts: HashMap<&[u8], u32>) -> Vec<(&[u8], u32)> {
    let mut ranking = Vec::from_iter(counts);
    ranking.sort_by_key(|&(word, count)| (std::cmp::Reverse(count), word));
    ranking
}

fn main() {
    thread::spawn(|| {
        io::stdin().lines().count();
        process::exit(0);
    });
    let mut seed = 1;
    loop {
        black_box(rank_words(count_words(&make_text(&mut seed))));
    }
}
