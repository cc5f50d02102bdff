//! Delivery of stored profiles to collectors, as `docs/sinks.md` describes it.
//!
//! Each sink has a thread that reads from storage at its own pace, so none waits for another, and sampling for none.

mod answer;
mod backlog;
mod client;
mod credentials;
mod ledger;
mod pacing;
mod parts;
mod protocol;
mod status;
mod worker;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use client::Client;
use status::{Reporter, SinkStatus};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use worker::{Order, Worker};

use super::catalog::Catalog;
use super::metrics::SinkMetrics;
use crate::config;
use crate::counted::counted;
use crate::io_error::cause;

/// How long a sink that is replaced may take to note its last answer.
const STOP_MARGIN: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot start the sink `{name}`: {problem}")]
pub struct SinkError {
    name: String,
    problem: String,
}

struct Running {
    config: config::Sink,
    /// Closed once the sink's thread has ended. Dropping it stops the sink.
    orders: watch::Sender<Order>,
    status: watch::Receiver<SinkStatus>,
}

pub struct Sinks {
    catalog: Arc<Catalog>,
    metrics: SinkMetrics,
    running: Vec<Running>,
    board: SinkBoard,
}

/// The statuses of whichever sinks are running, for other tasks to read.
#[derive(Clone, Default)]
pub struct SinkBoard(watch::Sender<Vec<watch::Receiver<SinkStatus>>>);

impl SinkBoard {
    pub fn statuses(&self) -> Vec<SinkStatus> {
        self.0.borrow().iter().map(|status| status.borrow().clone()).collect()
    }
}

impl Sinks {
    pub fn new(catalog: Arc<Catalog>, metrics: SinkMetrics) -> Self {
        Self { catalog, metrics, running: Vec::new(), board: SinkBoard::default() }
    }

    pub fn board(&self) -> SinkBoard {
        self.board.clone()
    }

    /// Makes these the sinks. Unchanged ones run on, and a changed one goes on where its namesake stopped.
    /// If the files of one cannot be used, nothing changes.
    pub async fn configure(&mut self, wanted: &[config::Sink]) -> Result<(), SinkError> {
        let mut new = Vec::new();
        for config in wanted.iter().filter(|config| self.running.iter().all(|sink| sink.config != **config)) {
            new.push((config, Client::new(config).map_err(|problem| SinkError { name: config.name(), problem })?));
        }

        let old: Vec<_> = self.running.extract_if(.., |sink| !wanted.contains(&sink.config)).collect();
        old.iter().for_each(|sink| _ = sink.orders.send(Order::Stop));
        for Running { config, orders, .. } in old {
            // A request under way may finish, or the next sink would repeat it.
            _ = timeout(config.timeout.0 + STOP_MARGIN, orders.closed()).await;
            if wanted.iter().all(|kept| kept.name() != config.name()) {
                self.metrics.remove(&config.name());
            }
        }
        for (config, client) in new {
            let sink = self.start(config, client);
            self.running.push(sink.map_err(|error| SinkError { name: config.name(), problem: cause(&error) })?);
        }
        self.board.0.send_replace(self.running.iter().map(|sink| sink.status.clone()).collect());
        Ok(())
    }

    fn start(&self, config: &config::Sink, client: Client) -> io::Result<Running> {
        let (orders, given) = watch::channel(Order::Run);
        let reporter = Reporter::new(config.name(), self.metrics.of(&config.name()));
        let status = reporter.subscribe();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (settings, catalog) = (config.clone(), self.catalog.clone());
        let work = move || runtime.block_on(Worker::new(settings, catalog, client, reporter, given).run());
        thread::Builder::new().name("sink".into()).spawn(work)?;
        tracing::info!("sink {}: sending to {}", config.name(), config.url.0.origin().ascii_serialization());
        Ok(Running { config: config.clone(), orders, status })
    }

    pub fn statuses(&self) -> Vec<SinkStatus> {
        self.running.iter().map(|sink| sink.status.borrow().clone()).collect()
    }

    /// Lets the sinks send what is stored, until they are done, `limit` has passed or `impatience` is ready.
    pub async fn drain(self, limit: Duration, impatience: impl Future<Output = ()>) {
        let deadline = Instant::now() + limit;
        self.running.iter().for_each(|sink| _ = sink.orders.send(Order::Drain(deadline)));
        let done = async {
            for sink in &self.running {
                sink.orders.closed().await;
            }
        };
        tokio::select! {
            _ = timeout(limit, done) => {}
            () = impatience => {}
        }
        for SinkStatus { name, state, backlog, problem } in self.statuses().into_iter().filter(|sink| sink.backlog > 0)
        {
            let why = problem
                .map_or("`drain_timeout` was too short".into(), |problem| format!("{}: {problem}", state.name()));
            let profiles_are = counted(backlog, "profile is", "profiles are");
            tracing::warn!("sink {name}: {profiles_are} left for the next start ({why})");
        }
    }
}

#[cfg(test)]
mod tests;
