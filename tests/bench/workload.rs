//! One busy process of Debian's sqlite3, which has neither frame pointers nor debug information.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::harness::{Process, wait_until};

const QUERY: &str = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000) \
                     select count(distinct printf('%x', i * 7919 % 10007)) from n;\n";

pub struct Sqlite {
    pub process: Process,
    _queries: NamedTempFile,
}

impl Sqlite {
    pub const PATH: &str = "/usr/bin/sqlite3";

    /// `sqlite3` is a command that ends in [`Self::PATH`].
    pub fn start(mut sqlite3: Command) -> Self {
        let queries = NamedTempFile::new().unwrap();
        std::fs::write(&queries, QUERY.repeat(200_000)).unwrap();
        let process = Process::spawn(sqlite3.args([":memory:", &format!(".read {}", queries.path().display())]));
        wait_until("sqlite3 to answer", || !process.stdout().is_empty());
        Self { process, _queries: queries }
    }

    /// Waits, and returns the queries a second that it answered meanwhile.
    pub fn speed_over(&self, duration: Duration) -> f64 {
        let answers = || self.process.stdout().lines().count();
        let (before, start) = (answers(), Instant::now());
        thread::sleep(duration);
        (answers() - before) as f64 / start.elapsed().as_secs_f64()
    }
}
