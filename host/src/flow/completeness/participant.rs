//! What every writer that tracks completeness does. It closes the files that markers wait for, answers the leader's
//! requests to catch up, and does the leader's work while it is the oldest writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_storage::ledger::{EventQuality, Listener, Participant, PartitionTracker, Snapshot};
use weir_storage::manifest::now;

use super::leader::Leader;
use super::notifier::Notifier;
use super::registrar::Registrar;
use super::requests::take_requests;
use super::tables::{
    baseline, has_listener, hive_tables, is_tracked, listeners, near_deadline, partition_of, tracked_tables,
};
use super::{Completeness, catch_up};
use crate::flow::context::{FlowContext, TICK};
use crate::flow::retry;
use crate::flow::sink_task::{Message, SinkHandle};
use crate::flow::sources::Sources;

const STEP_EVERY: Duration = Duration::from_millis(200);
/// The longest time between two reads of a shared ledger, while the leader waits for other agents.
const REFRESH_WHEN_BUSY: Duration = Duration::from_secs(1);
/// The longest time between two reads of a shared ledger otherwise.
const REFRESH_WHEN_IDLE: Duration = Duration::from_secs(10);
/// How often the leader looks for the requests of rewrites.
const REQUESTS_EVERY: Duration = Duration::from_secs(5);

pub struct ParticipantTask<'a> {
    context: &'a FlowContext,
    state: &'a Completeness,
    tracker: &'a PartitionTracker,
    leader: Leader<'a>,
    /// The latest snapshot that this task has seen, and when the task last read the ledger.
    seen: Arc<Snapshot>,
    refreshed: Instant,
    take_requests_at: Instant,
    /// The number of the catch-up request that is being answered, and when the request was first seen.
    answering: Option<(u64, Instant)>,
}

impl<'a> ParticipantTask<'a> {
    pub fn new(context: &'a FlowContext, state: &'a Completeness, tracker: &'a PartitionTracker) -> Self {
        let (leader, seen, now) = (Leader::new(context, state, tracker), tracker.snapshot(), Instant::now());
        Self { context, state, tracker, leader, seen, refreshed: now, take_requests_at: now, answering: None }
    }

    /// Adds the writer to the ledger's participants. Call it before the writer's first file.
    pub fn join(self) -> Result<()> {
        if !is_tracked(self.context) {
            return Ok(());
        }
        let (plan, writer) = (&self.context.plan, self.tracker.writer_id());
        self.tracker.amend(|ledger, pending| {
            if pending.participant(writer).is_none() {
                let (answered, quality) = (self.state.has_local_sources(plan).then_some(0), EventQuality::default());
                pending.participants.push(Participant { writer: writer.clone(), answered, quality });
            }
            // Only a lone participant forgets what its plan lacks, because other agents may have other plans.
            if pending.participants.len() == 1 {
                pending.tables.retain(|root, _| tracked_tables(plan).any(|table| table.root == *root));
                pending.notifications.retain(|notification| has_listener(plan, notification));
            }
            // Unpublished files may date from before markers or Hive were configured, so their partitions are added.
            for (table, partition) in ledger.unpublished().filter_map(|file| partition_of(plan, file.name)) {
                let is_for_hive = listeners(plan, table).any(|listener| listener == Listener::Metastore);
                if !pending.has(&table.root, partition) && (is_for_hive || near_deadline(table, partition).is_some()) {
                    pending.touch(&table.root, partition, baseline(table, partition), now(), ledger.sequence() + 1);
                }
            }
        })?;
        Ok(())
    }

    /// Runs until the attempt is over. A failure is reported and retried, and does not end the attempt.
    pub fn run(mut self, sinks: &[SinkHandle], is_over: &AtomicBool) {
        let (fault, mut step_at) = (&self.state.marker_fault, Instant::now());
        while !is_over.load(Ordering::Relaxed) {
            if Instant::now() >= step_at {
                match self.step(sinks) {
                    Ok(()) => fault.clear(),
                    Err(error) => fault.raise(format!("{error:#}. Events flow on, and the marker will be tried again")),
                }
                step_at = Instant::now() + fault.ongoing().map_or(STEP_EVERY, |(_, lasted)| retry::pause(lasted));
            }
            thread::sleep(TICK);
        }
    }

    /// Adds the last partitions to Hive, and marks those that a drain has completed. Call it when a flow has published
    /// its last file. Whatever fails here stays pending for the next run.
    pub fn finish(mut self, sources: &Sources, has_source_failed: bool) {
        let Self { context, state, tracker, .. } = self;
        // Partitions are announced first, so that the metastore's notifications do not stay in the ledger.
        if hive_tables(&context.plan).next().is_some()
            && let Err(error) = self.announce_last().and(Registrar::new(context, state, tracker).finish())
        {
            tracing::warn!("{}: {error:#}. The next run tries again", context.plan.name);
        }
        if has_source_failed || !context.is_drain() || context.is_stopping() || !context.reads_sources {
            return;
        }
        state.downstream.iter().for_each(|channel| channel.advance(state.opened));
        if is_tracked(context)
            && let Err(error) = self.finish_drain(sources)
        {
            tracing::warn!("{}: {error:#}. The next run tries again", context.plan.name);
        }
    }

    fn step(&mut self, sinks: &[SinkHandle]) -> Result<()> {
        self.refresh()?;
        self.close_files(sinks);
        if !self.tracker.is_leader(&self.seen) {
            return self.answer_leader();
        }
        let announced = self.leader.announce(&self.seen).and(self.take_requests());
        if !self.context.is_drain() {
            self.refresh()?;
            self.leader.step(&self.seen)?;
        }
        announced
    }

    fn take_requests(&mut self) -> Result<()> {
        if Instant::now() >= self.take_requests_at {
            take_requests(self.context, self.tracker)?;
            self.take_requests_at = Instant::now() + REQUESTS_EVERY;
        }
        Ok(())
    }

    /// Updates `seen` from this writer's last commit, and now and then from the commits of other agents.
    fn refresh(&mut self) -> Result<()> {
        let plan = &self.context.plan;
        let longest = if self.leader.is_busy() { REFRESH_WHEN_BUSY } else { REFRESH_WHEN_IDLE };
        if plan.shares_ledger() && self.refreshed.elapsed() >= plan.checkpoint_interval.min(longest) {
            (self.seen, self.refreshed) = (self.tracker.read_latest()?, Instant::now());
        }
        self.seen = std::cmp::max_by_key(self.seen.clone(), self.tracker.snapshot(), |it| it.sequence());
        Ok(())
    }

    /// Asks the sinks to close the files that markers wait for. Each step asks again, until the ledger has them closed.
    fn close_files(&self, sinks: &[SinkHandle]) {
        let closing = &self.seen.pending().closing;
        if self.seen.unpublished().any(|file| file.is_open && closing.contains(file.name)) {
            let names = Arc::new(closing.clone());
            sinks.iter().for_each(|sink| _ = sink.queue.send_timeout(Message::Close(names.clone()), STEP_EVERY));
        }
    }

    /// Answers the leader's request to catch up, once the watermark has passed the time at which the request was seen.
    fn answer_leader(&mut self) -> Result<()> {
        let (pending, id) = (self.seen.pending(), self.tracker.writer_id());
        let is_behind = |it: &Participant| it.answered.is_some_and(|answered| answered < pending.catch_up_request);
        if !pending.participants.iter().any(|it| it.writer == *id && is_behind(it)) {
            return Ok(());
        }
        let (request, seen_at) = *self.answering.get_or_insert_with(|| (pending.catch_up_request, Instant::now()));
        if self.state.own.require(seen_at).is_ok() {
            self.tracker
                .amend(|_, pending| pending.participant(id).into_iter().for_each(|it| it.answered = Some(request)))?;
            self.answering = None;
        }
        Ok(())
    }

    fn announce_last(&mut self) -> Result<()> {
        let snapshot = self.tracker.read_latest()?;
        if self.tracker.is_leader(&snapshot) { self.leader.announce(&snapshot) } else { Ok(()) }
    }

    fn finish_drain(self, sources: &Sources) -> Result<()> {
        let Self { context, state, tracker, mut leader, .. } = self;
        let snapshot = tracker.read_latest()?;
        if !tracker.is_leader(&snapshot) {
            return Ok(());
        }
        leader.announce(&snapshot)?;
        let requested = take_requests(context, tracker);
        let snapshot = tracker.read_latest()?;
        let ends = sources.iter().enumerate().filter_map(|(index, it)| Some((index, it.lock().drain_target()?)));
        let is_all_read = catch_up::shortfall(&context.plan, &ends.collect::<Vec<_>>(), &snapshot).is_none()
            && snapshot.pending().participants.iter().skip(1).all(|other| other.answered.is_none());
        let watermark = state.upstream.as_ref().map_or(Some(state.opened), |channel| channel.reached());
        if let Some(watermark) = watermark.filter(|_| is_all_read) {
            leader.mark_all(&snapshot, now() - watermark.min(state.opened).elapsed().as_millis() as i64)?;
        }
        Notifier { plan: &context.plan, state, tracker }.send_all(&|| context.is_stopping()).and(requested)
    }
}
