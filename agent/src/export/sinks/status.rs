//! How a sink tells of itself: in metrics, in the log and in a status.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use super::answer::{Failure, Fault};
use crate::counted::counted;
use crate::export::metrics::SinkSeries;

/// Between two warnings of one kind.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ok,
    Retrying,
    /// The collector refuses the sink as it is set up, so it is only probed.
    Paused,
}

impl State {
    const ALL: [Self; 3] = [Self::Ok, Self::Retrying, Self::Paused];

    pub fn name(self) -> &'static str {
        ["ok", "retrying", "paused"][self as usize]
    }
}

/// Why a profile was given up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Rejected,
    TooLarge,
    RetriesExhausted,
    TooOld,
    Evicted,
    Unreadable,
}

impl Loss {
    const NAMES: [&str; 6] = ["rejected", "too_large", "retries_exhausted", "too_old", "evicted", "unreadable"];
}

/// Holds no secrets.
#[derive(Clone, Debug)]
pub struct SinkStatus {
    pub name: String,
    pub state: State,
    /// Profiles that wait to be sent.
    pub backlog: usize,
    /// Why the state is not `Ok`.
    pub problem: Option<String>,
}

pub struct Reporter {
    name: String,
    series: SinkSeries,
    status: watch::Sender<SinkStatus>,
    last_warnings: BTreeMap<&'static str, Instant>,
    /// Whether the log still says that the sink is failing.
    owes_good_news: bool,
}

impl Reporter {
    pub fn new(name: String, series: SinkSeries) -> Self {
        // `rate` cannot see the increment that creates a series.
        Fault::NAMES.iter().for_each(|reason| _ = series.failed(reason));
        Loss::NAMES.iter().for_each(|reason| _ = series.dropped(reason));
        let status = watch::Sender::new(SinkStatus { name: name.clone(), state: State::Ok, backlog: 0, problem: None });
        let reporter = Self { name, series, status, last_warnings: BTreeMap::new(), owes_good_news: false };
        reporter.enter(State::Ok, None);
        reporter
    }

    pub fn subscribe(&self) -> watch::Receiver<SinkStatus> {
        self.status.subscribe()
    }

    pub fn backlog(&self, profiles: usize) {
        self.series.backlog.set(profiles as i64);
        self.status.send_modify(|status| status.backlog = profiles);
    }

    pub fn accepted(&mut self, bytes: usize) {
        self.series.sent_bytes.inc_by(bytes as u64);
        self.series.last_success.set(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        self.enter(State::Ok, None);
        if std::mem::take(&mut self.owes_good_news) {
            tracing::info!("sink {}: delivering again", self.name);
        }
    }

    pub fn sent(&self) {
        self.series.sent.inc();
    }

    pub fn failed(&self, failure: &Failure) {
        self.series.failed(Fault::NAMES[failure.fault as usize]).inc();
    }

    pub fn held_up(&mut self, failure: &Failure) {
        let state = if failure.fault == Fault::Refused { State::Paused } else { State::Retrying };
        self.enter(state, Some(failure.problem.clone()));
        self.owes_good_news |= self.warn(state.name(), &format!("{}: {}", state.name(), failure.problem));
    }

    pub fn dropped(&mut self, loss: Loss, count: u64, why: &str) {
        let reason = Loss::NAMES[loss as usize];
        self.series.dropped(reason).inc_by(count);
        self.warn(reason, &format!("gave up {} ({reason}): {why}", counted(count, "profile", "profiles")));
    }

    /// Returns false if the message was only logged for debugging, as one of its kind came shortly before.
    pub fn warn(&mut self, kind: &'static str, message: &str) -> bool {
        let is_due = self.last_warnings.get(kind).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.last_warnings.insert(kind, Instant::now());
            tracing::warn!("sink {}: {message}", self.name);
        } else {
            tracing::debug!("sink {}: {message}", self.name);
        }
        is_due
    }

    fn enter(&self, state: State, problem: Option<String>) {
        State::ALL.into_iter().for_each(|any| self.series.state(any.name()).set((any == state).into()));
        self.status.send_modify(|status| (status.state, status.problem) = (state, problem));
    }
}
