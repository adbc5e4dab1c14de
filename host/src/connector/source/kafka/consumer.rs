//! The running Kafka source.
//!
//! The source joins the group again for each writer of the ledger, and only once the sinks have passed their probe. So
//! an agent that cannot write holds no partitions.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use weir_core::fault::{Fatal, Fault};
use weir_core::metrics::Lag;
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::{Reads, Stretches};

use super::cluster::{Cluster, DEADLINE};
use super::commit_metadata::LedgerRef;
use super::config::Kafka;
use super::deleted::DeletedPartitions;
use super::drain_target::DrainTarget;
use super::end_offsets::EndOffsets;
use super::monitor::Monitor;
use super::positions::{Recorded, Starts};
use super::session::Session;
use crate::connector::source::{Purpose, Reading, Source, Start};

const PAUSE: Duration = Duration::from_millis(10);
const COUNTERS: [&str; 2] = ["lost-offsets", "failed-kafka-commits"];

pub struct KafkaSource {
    plan: Arc<Kafka>,
    purpose: Purpose,
    ledger_ref: Option<LedgerRef>,
    recorded: Recorded,
    /// The starts that the next checkpoint must record, while the ledger has none.
    starts: Option<Starts>,
    deleted: DeletedPartitions,
    cluster: Arc<Cluster>,
    monitor: Monitor,
    /// Where a drain ends, once that is known.
    target: Option<DrainTarget>,
    session: Option<Session>,
    fault: Fault,
    /// The values of `COUNTERS`, summed over the sessions that have ended.
    counts: [u64; 2],
}

impl KafkaSource {
    pub fn new(plan: Arc<Kafka>, purpose: Purpose) -> Result<Self> {
        let cluster = Arc::new(Cluster::of(&plan));
        Ok(Self {
            monitor: Monitor::start(plan.clone(), cluster.clone(), purpose == Purpose::Drain && !plan.is_channel)?,
            fault: Fault::new(&plan.name),
            plan,
            purpose,
            ledger_ref: None,
            recorded: Recorded::default(),
            starts: None,
            deleted: DeletedPartitions::default(),
            cluster,
            target: None,
            session: None,
            counts: [0; 2],
        })
    }

    /// Chooses `starts`, or does nothing if the cluster has not answered yet.
    fn choose_starts(&mut self) -> Result<()> {
        let initial_offsets = self.monitor.observed.lock().initial_offsets.clone();
        if let Some(initial_offsets) = initial_offsets.filter(|_| self.starts.is_none()) {
            self.starts = Some(initial_offsets.starts(&self.plan, &self.recorded)?);
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Option<Reading>> {
        if !self.recorded.has_starts() {
            return self.choose_starts().map(|()| None);
        }
        let observed = self.monitor.observed.lock();
        if self.purpose == Purpose::Drain {
            // A Kafka channel is never full, so its source can wait until the upstream flow has written everything.
            let Some((ends, arrived)) = &observed.at_seal else { return Ok(None) };
            let target = self.target.get_or_insert_with(|| DrainTarget::new(&self.plan, ends.clone(), arrived.clone()));
            target.lower_to(&observed.ends);
        }
        let Some(summaries) = observed.initial_offsets.as_ref().map(|_| observed.summaries.clone()) else {
            return Ok(None);
        };
        drop(observed);
        if self.ledger_ref.is_some() {
            self.deleted.check(&self.plan, &self.cluster, &summaries, &self.recorded);
        }

        if self.session.as_ref().is_some_and(Session::is_over) {
            self.leave();
        }
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(Session::new(&self.plan, &self.cluster, self.ledger_ref.clone())?),
        };
        let target = self.target.as_ref().map(|target| &target.ends);
        let reading = session.subscribe(&summaries).and_then(|()| session.step(&self.recorded, target));
        match &session.problem {
            Some(problem) => self.fault.raise(problem.clone()),
            None => self.fault.clear(),
        }
        reading
    }

    /// Ends the session. Returns false if Kafka may lack the offsets of the last checkpoint.
    fn leave(&mut self) -> bool {
        self.counts = self.counts();
        self.session.take().is_none_or(Session::leave)
    }

    fn counts(&self) -> [u64; 2] {
        let of_session = self.session.as_ref().map(Session::counts).unwrap_or_default();
        std::array::from_fn(|index| self.counts[index] + of_session[index])
    }

    fn end_of_drain(&mut self) -> Option<Reading> {
        let (target, session, name) = (self.target.as_mut()?, self.session.as_ref()?, &self.plan.name);
        let is_over = session.has_reached(&target.ends)
            && target.is_met_by(name, &session.offsets(), session.time_since_assignment());
        if !is_over {
            return None;
        }
        let failure = self.monitor.observed.lock().missing_at_seal.as_ref().map(|missing| format!("{name}: {missing}"));
        Some(Reading::End { failure })
    }
}

impl Source for KafkaSource {
    fn rewind(&mut self, start: &Start) -> Result<()> {
        self.ledger_ref = start.ledger_ref.as_ref().map(|ledger_ref| ledger_ref.of_source(&self.plan.name));
        self.recorded = Recorded::new(start.recorded.clone(), self.ledger_ref.is_none().then_some(&self.plan.group));
        (self.starts, self.deleted) = (None, DeletedPartitions::default());
        self.monitor.observed.lock().reports_faults = true;
        // Choose the starts now, so that they are recorded even if no sink can be reached. The wait is short, because
        // the cluster has just answered when the shared ledger was found. An error here comes again in `read`.
        let until = Instant::now() + if self.ledger_ref.is_some() { DEADLINE } else { Duration::ZERO };
        while !self.recorded.has_starts()
            && self.choose_starts().is_ok()
            && self.starts.is_none()
            && Instant::now() < until
        {
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Reading> {
        if let Some(reason) = self.monitor.observed.lock().foreign_commit.as_ref().filter(|_| self.ledger_ref.is_some())
        {
            return Ok(Reading::End { failure: Some(reason.clone()) });
        }
        Ok(match self.step() {
            Ok(Some(reading)) => reading,
            Ok(None) => self.end_of_drain().unwrap_or(Reading::Idle(PAUSE)),
            // End instead of failing, so that the events read so far are still checkpointed and published.
            Err(error) if error.is::<Fatal>() => Reading::End { failure: Some(error.to_string()) },
            Err(error) => return Err(error).context(self.plan.name.clone()),
        })
    }

    fn take_stretches(&mut self) -> Stretches {
        self.session.as_mut().map(|session| std::mem::take(&mut session.stretches)).unwrap_or_default()
    }

    fn seal(&mut self) {
        self.monitor.seal();
    }

    fn halt(&mut self) {
        if !self.leave() {
            let outcome = match self.ledger_ref {
                Some(_) => "That does Weir no harm, but Flume would repeat events if it took over now",
                None => "The events since will be delivered again",
            };
            tracing::warn!("{}: Kafka's offsets are behind the last checkpoint. {outcome}", self.plan.name);
        }
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.monitor.fault.ongoing().or_else(|| self.fault.ongoing())
    }

    fn minor_fault(&self) -> Option<(String, Duration)> {
        self.session.as_ref()?.commit_fault().ongoing()
    }

    fn urgency(&self) -> Urgency {
        if self.starts.is_some() || !self.deleted.is_empty() {
            Urgency::Now
        } else {
            self.session.as_ref().map_or(Urgency::Never, Session::urgency)
        }
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        let mut updates = self.session.as_mut().map(|session| session.progress(&self.recorded)).unwrap_or_default();
        updates.extend(self.starts.iter().flat_map(|starts| self.recorded.propose(starts)));
        updates.extend(self.deleted.progress());
        updates
    }

    fn take_reads(&mut self) -> Reads {
        let mut reads = self.session.as_mut().map(Session::take_reads).unwrap_or_default();
        self.deleted.take_reads(&mut reads);
        reads
    }

    fn committed(&mut self, recorded: &Partitions) -> Result<()> {
        self.recorded.partitions.clone_from(recorded);
        self.starts.take_if(|_| self.recorded.has_starts());
        self.session.as_mut().map_or(Ok(()), |session| session.committed(&self.recorded))
    }

    fn drain_target(&self) -> Option<EndOffsets> {
        Some(self.target.as_ref()?.arrived.clone())
    }

    fn backlog(&self) -> u64 {
        let Some(session) = &self.session else { return 0 };
        let ends = &self.monitor.observed.lock().ends;
        let behind = session
            .offsets()
            .into_iter()
            .filter_map(|(partition, next)| u64::try_from(ends.get(&partition)? - next).ok());
        behind.sum()
    }

    fn lag(&self) -> Lag {
        let of_group = self.monitor.observed.lock().lag;
        // While the flow is down the source has no partitions, so it reports the lag of the whole group.
        if self.session.is_some() { Lag { amount: self.backlog(), ..of_group } } else { of_group }
    }

    fn counters(&self) -> Vec<(String, u64)> {
        COUNTERS.iter().map(|name| format!("{}.{name}", self.plan.name)).zip(self.counts()).collect()
    }
}
