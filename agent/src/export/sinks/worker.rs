//! One sink's loop: follow storage, send a part, note the outcome.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::answer::{Failure, Fault};
use super::backlog::{Backlog, Pending};
use super::client::Client;
use super::ledger::{Ledger, Progress};
use super::pacing::{Blame, Pacing, Record};
use super::parts::{Encoded, Parts, Position};
use super::protocol;
use super::status::{Loss, Reporter};
use crate::config::Sink;
use crate::export::catalog::{Catalog, StoredProfile};
use crate::io_error::{cause, explain};
use crate::memory::{self, Detail};
use crate::profile::pprof::ReadError;

/// Then the rest goes too, or a collector that refuses everything would be offered each stack alone.
const MAX_PARTS_LOST: u32 = 8;
/// A request that keeps being throttled or timing out may be too large, but not if it is this small.
const SMALL_REQUEST: usize = 64 << 10;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(2);
const EVICTED: &str = "storage ran out of room first; raise `storage.max_size`";
const TOO_OLD: &str = "they passed `max_age` first";

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Run,
    /// Stop once nothing more can be sent before this.
    Drain(Instant),
    /// Stop after the request under way.
    Stop,
}

pub struct Worker {
    sink: Sink,
    catalog: Arc<Catalog>,
    client: Client,
    reporter: Reporter,
    orders: watch::Receiver<Order>,
    ledger: Ledger,
    backlog: Backlog,
    pacing: Pacing,
    /// The first profile that the sink has not seen; `None` before its first look.
    next_number: Option<u64>,
}

impl Worker {
    pub fn new(
        sink: Sink,
        catalog: Arc<Catalog>,
        client: Client,
        reporter: Reporter,
        orders: watch::Receiver<Order>,
    ) -> Self {
        let ledger = Ledger::open(&catalog, &format!("{}-{}", sink.kind, sink.name()));
        let pacing = Pacing::new(sink.min_backoff.0, sink.max_backoff.0);
        Self { sink, catalog, client, reporter, orders, ledger, backlog: Backlog::default(), pacing, next_number: None }
    }

    pub async fn run(mut self) {
        let mut changes = self.catalog.subscribe();
        changes.mark_changed();
        let mut order = Order::Run;
        while !self.must_stop() {
            // The order is read first, so that a drain sees all that was stored before it.
            let previous = std::mem::replace(&mut order, *self.orders.borrow_and_update());
            if changes.borrow_and_update().has_changed() {
                self.follow_storage();
            }
            self.reporter.backlog(self.backlog.len());
            let now = Instant::now();
            if order != previous {
                self.pacing.forget_backoff(now);
                self.backlog.make_all_due(now);
            }

            let due = self.backlog.next_due(now).map(|due| due.max(self.pacing.resume_at()));
            match order {
                Order::Stop => break,
                Order::Drain(deadline) if due.is_none_or(|due| due >= deadline) => break,
                _ if due.is_some_and(|due| due <= now) => self.deliver_next().await,
                _ => tokio::select! {
                    _ = changes.changed() => changes.mark_changed(),
                    _ = self.orders.changed() => {}
                    () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
                },
            }
        }
        self.tidy_ledger();
    }

    fn must_stop(&self) -> bool {
        self.orders.has_changed().is_err() || *self.orders.borrow() == Order::Stop
    }

    fn follow_storage(&mut self) {
        let (new, next_number) = self.catalog.since(self.next_number.unwrap_or(0));
        let first = self.next_number.replace(next_number);
        let mut evicted = first.map_or(0, |first| next_number - first - new.len() as u64);
        for stored in new {
            let Progress::Before(position) = self.ledger.progress(&stored.name) else { continue };
            if first.is_none() && !self.ledger.existed && is_too_old(&self.sink, &stored) {
                // It was never this sink's to lose.
                self.ledger.record(&stored.name, Progress::Done);
            } else {
                let max_size = self.sink.max_request_size.0 as usize;
                self.backlog.add(Pending { stored, position, max_size, record: Record::default(), parts_lost: 0 });
            }
        }

        let mut too_old = 0;
        self.backlog.retain(|Pending { stored, parts_lost, .. }| {
            if stored.is_gone() {
                evicted += u64::from(*parts_lost == 0);
            } else if is_too_old(&self.sink, stored) {
                too_old += u64::from(*parts_lost == 0);
                self.ledger.record(&stored.name, Progress::Done);
            } else {
                return true;
            }
            false
        });
        for (loss, count, why) in [(Loss::Evicted, evicted, EVICTED), (Loss::TooOld, too_old, TOO_OLD)] {
            if count > 0 {
                self.reporter.dropped(loss, count, why);
            }
        }
        self.tidy_ledger();
    }

    fn tidy_ledger(&mut self) {
        if let Err(error) = self.ledger.tidy(&self.catalog) {
            let problem = explain(&error);
            self.reporter.warn("ledger", &format!("cannot note what was sent, so a restart may repeat it: {problem}"));
        }
    }

    async fn deliver_next(&mut self) {
        let Some(mut pending) = self.backlog.take() else { return };
        let outcome = match self.catalog.read(&pending.stored) {
            _ if is_too_old(&self.sink, &pending.stored) => self.lose(&mut pending, Loss::TooOld, TOO_OLD),
            Ok(profile) => self.send_parts(&mut pending, Parts::new(self.sink.kind.0, profile)).await,
            Err(_) if pending.stored.is_gone() => self.lose(&mut pending, Loss::Evicted, EVICTED),
            // That is neither the collector's fault nor the profile's.
            Err(ReadError::Io(error)) if error.kind() == ErrorKind::OutOfMemory => {
                self.reporter.warn("memory", "a profile waits for room in memory; if this lasts, raise `memory_limit`");
                Some(Instant::now() + WAIT_FOR_MEMORY)
            }
            // Such as a lack of descriptors, which passes.
            Err(ReadError::Io(error)) if error.kind() != ErrorKind::NotFound => {
                let failure = Failure::new(Fault::Error, format!("cannot read a profile: {}", cause(&error)));
                self.postpone(&mut pending, &failure, 0)
                    .or_else(|| self.lose(&mut pending, Loss::Unreadable, &failure.problem))
            }
            Err(ReadError::Io(_)) => self.lose(&mut pending, Loss::Unreadable, "its file was deleted"),
            Err(error) => self.lose(&mut pending, Loss::Unreadable, &error.to_string()),
        };
        match outcome {
            Some(due) => self.backlog.retry(due, pending),
            None => self.ledger.record(&pending.stored.name, Progress::Done),
        }
    }

    /// Returns when to go on, unless the profile is settled.
    async fn send_parts(&mut self, pending: &mut Pending, parts: Parts) -> Option<Instant> {
        if let Some(warning) = protocol::label_warning(self.sink.kind.0, parts.labels()) {
            self.reporter.warn("labels", &warning);
        }
        let (event_count, mut kept) = (parts.event_count(), Some(parts));
        loop {
            let Some(parts) = &kept else { return Some(Instant::now()) };
            let Encoded { message, stacks, next } =
                memory::large_job(|| parts.encode(pending.position, pending.max_size))?;
            // Reading the profile again costs less than the detail that it would displace while a collector is slow.
            kept.take_if(|_| memory::spare(Detail::Caches) < memory::heap_limit() / 10);
            let size = message.len();
            pending.position = match self.send(message).await {
                Ok(()) => next,
                Err(Failure { fault: Fault::TooLarge, .. }) if stacks > 1 => {
                    pending.max_size = size / 2;
                    self.reporter
                        .warn("size", &format!("{size} bytes were too many, so it is split; lower `max_request_size`"));
                    continue;
                }
                Err(Failure { fault: fault @ (Fault::TooLarge | Fault::Rejected), problem, .. }) => {
                    self.lose(
                        pending,
                        if fault == Fault::TooLarge { Loss::TooLarge } else { Loss::Rejected },
                        &problem,
                    );
                    next
                }
                Err(failure) => match self.postpone(pending, &failure, size) {
                    Some(due) => return Some(due),
                    None => {
                        self.lose(pending, Loss::RetriesExhausted, &failure.problem);
                        Position::next_event(pending.position)
                    }
                },
            };
            pending.record = Record::default();
            if pending.position.event >= event_count || pending.parts_lost >= MAX_PARTS_LOST {
                if pending.parts_lost == 0 {
                    self.reporter.sent();
                }
                return None;
            }
            self.ledger.record(&pending.stored.name, Progress::Before(pending.position));
            if self.must_stop() {
                return Some(Instant::now());
            }
        }
    }

    async fn send(&mut self, message: Vec<u8>) -> Result<(), Failure> {
        let request = protocol::request(self.sink.kind.0, message);
        let size = request.body.len();
        self.client.send(request).await.inspect_err(|failure| self.reporter.failed(failure))?;
        self.pacing.succeeded();
        self.reporter.accepted(size);
        Ok(())
    }

    /// Returns when to try again, unless that is hopeless.
    fn postpone(&mut self, pending: &mut Pending, failure: &Failure, size: usize) -> Option<Instant> {
        let now = Instant::now();
        match self.pacing.failed(&mut pending.record, failure, now) {
            Blame::Collector => {
                // A request above the collector's burst is throttled for ever, with no success to tell by.
                if failure.fault == Fault::Throttled && size > SMALL_REQUEST {
                    pending.max_size = size / 2;
                }
                self.reporter.held_up(failure);
                Some(now)
            }
            Blame::Profile { due, is_new_strike } => {
                if is_new_strike && size > SMALL_REQUEST && matches!(failure.fault, Fault::Throttled | Fault::Timeout) {
                    pending.max_size = size / 2;
                }
                Some(due)
            }
            Blame::Hopeless => None,
        }
    }

    /// Gives up some or all of a profile. There is no time to try again.
    fn lose(&mut self, pending: &mut Pending, loss: Loss, why: &str) -> Option<Instant> {
        if pending.parts_lost == 0 {
            self.reporter.dropped(loss, 1, &format!("{}: {why}", pending.stored.name));
        }
        pending.parts_lost += 1;
        None
    }
}

fn is_too_old(sink: &Sink, stored: &StoredProfile) -> bool {
    sink.max_age.is_some_and(|max_age| stored.start.elapsed().is_ok_and(|age| age > max_age.0))
}
