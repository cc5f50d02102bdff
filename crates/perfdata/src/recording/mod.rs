//! perf.data recordings, as a second source of the pipeline's records. `docs/perf-data.md` says what is read.
//!
//! The linux-perf-data crate is not used: it refuses a file that is cut off, allocates whatever size a damaged one
//! states, holds all of a file without rounds in memory, and drops weights and branch records.

mod attributes;
mod collect;
mod decode;
mod deferred;
mod events;
pub mod examples;
mod header;
mod losses;
mod order;
mod side_band;
mod stacks;
mod stream;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use hotspur_files::Root;
use hotspur_pipeline::Recursion;
use hotspur_profile::Profile;
use hotspur_text::counted;
use indicatif::ProgressBar;

use self::collect::Collector;
use self::decode::Decoder;
use self::header::{DataSection, Header, PIPE_HEADER_SIZE};
use self::stream::Stop;
use crate::machine::{RecordedHost, SharedHost};

/// How much of a file [`is_recording`] and [`read`] need to see.
pub const START_LEN: u64 = PIPE_HEADER_SIZE;
const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("it is a perf.data recording whose header is truncated or damaged; copy or record it again")]
    Header,
    #[error("it is too large: its zstd data unpacks to far more than real samples do; record it again without -z")]
    Bomb,
    #[error("{}", hotspur_text::explain(.0))]
    Io(#[from] io::Error),
}

pub struct Options {
    /// Where the recorded machine's files are.
    pub symfs: Option<Root>,
    pub recursion: Recursion,
}

pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(BIG_ENDIAN_MAGIC)
}

/// `start` has been read from `file` already. Returns the profile, and warnings about it.
pub fn read(
    start: &[u8],
    mut file: File,
    options: &Options,
    progress: &ProgressBar,
) -> Result<(Profile, Vec<String>), RecordingError> {
    let metadata = file.metadata()?;
    let written = metadata.modified().ok().filter(|_| metadata.is_file());
    let host = SharedHost::new(RecordedHost::new(options.symfs.clone(), written));
    let mut header = Header::new(start.starts_with(BIG_ENDIAN_MAGIC), host);

    let data = if header.fields(start).words().nth(1).ok_or(RecordingError::Header)? == PIPE_HEADER_SIZE {
        DataSection { offset: PIPE_HEADER_SIZE, len: None, is_cut_off: false }
    } else {
        if !metadata.is_file() {
            // The build ids come last but are needed first, so input that cannot seek is copied to a file.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut start.chain(file), &mut copy)?;
            file = copy;
        }
        let data = header.read_file(&file)?;
        file.seek(SeekFrom::Start(data.offset.min(file.metadata()?.len())))?;
        data
    };
    if metadata.is_file() {
        progress.set_length(data.len.unwrap_or(u64::MAX).min(metadata.len().saturating_sub(data.offset)));
    }

    let is_big_endian = header.is_big_endian;
    let mut collector = Collector::new(Decoder::new(header), options.recursion)?;
    let input = BufReader::with_capacity(256 << 10, progress.wrap_read(file.take(data.len.unwrap_or(u64::MAX))));
    let fault = match stream::each_record(input, is_big_endian, |record| collector.push(record)) {
        Err(Stop::Io(error)) => return Err(error.into()),
        Err(Stop::Bomb) => return Err(RecordingError::Bomb),
        Ok(()) if !data.is_cut_off => None,
        Err(Stop::Damaged) if !data.is_cut_off => Some("damaged partway"),
        _ => Some("cut off (truncated)"),
    };
    if !collector.has_events() {
        return Err(RecordingError::Header);
    }
    let (profile, mut warnings) = collector.finish();
    if let Some(fault) = fault {
        let samples: i64 = profile.events.iter().map(|samples| samples.totals().samples).sum();
        let readable = counted(samples, "sample that is readable", "samples that are readable");
        warnings.insert(0, format!("it is {fault}; using the {readable}. Copy or record it again for the rest"));
    }
    Ok((profile, warnings))
}
