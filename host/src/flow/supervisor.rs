//! Keeps a flow going.
//!
//! Any error ends the flow's current attempt. The next attempt starts from the last checkpoint, exactly as a new
//! process would. So a rewind and a restart after a crash run the same code.

use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use weir_storage::ledger::{Checkpoint, PartitionTracker, Registration, Writer};

use super::completeness::ParticipantTask;
use super::context::TICK;
use super::errors::{self, SinkExcluded};
use super::{Flow, Recovery, attempt, retry};
use crate::connector::source::Start;
use crate::topology::home::Home;

/// Returns when the flow is stopped or drained, or cannot go on.
pub fn run(flow: &Flow) -> Result<()> {
    let Flow { context, sources, gaps, .. } = flow;
    for sink in &context.plan.sinks {
        sink.plan.visibility().inspect(|when| tracing::info!("{}: {when}", sink.name));
    }
    let (running, finished) = crossbeam_channel::bounded::<()>(0);
    thread::scope(|scope| {
        // The sources are watched between attempts too, because logs go on rotating while a sink is down.
        scope.spawn(move || {
            while finished.recv_timeout(TICK).is_err_and(|error| error.is_timeout()) {
                watch_sources(flow);
            }
        });
        let _running = running;
        let outcome = Supervisor::new(flow).run_attempts().and_then(|()| gaps.check_drain(context));
        // Listeners must give up their ports after a failure too.
        sources.iter().for_each(|source| _ = source.lock().wind_down());
        outcome.map_err(|error| error.context(context.plan.name.clone()))
    })
}

fn watch_sources(Flow { context, sources, .. }: &Flow) {
    for (source, stats) in sources.iter().zip(&context.metrics.sources) {
        if let Some(mut source) = source.try_lock() {
            let _call = stats.reading.begin();
            source.watch();
            stats.poll(&**source);
        }
    }
}

struct Supervisor<'a> {
    flow: &'a Flow,
    recovery: Recovery<'a>,
    /// The writer of the latest attempt, while this agent is responsible for the writer's files.
    writer: Option<Arc<Writer>>,
}

impl<'a> Supervisor<'a> {
    fn new(flow: &'a Flow) -> Self {
        Self { flow, recovery: Recovery::new(&flow.context.plan, &flow.context.stores), writer: None }
    }

    fn run_attempts(mut self) -> Result<()> {
        let Flow { context, sources, fault, failover, publisher_faults, .. } = self.flow;
        let has_given_up_publishing = || retry::check_deadline(context.mode, &publisher_faults.publishing).is_err();
        loop {
            let attempt = self.start().and_then(|writer| attempt::run(self.flow, &writer));
            // A consumer group is left only after `conclude`, so that the next owner finds the files published.
            let outcome = attempt.map(|finished| finished.conclude(self.flow));
            sources.iter().for_each(|source| source.lock().halt());
            let error = match outcome {
                Ok(conclusion) => return conclusion,
                Err(error) if error.is::<SinkExcluded>() => continue,
                Err(error) if errors::is_fatal(&error) || has_given_up_publishing() => return Err(error),
                Err(error) => error,
            };
            // Another agent now publishes the files of a fenced writer.
            self.writer.take_if(|_| errors::is_fenced(&error));
            if let Err(given_up) = failover.check_deadlines(context) {
                bail!("{error:#}: {given_up}");
            }
            let (component, cause) = errors::blame(&error, &context.plan);
            let outlook = if errors::is_missing_file(&error) { "It" } else { "Nothing is lost, and it" };
            fault.raise_in(component, format!("{cause}. {outlook} will be tried again"));
            if let Err(error) = retry::back_off(context, fault) {
                let unpublished = self.writer.map_or(0, |writer| writer.files_unpublished());
                return if context.is_stopping() && unpublished == 0 { Ok(()) } else { Err(error) };
            }
        }
    }

    /// Registers a new writer in the ledger, and brings the flow back to its last checkpoint.
    fn start(&mut self) -> Result<Arc<Writer>> {
        let Flow { context, completeness, .. } = self.flow;
        let _call = context.metrics.starting.begin();
        let home = self.home()?;
        let writer = self.register(home)?;
        self.writer = Some(writer.clone());
        self.recover(home, &writer)?;
        ParticipantTask::new(context, completeness, &PartitionTracker::new(&writer)).join()?;
        Ok(writer)
    }

    /// Only the first call may create a ledger. A ledger that vanishes under a running agent can only be restored.
    fn home(&self) -> Result<&'a Home> {
        let Flow { context, agent, .. } = self.flow;
        if let Some(home) = context.home.get() {
            return Ok(home);
        }
        let home = self.recovery.open_ledger()?;
        if let Err(error) = self.recovery.finish_former_ledgers(&home, agent) {
            tracing::debug!("{}: cannot look for the files of a former ledger: {error}", context.plan.name);
        }
        Ok(context.home.get_or_init(|| home))
    }

    fn register(&self, home: &Home) -> Result<Arc<Writer>> {
        let (plan, agent) = (self.flow.plan(), &self.flow.agent);
        self.recovery.restore_if_damaged(home)?;
        let roots = Vec::from_iter(plan.sinks.iter().filter_map(|sink| sink.root.clone()).chain([home.folder.clone()]));
        let registration = Registration { agent, peer_timeout: plan.peer_timeout(), roots: &roots };
        Ok(Arc::new(Writer::register(&home.ledger, &registration)?))
    }

    /// Rewinds the sources to their recorded positions, and checks that the sinks and the dead letters can be written.
    fn recover(&self, home: &Home, writer: &Writer) -> Result<()> {
        let Flow { context, sources, gaps, failover, letter_folders, .. } = self.flow;
        let (plan, snapshot, mut checkpoint) = (&context.plan, writer.snapshot(), Checkpoint::default());
        gaps.report_sources(plan, &snapshot);
        plan.sinks.iter().for_each(|sink| sink.plan.committed(&snapshot));
        for (planned, source) in plan.sources.iter().zip(sources.iter()) {
            let (key, mut source) = (plan.ledger_key(planned), source.lock());
            source.rewind(&Start {
                recorded: snapshot.partitions(&key),
                ledger_ref: plan.shares_ledger().then(|| home.ledger_ref(snapshot.ledger_id())),
            })?;
            checkpoint.add_progress(&key, source.progress());
            checkpoint.add_reads(&key, source.take_reads());
            source.take_unsynced().sync(&planned.name);
        }
        // What the sources have found is recorded first, whether or not the sinks can be reached.
        if !checkpoint.is_empty() {
            self.flow.commit_listeners().notify(&*writer.commit(&checkpoint)?)?;
        }
        failover.check_sinks(context, writer)?;
        self.recovery.note_ledger(home);
        self.recovery.open_former_tables(writer)?;
        letter_folders.prepare(context, writer).map(drop)
    }
}
