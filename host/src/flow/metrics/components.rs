//! The live metrics of one source, one channel and one sink.
//!
//! A `Count` field counts from the flow's start, and `totals` go on through reloads. Where both count the same thing, a
//! `note_` method updates both.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_core::event::{Batch, DeadLetter};
use weir_core::fault::Fault;
use weir_core::metrics::{Calls, CatchUpEstimator, Count, Lag, OldestPending, Volume};

use super::totals::RunningTotals;
use crate::connector::source::Source;
use crate::flow::sink_task::Message;
use crate::topology::PlannedSink;

/// Sources are not polled more often, because a source may have to go through all its files or partitions to answer.
const POLL_SOURCES_EVERY: Duration = Duration::from_millis(500);

pub struct SourceStats {
    pub totals: Arc<RunningTotals>,
    pub received: Count,
    /// The events that were passed on, dropped or sent to the dead letters.
    pub accepted: Count,
    pub batches: Count,
    pub unrouted: Count,
    pub failures: Count,
    /// Raised while a full channel or an interceptor keeps the source from being read.
    pub blocked: Fault,
    /// The oldest event that has been read, and that no checkpoint covers.
    pub uncommitted: OldestPending,
    pub last_read: Mutex<Option<Instant>>,
    pub reading: Calls,
    pub intercepting: Calls,
    /// The source's last answer. The answer is kept because a source cannot be asked while it waits for a server.
    pub last_poll: Mutex<Option<SourcePoll>>,
    catch_up: Mutex<CatchUpEstimator>,
}

/// What a source has said about itself.
#[derive(Clone)]
pub struct SourcePoll {
    pub at: Instant,
    pub lag: Lag,
    pub fill: Option<f64>,
    pub fault: Option<(String, Duration)>,
    pub minor_fault: Option<(String, Duration)>,
}

impl SourceStats {
    pub(super) fn new(name: &str, totals: Arc<RunningTotals>) -> Self {
        Self {
            totals,
            received: Count::default(),
            accepted: Count::default(),
            batches: Count::default(),
            unrouted: Count::default(),
            failures: Count::default(),
            blocked: Fault::new(name),
            uncommitted: OldestPending::default(),
            last_read: Mutex::default(),
            reading: Calls::default(),
            intercepting: Calls::default(),
            last_poll: Mutex::default(),
            catch_up: Mutex::default(),
        }
    }

    /// Notes the time of a read. Call it before a barrier can be placed behind the batch.
    pub fn note_read(&self) {
        let now = Some(Instant::now());
        self.uncommitted.note(now);
        *self.last_read.lock() = now;
    }

    /// Counts a batch that the source has read, and the events that the source itself has refused.
    pub fn note_received(&self, batch: &Batch, refused: &[DeadLetter]) {
        self.received.add((batch.len() + refused.len()) as u64);
        let traffic = &self.totals.traffic;
        traffic.came_in(Volume::of(batch));
        traffic.came_in(Volume::of_letters(refused));
        traffic.went_out(Volume::of(batch));
        traffic.rejected.add(refused.len() as u64);
    }

    /// Counts a batch that has reached the channels.
    pub fn note_accepted(&self, events: u64) {
        self.accepted.add(events);
        self.batches.add(1);
    }

    pub fn note_unrouted(&self, events: u64) {
        self.unrouted.add(events);
        self.totals.traffic.dropped.add(events);
    }

    pub fn note_failure(&self) {
        self.failures.add(1);
        self.totals.traffic.errors.add(1);
    }

    /// Asks the source for its lag, counters and faults, unless the last answer is recent. Any thread that has locked
    /// the source for another reason calls this method.
    pub fn poll(&self, source: &dyn Source) {
        let at = Instant::now();
        if self.last_poll.lock().as_ref().is_some_and(|poll| at - poll.at < POLL_SOURCES_EVERY) {
            return;
        }
        let mut lag = source.lag();
        lag.catch_up_seconds = self.catch_up.lock().note(at, lag.amount);
        self.totals.counters.add_growth(&source.counters());
        let poll =
            SourcePoll { at, lag, fill: source.fill(), fault: source.fault(), minor_fault: source.minor_fault() };
        let is_failing = poll.fault.is_some();
        let was_failing = self.last_poll.lock().replace(poll).is_some_and(|earlier| earlier.fault.is_some());
        self.totals.traffic.errors.add((is_failing && !was_failing).into());
    }
}

#[derive(Default)]
pub struct ChannelStats {
    pub totals: Arc<RunningTotals>,
    pub put: Count,
    /// The events that an optional channel could not take.
    pub missed: Count,
    /// The events that were put, and that a rewind discarded before a sink had written them.
    pub discarded: Count,
}

impl ChannelStats {
    pub(super) fn new(totals: Arc<RunningTotals>) -> Self {
        Self { totals, ..Self::default() }
    }

    pub fn note_missed(&self, events: u64) {
        self.missed.add(events);
        self.totals.traffic.dropped.add(events);
    }
}

#[derive(Default)]
pub struct SinkStats {
    pub totals: Arc<RunningTotals>,
    /// The events that the sink task has taken from its queue.
    pub offered: Count,
    /// The offered events that were then written or sent to the dead letters.
    pub taken: Count,
    pub batches: Count,
    pub failures: Count,
    pub failed_health_checks: Count,
    /// The events of files that were removed before they were published.
    pub lost: Count,
    /// The sink's queue while an attempt runs, for measuring how full the queue is.
    pub queue: Mutex<Option<Sender<Message>>>,
}

impl SinkStats {
    pub(super) fn new(totals: Arc<RunningTotals>) -> Self {
        Self { totals, ..Self::default() }
    }

    /// The calls into the sink that are under way.
    pub fn writing(&self) -> &Calls {
        &self.totals.files.calls
    }

    /// Counts a batch that the sink is about to write, whether the batch comes from the channel or from a replay.
    pub fn note_arrival(&self, batch: &Batch) {
        self.totals.traffic.came_in(Volume::of(batch));
        self.totals.lateness.note(batch);
    }

    pub fn note_written(&self, batch: &Batch, refused: &[DeadLetter], dropped: u64) {
        let kept = Volume::of(batch).without(Volume::of_letters(refused));
        self.totals.traffic.went_out(kept.without(kept.share_of(dropped)));
        self.totals.traffic.dropped.add(dropped);
        self.totals.traffic.rejected.add(refused.len() as u64);
    }

    /// Counts a batch from the channel that the sink has finished with.
    pub fn note_taken(&self, events: u64) {
        self.taken.add(events);
        self.batches.add(1);
    }

    pub fn note_failure(&self) {
        self.failures.add(1);
        self.totals.traffic.errors.add(1);
    }

    pub fn note_failed_health_check(&self) {
        self.failed_health_checks.add(1);
        self.totals.traffic.errors.add(1);
    }

    /// The sink's own named counters, and `lost-events` if the sink has lost any.
    pub fn counters(&self, sink: &PlannedSink) -> Vec<(String, u64)> {
        let (mut counters, lost) = (sink.plan.counters(), self.lost.get());
        counters.extend((lost > 0).then(|| (format!("{}.lost-events", sink.name), lost)));
        counters
    }
}
