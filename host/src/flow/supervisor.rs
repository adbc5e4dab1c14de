//! Keeps a flow going.
//!
//! Any error ends the flow's current attempt. The next starts from the last checkpoint, exactly as a new process would.

use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use weir_core::fault::Fatal;
use weir_storage::ledger::{Checkpoint, LedgerError, PartitionTracker, Registration, Writer};
use weir_storage::store::Kind;

use super::outlet::LeftOut;
use super::{Flow, Recovery, TICK, attempt, completeness};
use crate::connector::source::Start;
use crate::topology::home::Home;

impl Flow {
    /// Returns when the flow is stopped or drained, or cannot go on.
    pub fn run(&self) -> Result<()> {
        for sink in &self.plan.sinks {
            sink.plan.visibility().inspect(|when| tracing::info!("{}: {when}", sink.name));
        }
        let (running, finished) = crossbeam_channel::bounded::<()>(0);
        thread::scope(|scope| {
            // Logs go on rotating while a sink is down.
            scope.spawn(move || {
                while finished.recv_timeout(TICK).is_err_and(|error| error.is_timeout()) {
                    self.watch_sources();
                }
            });
            let _running = running;
            let outcome = self.supervise().and_then(|()| self.fail_drain_for_gaps());
            // After a failure too, listeners give up their ports.
            self.sources.iter().for_each(|source| _ = source.lock().wind_down());
            outcome.map_err(|error| error.context(self.plan.name.clone()))
        })
    }

    fn watch_sources(&self) {
        for (source, instruments) in self.sources.iter().zip(&self.instruments.sources) {
            if let Some(mut source) = source.try_lock() {
                let _call = instruments.reading.begin();
                source.watch();
                instruments.ask(&**source);
            }
        }
    }

    fn supervise(&self) -> Result<()> {
        let mut latest: Option<Arc<Writer>> = None;
        loop {
            let starting = self.instruments.starting.begin();
            let attempt = self.home().and_then(|home| {
                let writer = latest.insert(self.register(home)?);
                self.recover(home, writer)?;
                completeness::enlist(self, &PartitionTracker::new(writer))?;
                drop(starting);
                attempt::run(self, writer)
            });
            // The group is left last, so that whoever takes over finds the files published.
            let outcome = attempt.map(|ending| ending.conclude(self));
            self.sources.iter().for_each(|source| source.lock().halt());
            let error = match outcome {
                Ok(conclusion) => return conclusion,
                Err(error) if error.is::<LeftOut>() => continue,
                Err(error) if is_hopeless(&error) || self.give_up_on(&self.publishing_fault).is_err() => {
                    return Err(error);
                }
                Err(error) => error,
            };
            // Its files are another agent's to publish now.
            latest.take_if(|_| matches!(error.downcast_ref(), Some(LedgerError::Fenced)));
            let mut needed = (0..self.seats.len()).filter(|&sink| !self.can_spare(sink));
            if let Err(verdict) = needed.try_for_each(|sink| self.give_up_on(&self.seats[sink].fault)) {
                bail!("{error:#}: {verdict}");
            }
            let outlook = if is_of_a_missing_file(&error) { "It" } else { "Nothing is lost, and it" };
            self.fault.raise(format!("{error:#}. {outlook} will be tried again"));
            if let Err(error) = self.back_off(&self.fault) {
                let unpublished = latest.map_or(0, |writer| writer.files_unpublished());
                return if self.is_stopping() && unpublished == 0 { Ok(()) } else { Err(error) };
            }
        }
    }

    /// A new ledger is made only here, once. One that vanishes under a running agent can only be restored.
    fn home(&self) -> Result<&Home> {
        if let Some(home) = self.home.get() {
            return Ok(home);
        }
        let home = Recovery::new(&self.plan, &self.stores).open_ledger()?;
        if let Err(error) = Recovery::new(&self.plan, &self.stores).finish_former_ledgers(&home, &self.agent) {
            tracing::debug!("{}: cannot look for the files of a former ledger: {error}", self.plan.name);
        }
        Ok(self.home.get_or_init(|| home))
    }

    fn register(&self, home: &Home) -> Result<Arc<Writer>> {
        Recovery::new(&self.plan, &self.stores).restore_if_damaged(home)?;
        let peer_timeout = self.plan.peer_timeout();
        let registration = Registration { agent: &self.agent, peer_timeout, roots: &self.roots() };
        Ok(Arc::new(Writer::register(&home.ledger, &registration)?))
    }

    fn recover(&self, home: &Home, writer: &Writer) -> Result<()> {
        let (snapshot, mut checkpoint) = (writer.snapshot(), Checkpoint::default());
        self.audit_sources(&snapshot);
        self.plan.sinks.iter().for_each(|sink| sink.plan.committed(&snapshot));
        for (planned, source) in self.plan.sources.iter().zip(&self.sources) {
            let (key, mut source) = (self.plan.ledger_key(planned), source.lock());
            source.rewind(&Start {
                recorded: snapshot.partitions(&key),
                stamp: self.plan.shares_ledger().then(|| home.stamp(snapshot.ledger_id())),
            })?;
            checkpoint.add_progress(&key, source.progress());
            checkpoint.add_reads(&key, source.take_reads());
            source.take_unsynced().sync(&planned.name);
        }
        // What the sources have found is recorded first, whether or not the sinks can be reached.
        if !checkpoint.is_empty() {
            self.tell_of_commit(&*writer.commit(&checkpoint)?)?;
        }
        self.muster(writer)?;
        Recovery::new(&self.plan, &self.stores).note_ledger(home);
        Recovery::new(&self.plan, &self.stores).open_former_tables(writer)?;
        self.prepare_letter_folders(writer).map(drop)
    }
}

/// It may have held committed events, which the next writer finds out.
fn is_of_a_missing_file(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(LedgerError::Store(error)) if error.kind == Kind::NotFound)
}

/// Whether only an operator can put it right.
fn is_hopeless(error: &anyhow::Error) -> bool {
    error.is::<Fatal>()
        || matches!(error.downcast_ref(), Some(LedgerError::MissingTable { .. } | LedgerError::TooNew(..)))
}
