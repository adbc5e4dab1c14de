//! Takes one checkpoint. `docs/internals/commit-protocol.md` has the protocol and the reasons for it.
//!
//! A checkpoint records the sources' positions, and the lengths of the files that hold exactly the events before those
//! positions. After any error here the attempt must end, because the tasks have already handed over their state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail};
use crossbeam_channel::RecvTimeoutError;
use parking_lot::Mutex;
use weir_core::failpoint::crash_point;
use weir_core::sequencer::Cancelled;
use weir_storage::dead_letters;
use weir_storage::ledger::{Checkpoint, Snapshot, Update, Writer};

use super::completeness::{Completeness, UpdateBuilder};
use super::context::{FlowContext, TICK};
use super::counts::{EventCounts, FlowCounts};
use super::failover::Failover;
use super::gaps::GapReporter;
use super::publisher::Publisher;
use super::retry;
use super::schedule::Schedule;
use super::sink_task::{Message, Prepared, SinkHandle};
use super::source_task::SourceTask;
use super::sources::Sources;
use crate::topology::FlowPlan;

/// While more closed files than this wait to be published, checkpoints wait, and so do the sources.
const MAX_FILES_WAITING: usize = 4096;

pub struct Checkpointer<'a> {
    pub context: &'a FlowContext,
    pub writer: &'a Writer,
    pub schedule: &'a Schedule,
    pub sources: &'a [SourceTask<'a>],
    pub sinks: &'a [SinkHandle],
    pub publisher: &'a Publisher<'a>,
    pub failover: &'a Failover,
    pub is_over: &'a AtomicBool,
    pub listeners: CommitListeners<'a>,
    pub pending_partitions: UpdateBuilder<'a>,
    /// The counts since the attempt began, which the ledger stores for the attempt's writer.
    pub attempt_counts: FlowCounts,
    /// The counts since the flow started, which the agent shows.
    pub flow_counts: &'a Mutex<FlowCounts>,
    /// Whether the next checkpoint ends the sources' epochs.
    pub ends_epochs: bool,
}

impl Checkpointer<'_> {
    /// Ends the sources' epochs, and closes every file that has their events, so that a repair can replace them.
    pub fn close_all(&mut self) -> Result<()> {
        self.ends_epochs = true;
        self.checkpoint(false, Vec::new())?;
        let open =
            Arc::new(self.writer.snapshot().unpublished().map(|file| file.name.clone()).collect::<BTreeSet<_>>());
        self.sinks.iter().try_for_each(|sink| sink.send(Message::Close(open.clone())))?;
        self.checkpoint(false, Vec::new()).map(drop)
    }

    /// Takes a checkpoint, and returns the counts of the events that it covers.
    /// `replayed` marks the dead letters whose events have entered the flow since the last checkpoint.
    pub fn checkpoint(&mut self, is_last: bool, replayed: Vec<(String, Update)>) -> Result<EventCounts> {
        let FlowContext { plan, metrics, .. } = self.context;
        let (began, mut checkpoint, mut counts) = (Instant::now(), Checkpoint::default(), FlowCounts::new(plan));
        checkpoint.add_progress(dead_letters::LEDGER_KEY, replayed);

        // 1. Place a barrier in each source, and wait until every batch before the barriers is in a sink's queue.
        let (mut inputs, ends_epochs) = (Vec::new(), std::mem::take(&mut self.ends_epochs) || is_last);
        for (source, planned) in self.sources.iter().zip(&plan.sources) {
            let (key, (progress, reads, unsynced)) = (plan.ledger_key(planned), source.place_barrier(is_last));
            inputs.push((&planned.name, unsynced));
            checkpoint.add_progress(&key, progress);
            checkpoint.add_reads(&key, reads);
        }
        for (source, counts) in self.sources.iter().zip(&mut counts.sources) {
            *counts = source.wait_for_barrier()?;
            source.check_start(is_last)?;
            checkpoint.entries.extend(source.take_entries(self.writer, ends_epochs));
        }
        self.wait_for_publisher()?;

        // 2. Send the barrier to each sink, and wait until the sinks have synced their files. The sources go on at
        // once, except in a backfill: a sink that gathers events would outgrow its memory before the next checkpoint.
        let (sync_began, is_backfill) = (Instant::now(), self.schedule.is_put_off());
        self.sinks.iter().try_for_each(|sink| sink.send(Message::Barrier { is_last }))?;
        self.sources.iter().filter(|_| !is_backfill).for_each(SourceTask::resume);
        for (sink, counts) in self.sinks.iter().zip(&mut counts.sinks) {
            let prepared = self.wait_for_sink(sink, is_backfill)?;
            checkpoint.files.extend(prepared.files);
            checkpoint.entries.extend(prepared.entries);
            *counts = prepared.counts;
        }
        let total = counts.total();
        self.attempt_counts.add(&counts);
        checkpoint.counts = self.attempt_counts.to_stored(plan);
        checkpoint.pending = self.pending_partitions.build(&checkpoint, total);
        let synced = Instant::now();

        // 3. Commit. The sources' own files are synced first, so that no position outlasts the bytes that it counts.
        metrics.committing.during(|| inputs.into_iter().for_each(|(source, files)| files.sync(source)));
        crash_point("checkpoint-after-sync");
        let snapshot = metrics.committing.during(|| self.writer.commit(&checkpoint))?;

        // 4. Tell everything that waits for the commit.
        metrics.note_checkpoint(began, &counts);
        metrics.committing.during(|| self.listeners.notify(&snapshot))?;
        let (files, sync, commit) =
            (checkpoint.files.len(), (synced - sync_began).as_millis(), synced.elapsed().as_millis());
        tracing::debug!(
            "{}: checkpoint: {} events, {files} files, sync {sync} ms, commit {commit} ms",
            plan.name,
            total.read
        );
        self.flow_counts.lock().add(&counts);
        self.failover.note_checkpoint(&counts.sinks);
        self.publisher.wake();
        self.schedule.restart(synced - sync_began);
        self.sources.iter().filter(|_| is_backfill).for_each(SourceTask::resume);
        self.sources.iter().for_each(|source| self.schedule.ask(source.urgency()));
        Ok(total)
    }

    /// Sends heartbeats during a backfill, whose files can take so long that the other agents would fence this agent.
    fn wait_for_sink(&self, sink: &SinkHandle, is_backfill: bool) -> Result<Prepared> {
        let Some(heartbeat) = self.schedule.heartbeat().filter(|_| is_backfill) else {
            return Ok(sink.prepared.recv().map_err(|_| Cancelled)?);
        };
        loop {
            match sink.prepared.recv_timeout(heartbeat) {
                Err(RecvTimeoutError::Timeout) => self.writer.heartbeat()?,
                answer => return Ok(answer.map_err(|_| Cancelled)?),
            }
        }
    }

    fn wait_for_publisher(&self) -> Result<()> {
        while self.writer.files_waiting() > MAX_FILES_WAITING && !self.context.is_stopping() {
            if self.is_over.load(Ordering::Relaxed) {
                bail!(Cancelled);
            }
            retry::check_deadline(self.context.mode, self.publisher.fault())?;
            thread::sleep(TICK);
        }
        Ok(())
    }
}

/// The parts of a flow that must hear of each checkpoint once it is committed.
pub struct CommitListeners<'a> {
    pub plan: &'a FlowPlan,
    pub sources: &'a Sources,
    pub gaps: &'a GapReporter,
    pub completeness: &'a Completeness,
}

impl CommitListeners<'_> {
    pub fn notify(&self, snapshot: &Snapshot) -> Result<()> {
        self.gaps.report_sources(self.plan, snapshot);
        self.completeness.note_commit(snapshot);
        self.plan.sinks.iter().for_each(|sink| sink.plan.committed(snapshot));
        for (planned, source) in self.plan.sources.iter().zip(self.sources.iter()) {
            source.lock().committed(snapshot.partitions(&self.plan.ledger_key(planned)))?;
        }
        Ok(())
    }
}
