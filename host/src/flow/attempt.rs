//! One attempt: a run of a flow's tasks under one writer, from a recovery until the last checkpoint or the first error.
//!
//! This module builds the tasks, lends each task what it uses, and gives the tasks their threads. An error or a panic
//! in any task ends all the tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Scope};

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use weir_core::sequencer::Cancelled;
use weir_storage::ledger::{PartitionTracker, Writer};
use weir_storage::publish::FilePublisher;

use super::Flow;
use super::checkpointer::Checkpointer;
use super::completeness::{
    EndOffsetProbe, Notifier, ParticipantTask, Registrar, UpdateBuilder, hive_tables, is_tracked,
};
use super::context::FlowContext;
use super::coordinator::Coordinator;
use super::counts::FlowCounts;
use super::publisher::Publisher;
use super::queue::Queue;
use super::schedule::Schedule;
use super::sink_task::SinkTask;
use super::source_task::SourceTask;
use crate::connector::source::kafka::Cluster;

/// Runs the flow's tasks until the coordinator has taken the last checkpoint, or until a task fails.
pub fn run(flow: &Flow, writer: &Arc<Writer>) -> Result<Finished> {
    let Flow { context, sources, fault, committed, failover, completeness, letter_folders, replays, .. } = flow;
    let (plan, is_over) = (&context.plan, &AtomicBool::new(false));

    // The first event may be for an expired partition. After a failure here, the agent's next look finds that out.
    for table in flow.tables().iter().filter(|it| {
        plan.sinks.iter().enumerate().any(|(index, sink)| sink.table() == Some(&it.root) && failover.is_active(index))
    }) {
        table.read_notices().ok();
    }
    let sink_task = |index| SinkTask::new(index, context, failover, letter_folders, writer, is_over);
    let (sink_tasks, sinks): (Vec<_>, Vec<_>) = (0..plan.sinks.len()).map(sink_task).unzip();
    let queues = Vec::from_iter((0..plan.channels.len()).map(|index| Queue::new(index, context, failover, &sinks)));
    let schedule = &Schedule::new(plan.checkpoint_interval, plan.peer_timeout().map(|timeout| timeout / 5));
    let source_task = |(index, source)| SourceTask::new(index, context, source, &queues, schedule);
    let source_tasks = Vec::from_iter(sources.iter().enumerate().map(source_task));
    let files = Arc::new(FilePublisher::new(writer.clone(), flow.gaps.queue.clone()));
    plan.sinks.iter().for_each(|sink| files.note_consumed(sink.plan.consumed_files(&writer.snapshot())));
    let (publisher, tracker) = (&publisher(flow, &files), &PartitionTracker::new(writer));
    let checkpointer = Checkpointer {
        context,
        writer,
        schedule,
        sources: &source_tasks,
        sinks: &sinks,
        publisher,
        failover,
        is_over,
        listeners: flow.commit_listeners(),
        pending_partitions: UpdateBuilder::new(plan, completeness, writer),
        attempt_counts: FlowCounts::new(plan),
        flow_counts: committed,
        ends_epochs: false,
    };
    let probe = EndOffsetProbe::new(context, completeness, sources);
    let coordinator = Coordinator { checkpointer, probe, replays, fault, close_requests: &flow.close_requests };

    let threads = Threads { sources: &source_tasks, publisher, is_over, failure: Mutex::default() };
    thread::scope(|scope| {
        for mut task in sink_tasks {
            threads.spawn(scope, task.name(), move || task.run(schedule));
        }
        for sink in (0..plan.sinks.len()).filter(|&sink| failover.may_exclude(plan, sink)) {
            threads.spawn_service(scope, "health-check", move || {
                failover.run_health_checks(context, sink, writer, schedule, is_over);
            });
        }
        for (task, planned) in source_tasks.iter().zip(&plan.sources).filter(|_| context.reads_sources) {
            (0..planned.chain.parallelism()).for_each(|_| threads.spawn(scope, &planned.name, || task.run_worker()));
        }
        if is_tracked(context) {
            let participant = ParticipantTask::new(context, completeness, tracker);
            threads.spawn_service(scope, "completeness", || participant.run(&sinks, is_over));
            threads.spawn_service(scope, "notifier", || Notifier { plan, state: completeness, tracker }.run(is_over));
            if hive_tables(plan).next().is_some() {
                threads
                    .spawn_service(scope, "registrar", || Registrar::new(context, completeness, tracker).run(is_over));
            }
        }
        threads.spawn_service(scope, "publisher", || publisher.run_publishing(is_over));
        threads.spawn_service(scope, "file-recovery", || publisher.run_recovery(is_over));
        threads.spawn_service(scope, "manifests", || publisher.run_manifests(is_over));
        threads.catch(|| coordinator.run());
        threads.end();
    });

    let failure = threads.failure.into_inner();
    context.metrics.note_end_of_attempt(plan, failure.is_some());
    let source_failure = source_tasks.iter().find_map(|task| task.ending().flatten());
    failure.map_or_else(|| Ok(Finished { files: files.clone(), source_failure }), Err)
}

fn publisher<'a>(flow: &'a Flow, files: &'a FilePublisher) -> Publisher<'a> {
    Publisher::new(&flow.context, files, &flow.publisher_faults, &flow.failover, &flow.gaps, &flow.letter_folders)
}

/// Starts the threads of an attempt, and ends them all when one fails.
struct Threads<'a> {
    sources: &'a [SourceTask<'a>],
    publisher: &'a Publisher<'a>,
    is_over: &'a AtomicBool,
    failure: Mutex<Option<anyhow::Error>>,
}

impl Threads<'_> {
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, name: &str, work: impl FnOnce() -> Result<()> + Send + 's) {
        let thread = thread::Builder::new().name(name.replace('\0', ""));
        self.catch(|| thread.spawn_scoped(scope, || self.catch(work)).map(drop).context("cannot start a thread"));
    }

    /// Spawns a task that reports and retries its own errors. Only a panic in such a task ends the attempt.
    fn spawn_service<'s>(&'s self, scope: &'s Scope<'s, '_>, name: &str, work: impl FnOnce() + Send + 's) {
        self.spawn(scope, name, || {
            work();
            Ok(())
        });
    }

    /// Ends the attempt if `work` fails or panics. The first error is kept, unless that error is only a cancellation.
    fn catch(&self, work: impl FnOnce() -> Result<()>) {
        let outcome =
            catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("a thread panicked, which is a bug")));
        if let Err(error) = outcome {
            let mut failure = self.failure.lock();
            if failure.as_ref().is_none_or(|first| first.is::<Cancelled>()) {
                *failure = Some(error);
            }
            drop(failure);
            self.end();
        }
    }

    fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.sources.iter().for_each(SourceTask::cancel);
        self.publisher.wake();
    }
}

/// An attempt that has committed its last checkpoint, and whose threads have ended.
pub struct Finished {
    files: Arc<FilePublisher>,
    /// Why a source did not read all that it should have read.
    source_failure: Option<String>,
}

impl Finished {
    /// Publishes the last files, and takes the writer out of the ledger.
    pub fn conclude(self, flow: &Flow) -> Result<()> {
        let (Flow { context, sources, completeness, .. }, writer) = (flow, self.files.writer());
        // The last agent to leave a group fences the dead writers, because no other agent is left to notice them.
        if writer.peers_have_files() && is_alone_in_its_group(context) {
            writer.fence_peers()?;
        }
        publisher(flow, &self.files).finish()?;
        ParticipantTask::new(context, completeness, &PartitionTracker::new(writer))
            .finish(sources, self.source_failure.is_some());
        if let Err(error) = self.files.retire() {
            tracing::warn!(
                "{}: every file is published, and the clean-up is left to the next start: {error}",
                context.plan.name
            );
        }
        self.source_failure.map_or(Ok(()), |failure| bail!(failure))
    }
}

fn is_alone_in_its_group(context: &FlowContext) -> bool {
    let is_alone = |kafka| Cluster::of(kafka).members().is_ok_and(|all| all == 1);
    context.reads_sources && context.plan.ledger_group().is_some_and(is_alone)
}
