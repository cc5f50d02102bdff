//! Debug files from debuginfod servers. Nothing here waits for the network.

mod cache;
mod worker;

use std::cell::Cell;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::{Duration, Instant};
use std::{io, thread};

use reqwest::Url;

use self::cache::Cache;
use self::worker::Request;
use super::debug_files::{DebugFile, shared_link};
use super::image::Image;
use crate::settings::DebuginfodSettings;

const MAX_QUEUED: usize = 64;
/// Until a build id that no server had is asked for again.
const RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct Debuginfod {
    cache: Cache,
    queue: SyncSender<Request>,
}

impl Debuginfod {
    pub fn start(settings: &DebuginfodSettings) -> io::Result<Self> {
        let server = |url: &String| {
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                io::Error::other(format!(
                    "the debuginfod server {url:?} is not a URL that starts with http:// or https://"
                ))
            })
        };
        let servers = settings.urls.iter().map(server).collect::<io::Result<_>>()?;
        let cache = Cache { directory: settings.cache_directory.clone(), size: settings.cache_size };
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&cache.directory);
        let writable = created.and_then(|()| tempfile::tempfile_in(&cache.directory));
        writable.and_then(|_| cache.shrink_to(cache.size)).map_err(|error| {
            let (folder, cause) = (cache.directory.display(), error.kind());
            io::Error::new(
                cause,
                format!("cannot use {folder} as the debuginfod cache: {cause}; name a writable folder"),
            )
        })?;
        let (queue, requests) = mpsc::sync_channel(MAX_QUEUED);
        let worker_cache = cache.clone();
        thread::Builder::new().name("debuginfod".into()).spawn(move || worker::run(servers, worker_cache, requests))?;
        Ok(Self { cache, queue })
    }

    /// An earlier download, if it is complete.
    pub fn cached(&self, build_id: &[u8]) -> Option<DebugFile> {
        let image = Rc::new(self.cache.get(build_id)?);
        let shared = match shared_link(&image) {
            Some((_, build_id)) => Some(Rc::new(self.cache.get(build_id)?)),
            None => None,
        };
        Some(DebugFile { image, shared })
    }

    pub fn download(&self, build_id: &[u8]) -> Download {
        Download { build_id: build_id.to_vec(), queue: self.queue.clone(), state: Cell::default() }
    }
}

/// One binary's debug file, which is asked for only once the binary is sampled.
pub struct Download {
    build_id: Vec<u8>,
    queue: SyncSender<Request>,
    state: Cell<State>,
}

#[derive(Default)]
enum State {
    #[default]
    Unwanted,
    AskAt(Instant),
    Asked(Receiver<(Image, Option<Image>)>),
}

impl Download {
    pub fn start(&self) {
        self.state.set(match self.state.take() {
            State::Unwanted => self.ask(),
            started => started,
        });
    }

    pub fn poll(&self) -> Option<DebugFile> {
        self.state.set(match self.state.take() {
            State::AskAt(time) if time <= Instant::now() => self.ask(),
            State::Asked(reply) => match reply.try_recv() {
                Ok((image, shared)) => return Some(DebugFile { image: Rc::new(image), shared: shared.map(Rc::new) }),
                Err(TryRecvError::Empty) => State::Asked(reply),
                Err(TryRecvError::Disconnected) => State::AskAt(Instant::now() + RETRY_AFTER),
            },
            waiting => waiting,
        });
        None
    }

    fn ask(&self) -> State {
        let (reply, receiver) = mpsc::sync_channel(1);
        match self.queue.try_send(Request { build_id: self.build_id.clone(), reply }) {
            Ok(()) => State::Asked(receiver),
            Err(_full) => State::AskAt(Instant::now() + Duration::from_secs(1)),
        }
    }
}
