//! Roll-ups: the stored profiles of a period, merged by function for each set of labels. `docs/format.md` has the layout.
//!
//! A roll-up's name holds a checksum of its profiles' names. So a reader finds only one that is up to date.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;

use flate2::read::GzDecoder;
use hotspur_profile::{Profile, pprof};

use super::{Digest, LibraryEntry};
use crate::export::{Catalog, compact_time};

/// The lengths of periods, in minutes. Each divides the one before.
pub const LEVELS: [u64; 3] = [360, 60, 10];
const EXTENSION: &str = ".rollup";
const MAGIC: &[u8; 8] = b"rollup1\n";
/// Uncompressed.
const MAX_HEAD_BYTES: usize = 4 << 20;
/// How many profiles a period must have to get a roll-up. Fewer are read just as fast without one, and more would not
/// fit in its head.
const PROFILES: Range<usize> = 16..30_000;

pub struct RollupPeriod {
    pub minutes: u64,
    /// In milliseconds since 1970.
    pub time: Range<u64>,
    /// The indexes of its profiles among all entries.
    pub places: Range<usize>,
}

impl RollupPeriod {
    /// Those of one length that can have a roll-up, oldest first.
    pub fn all(entries: &[LibraryEntry], minutes: u64) -> impl Iterator<Item = Self> {
        let (length, mut next) = (minutes * 60_000, 0);
        let periods = entries.chunk_by(move |a, b| a.start / length == b.start / length).map(move |chunk| {
            let start = chunk[0].start / length * length;
            next += chunk.len();
            Self { minutes, time: start..start + length, places: next - chunk.len()..next }
        });
        periods.filter(|period| PROFILES.contains(&period.places.len()))
    }

    pub fn file_name(&self, entries: &[LibraryEntry]) -> String {
        let mut checksum = crc32fast::Hasher::new();
        entries[self.places.clone()].iter().flat_map(|it| &it.name).for_each(|name| checksum.update(name.as_bytes()));
        let start = std::time::UNIX_EPOCH + std::time::Duration::from_millis(self.time.start);
        format!("{}-{:03}m-{:08x}{EXTENSION}", compact_time(start), self.minutes, checksum.finalize())
    }
}

/// `None` for a file that is no roll-up.
pub fn minutes_in_name(name: &str) -> Option<u64> {
    let [time, minutes, checksum] = Vec::from_iter(name.strip_suffix(EXTENSION)?.split('-'))[..] else { return None };
    (time.ends_with(".000Z") && checksum.len() == 8).then(|| minutes.strip_suffix('m')?.parse().ok())?
}

pub struct Rollup {
    name: Rc<str>,
    first_merge_at: u64,
    /// It has a row for each of the period's profiles, in their order.
    pub head: Digest,
}

/// Where a series' merge is.
pub struct RolledMerge {
    file: Rc<str>,
    offset: u64,
    length: u64,
}

impl RolledMerge {
    /// `None` if it cannot be read now.
    pub fn read(&self, catalog: &Catalog) -> Option<Profile> {
        let mut file = File::open(catalog.directory().join(&*self.file)).ok()?;
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        catalog.decode(BufReader::new(file.take(self.length))).ok()
    }
}

impl Rollup {
    /// `merges` are the series' files, one after another. `None` if the head is too large.
    pub fn encode(head: &Digest, merges: &[u8]) -> Option<Vec<u8>> {
        let text = serde_json::to_vec(head).ok().filter(|text| text.len() <= MAX_HEAD_BYTES)?;
        let head = pprof::gzip(&text);
        Some([MAGIC, &(head.len() as u64).to_le_bytes(), &head[..], merges].concat())
    }

    /// `None` if it is missing or damaged. The profiles themselves then answer.
    pub fn open(catalog: &Catalog, name: &str, profiles: usize) -> Option<Self> {
        let mut file = File::open(catalog.directory().join(name)).ok()?;
        let [mut magic, mut length] = [[0; 8]; 2];
        file.read_exact(&mut magic).and_then(|()| file.read_exact(&mut length)).ok().filter(|()| magic == *MAGIC)?;
        let (length, mut text) = (u64::from_le_bytes(length), Vec::new());
        GzDecoder::new((&file).take(length)).take(MAX_HEAD_BYTES as u64 + 1).read_to_end(&mut text).ok()?;
        let head =
            serde_json::from_slice::<Digest>(&text).ok().filter(|it| it.is_sound() && it.profiles.len() == profiles)?;
        Some(Self { name: name.into(), first_merge_at: length.checked_add(16)?, head })
    }

    /// For each series, if it has one.
    pub fn merges(&self) -> impl Iterator<Item = Option<RolledMerge>> {
        self.head.series.iter().scan(self.first_merge_at, |next, series| {
            let offset = std::mem::replace(next, next.saturating_add(series.bytes));
            Some((series.bytes > 0).then(|| RolledMerge { file: self.name.clone(), offset, length: series.bytes }))
        })
    }

    /// Visits each roll-up that covers an entry marked in `is_pending`, the longest periods first. `visit` gets the
    /// index of its first entry and its slice of `is_pending`, where it clears the entries that it has dealt with.
    pub fn each(
        catalog: &Catalog,
        entries: &[LibraryEntry],
        is_pending: &mut [bool],
        mut visit: impl FnMut(&Self, usize, &mut [bool]),
    ) {
        for period in LEVELS.into_iter().flat_map(|minutes| RollupPeriod::all(entries, minutes)) {
            let is_pending = &mut is_pending[period.places.clone()];
            if is_pending.contains(&true)
                && let Some(rollup) = Self::open(catalog, &period.file_name(entries), is_pending.len())
            {
                visit(&rollup, period.places.start, is_pending);
            }
        }
    }
}
