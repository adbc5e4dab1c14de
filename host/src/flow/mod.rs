//! Runs flows. A flow is a connected part of an agent's graph, and has one ledger.
//!
//! A checkpoint commits the sources' positions together with the lengths of the files that hold exactly the events
//! before those positions. After any error the flow rewinds to its last checkpoint. So each event is published once.
//!
//! # The path of one batch
//!
//! 1. [`source_task`]: a worker reads the batch, gives it a sequence number, and carries it through the interceptors.
//!    When the batch's number is next, the selector chooses the channels.
//! 2. [`queue`]: each channel puts the batch on the queue of one of its sinks.
//! 3. [`sink_task`]: the sink appends the events to its open files in a staging folder.
//! 4. [`coordinator`]: when the [`schedule`] says that a checkpoint is due, the coordinator calls the checkpointer.
//! 5. [`checkpointer`]: a barrier follows the batch, the sinks sync their files, and one commit to the ledger records
//!    the positions and the lengths. From here on a crash neither loses nor repeats the batch.
//! 6. [`publisher`]: once a checkpoint has recorded the file as closed, the publisher adds the file to the table's
//!    manifest and moves the file into its partition. Queries now see the batch.
//! 7. [`completeness`]: when all of a partition's files are published, the partition gets its `_SUCCESS` marker.
//!
//! # Who owns what
//!
//! [`Flow`] owns all that outlasts a rewind. The [`supervisor`] recovers from the ledger and starts an [`attempt`],
//! and does both again after each error. The attempt builds the tasks above, lends each task the parts of the flow
//! that the task uses, and runs the tasks on threads. No task holds the `Flow`.
//!
//! | Module | Its job |
//! |---|---|
//! | [`context`], [`retry`] | What every task may use: the plan, the stores, the stop signal and the retries |
//! | [`sources`] | The open sources, and their handoff at a reload |
//! | [`recovery`] | Finds, creates or restores the ledger, and does the repairs of `weir recover` |
//! | [`failover`] | Which sinks are active, and the health checks of the others |
//! | [`errors`] | What an error means to the flow, and which component is to blame |
//! | [`dead_letters`], [`replay`] | Where dead letters are kept, and how they enter the flow again |
//! | [`epochs`], [`gaps`] | What the manifests record about the origin of events, and about events that are missing |
//! | [`counts`] | The committed counts, in which each event counts once |
//! | [`metrics`] | The live counts, which include work that a rewind repeats |
//! | [`status`] | What the agent can ask of a running flow |

mod attempt;
mod checkpointer;
mod completeness;
mod context;
mod coordinator;
mod counts;
mod dead_letters;
mod epochs;
mod errors;
mod failover;
mod gaps;
mod metrics;
mod publisher;
mod queue;
mod recovery;
mod replay;
mod retry;
mod schedule;
mod sink_task;
mod source_task;
mod sources;
mod status;
mod supervisor;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{panic, thread};

use anyhow::Result;
use parking_lot::Mutex;
use weir_core::fault::Fault;
use weir_storage::manifest::ManifestQueue;

use self::checkpointer::CommitListeners;
use self::completeness::{ChannelWatermarks, Completeness};
use self::context::{FlowContext, TICK};
pub use self::context::{Mode, Stop};
pub use self::counts::EventCounts;
use self::counts::FlowCounts;
use self::dead_letters::DeadLetterFolders;
use self::failover::Failover;
use self::gaps::GapReporter;
pub use self::metrics::FlumeMetrics;
use self::metrics::{LiveMetrics, TotalsByName};
use self::publisher::PublisherFaults;
pub use self::recovery::{Recovery, Repair};
use self::replay::ReplayRequests;
pub use self::replay::{Replay, ReplayReport};
pub use self::sources::{Handoff, Sources};
use crate::connector::component::Context;
use crate::topology::FlowPlan;

/// What the flows of one agent share. The agent keeps this state through all its reloads.
#[derive(Default)]
pub struct SharedState {
    totals: TotalsByName,
    /// The gaps that wait to be added to manifests. One flow may find a gap in a table that another flow writes.
    manifest_queue: Arc<ManifestQueue>,
    watermarks: ChannelWatermarks,
    /// How often the flows have been asked to close their files.
    close_requests: Arc<AtomicU64>,
}

impl SharedState {
    /// Forgets the metrics of the flows and components that a reload has removed.
    pub fn forget_unused(&self) {
        self.totals.forget_unused();
    }

    /// Has every flow end its epochs and close its files. A table may be fed through a file channel, so no flow is left
    /// out.
    pub fn ask_to_close(&self) {
        self.close_requests.fetch_add(1, Ordering::Relaxed);
    }
}

pub struct Flow {
    context: FlowContext,
    /// The agent's identity in the ledger.
    agent: String,
    sources: Sources,
    is_sealed: AtomicBool,
    /// The error that ended the last attempt, until events get through again.
    fault: Fault,
    /// What checkpoints have covered since the flow started.
    committed: Mutex<FlowCounts>,
    failover: Failover,
    publisher_faults: PublisherFaults,
    completeness: Completeness,
    gaps: GapReporter,
    letter_folders: DeadLetterFolders,
    replays: ReplayRequests,
    close_requests: Arc<AtomicU64>,
}

impl Flow {
    /// `agent` must tell this agent from every other agent, and must stay the same after a restart.
    pub fn new(
        plan: FlowPlan,
        sources: Sources,
        context: &Context,
        mode: Mode,
        agent: &str,
        stop: &Stop,
        shared: &SharedState,
    ) -> Self {
        let (stores, metrics) = (plan.stores(context), LiveMetrics::new(&plan, &sources, &shared.totals));
        Self {
            agent: agent.to_owned(),
            sources,
            is_sealed: AtomicBool::new(false),
            fault: Fault::new(&plan.name),
            committed: Mutex::new(FlowCounts::new(&plan)),
            failover: Failover::new(&plan),
            publisher_faults: PublisherFaults::new(&plan),
            completeness: Completeness::new(&plan, &shared.watermarks),
            gaps: GapReporter::new(&plan, &shared.manifest_queue),
            letter_folders: DeadLetterFolders::new(&plan, context),
            replays: ReplayRequests::new(),
            close_requests: shared.close_requests.clone(),
            context: FlowContext::new(plan, stores, metrics, mode, stop),
        }
    }

    /// Returns when the flow is stopped or drained, or cannot go on.
    pub fn run(&self) -> Result<()> {
        supervisor::run(self)
    }

    /// Has the running flow replay dead letters, and returns once the replayed events are committed.
    pub fn replay(&self, replay: &Replay) -> Result<ReplayReport> {
        self.replays.submit(replay).unwrap_or_else(|| {
            let fault = self.fault.ongoing().map_or("it is not running".to_owned(), |(message, _)| message);
            anyhow::bail!(
                "{}: the replay did not finish: {fault}\n  help: run it again: no letter is replayed twice",
                self.plan().name
            )
        })
    }

    /// Runs the flow only for a replay. The flow's sources are not read.
    pub fn replay_alone(&mut self, replay: &Replay) -> Result<ReplayReport> {
        self.context.reads_sources = false;
        thread::scope(|scope| {
            let replaying = scope.spawn(|| {
                let report = self.replay(replay);
                self.context.stop.store(true, Ordering::Relaxed);
                report
            });
            let outcome = self.run();
            // The flow has ended, so a request that still waits would wait in vain.
            while !replaying.is_finished() {
                self.replays.refuse(TICK);
            }
            let report = replaying.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
            report.and_then(|report| outcome.map(|()| report))
        })
    }

    /// Tells a draining flow that nothing more will enter the durable channel that the flow reads.
    pub fn seal(&self) {
        if !self.is_sealed.swap(true, Ordering::Relaxed) {
            self.sources.iter().for_each(|source| source.lock().seal());
        }
    }

    /// Takes apart a flow that has ended, so that a reload can keep its sources.
    pub fn close(self) -> (FlowPlan, Sources) {
        self.context.metrics.collect_last_counters(self.plan(), &self.sources);
        (self.context.plan, self.sources)
    }

    fn commit_listeners(&self) -> CommitListeners<'_> {
        let Self { context, sources, gaps, completeness, .. } = self;
        CommitListeners { plan: &context.plan, sources, gaps, completeness }
    }
}
