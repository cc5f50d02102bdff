//! The size-capped folder of profiles, as `docs/format.md` describes it.

use std::collections::VecDeque;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::metrics::StorageCounters;
use crate::atomic_file;
use crate::io_error::{cause, explain};
use crate::profile::{Profile, SERVICE_LABEL, pprof};

const VERSION_FILE: &str = "hotspur.version";
const VERSION: &str = "1";
/// A file takes whole blocks of a disk. Counting those also bounds the number of files.
const BLOCK_SIZE: u64 = 4096;
/// How each profile's name starts, with 0 for any digit: the time, then a number within the interval.
const NAME_PATTERN: &str = "00000000T000000.000Z-000-";
const MAX_SERVICE_IN_NAME: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the storage folder {}: {problem}; set `storage.directory` to another", directory.display())]
pub struct StorageError {
    directory: PathBuf,
    problem: String,
}

pub struct Storage {
    directory: PathBuf,
    max_size: u64,
    /// Names and sizes, oldest first.
    files: VecDeque<(String, u64)>,
    size: u64,
    counters: StorageCounters,
    _locked_version_file: File,
}

impl Storage {
    pub fn open(directory: &Path, max_size: u64, counters: StorageCounters) -> Result<Self, StorageError> {
        let open = || {
            fs::create_dir_all(directory)?;
            let lock = claim(directory)?;
            atomic_file::check(&directory.join(VERSION_FILE))?;
            Ok((lock, own_files(directory)?))
        };
        let (lock, files) =
            open().map_err(|error| StorageError { directory: directory.into(), problem: cause(&error) })?;
        let size = files.iter().map(|(_, size)| size).sum();
        let mut storage =
            Self { directory: directory.into(), max_size, files, size, counters, _locked_version_file: lock };
        storage.make_room(0);
        Ok(storage)
    }

    pub(super) fn counters(&self) -> &StorageCounters {
        &self.counters
    }

    /// Stores the profiles of one interval. Those that fail are counted, with one warning.
    pub(super) fn store(&mut self, profiles: &[Profile]) {
        let results = profiles.iter().enumerate().map(|(number, profile)| self.store_one(number, profile));
        let failures: Vec<_> = results.filter_map(Result::err).collect();
        if let Some(first) = failures.first() {
            tracing::warn!("could not store {} profiles in {}: {first}", failures.len(), self.directory.display());
        }
    }

    fn store_one(&mut self, number: usize, profile: &Profile) -> Result<(), String> {
        let mut bytes = Vec::new();
        pprof::write(profile, &mut bytes).map_err(|error| cause(&error))?;
        let size = (bytes.len() as u64).next_multiple_of(BLOCK_SIZE);
        if size > self.max_size {
            self.counters.too_large.inc();
            return Err(format!("one takes {size} bytes; raise `storage.max_size`"));
        }

        self.make_room(size);
        let name = file_name(number, profile);
        if let Err(error) = atomic_file::write(&self.directory.join(&name), |file| file.write_all(&bytes)) {
            self.counters.write_failed.inc();
            return Err(explain(&error));
        }
        self.files.push_back((name, size));
        self.size += size;
        self.counters.stored.inc();
        self.counters.bytes.set(self.size as i64);
        Ok(())
    }

    fn make_room(&mut self, needed: u64) {
        while self.size + needed > self.max_size
            && let Some((name, size)) = self.files.pop_front()
        {
            self.size -= size;
            match fs::remove_file(self.directory.join(&name)) {
                Ok(()) => self.counters.evicted.inc(),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => tracing::warn!("cannot delete the old profile {name}: {}", cause(&error)),
            }
        }
        self.counters.bytes.set(self.size as i64);
    }
}

/// Locks the folder for as long as the returned file is open, and checks or sets its version.
fn claim(directory: &Path) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(directory.join(VERSION_FILE))?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another agent is using it"),
        TryLockError::Error(error) => error,
    })?;
    let mut version = String::new();
    (&file).take(16).read_to_string(&mut version)?;
    match version.trim() {
        "" => writeln!(file, "{VERSION}")?,
        VERSION => {}
        other => return Err(io::Error::other(format!("it has version {other}, which needs a newer hotspur"))),
    }
    Ok(file)
}

/// Lists the profiles of earlier runs, and deletes what a crash left unfinished.
fn own_files(directory: &Path) -> io::Result<VecDeque<(String, u64)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
        if metadata.is_file() && name.starts_with(atomic_file::UNFINISHED_PREFIX) {
            fs::remove_file(entry.path())?;
        } else if metadata.is_file() && is_own(&name) {
            files.push((name, metadata.len().next_multiple_of(BLOCK_SIZE)));
        }
    }
    files.sort();
    Ok(files.into())
}

fn file_name(number: usize, profile: &Profile) -> String {
    let start = profile.start.unwrap_or_else(SystemTime::now).max(SystemTime::UNIX_EPOCH);
    let time = humantime::format_rfc3339_millis(start).to_string().replace(['-', ':'], "");
    let service = profile.labels.get(SERVICE_LABEL).map_or("", String::as_str).chars().take(MAX_SERVICE_IN_NAME);
    let service: String =
        service.map(|c| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' }).collect();
    format!("{time}-{number:03}-{service}{}", pprof::EXTENSION)
}

fn is_own(name: &str) -> bool {
    let shape = name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c });
    shape.take(NAME_PATTERN.len()).eq(NAME_PATTERN.chars()) && name.ends_with(pprof::EXTENSION)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;
    use crate::export::Metrics;
    use crate::profile::examples::profile;

    fn open(folder: &TempDir, blocks: u64) -> Result<Storage, StorageError> {
        Storage::open(folder.path(), blocks * BLOCK_SIZE, Metrics::example().storage)
    }

    fn at(second: u64, service: &str) -> Profile {
        let start = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second));
        Profile { start, labels: [(SERVICE_LABEL.into(), service.into())].into(), ..profile(&[("main", 1)]) }
    }

    fn listing(folder: &TempDir) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn the_oldest_go_first_also_after_a_restart_and_other_files_stay() {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("0-mine.pb.gz"), [0; 50_000]).unwrap();
        let mut storage = open(&folder, 3).unwrap();
        (1..=5).for_each(|second| storage.store(&[at(second, "app")]));
        let counters = storage.counters();
        assert_eq!((counters.stored.get(), counters.evicted.get(), counters.bytes.get()), (5, 2, 3 * 4096));
        drop(storage);

        fs::write(folder.path().join(format!("{}crash", atomic_file::UNFINISHED_PREFIX)), "half").unwrap();
        open(&folder, 2).unwrap().store(&[at(6, "app")]);
        let kept = ["19700101T000005.000Z-000-app.pb.gz", "19700101T000006.000Z-000-app.pb.gz"];
        assert_eq!(listing(&folder), ["0-mine.pb.gz", kept[0], kept[1], VERSION_FILE]);
    }

    #[test]
    fn any_service_name_gives_its_own_file_in_the_folder() {
        let folder = TempDir::new().unwrap();
        let services = ["../../etc/x", "a b", "a\nb", "", &"ü".repeat(500)];
        open(&folder, 9).unwrap().store(&services.map(|service| at(1, service)));
        for (name, service) in listing(&folder)[..services.len()].iter().zip(services) {
            assert!(is_own(name), "{name}");
            let stored = pprof::read(fs::read(folder.path().join(name)).unwrap().as_slice()).unwrap();
            assert_eq!(stored.labels[SERVICE_LABEL], service);
        }
    }

    #[test]
    fn a_folder_in_use_or_of_a_newer_version_is_refused() {
        let folder = TempDir::new().unwrap();
        let first = open(&folder, 1).unwrap();
        assert!(open(&folder, 1).err().unwrap().to_string().contains("another agent"));
        drop(first);
        fs::write(folder.path().join(VERSION_FILE), "2\n").unwrap();
        assert!(open(&folder, 1).err().unwrap().to_string().contains("version 2"));
    }

    #[test]
    fn a_profile_that_cannot_be_stored_is_counted_and_evicts_nothing_in_vain() {
        let folder = TempDir::new().unwrap();
        let mut storage = open(&folder, 1).unwrap();
        let stacks: Vec<_> = (0..2000).map(|index| format!("f{index}")).collect();
        storage.store(&[at(1, "app"), profile(&Vec::from_iter(stacks.iter().map(|stack| (stack.as_str(), 1))))]);
        assert_eq!((storage.counters.too_large.get(), storage.counters.evicted.get()), (1, 0));

        fs::remove_dir_all(&folder).unwrap();
        storage.store(&[at(2, "app")]);
        assert_eq!(storage.counters.write_failed.get(), 1);
    }
}
