//! The running source. It joins the group anew for each writer, and only once the sinks have passed their probe.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::audit::Audit;
use super::goal::Goal;
use super::positions::Setting;
use super::session::Session;
use super::{Cluster, Ends, Kafka, Offsets, Stamp};
use crate::fault::Fault;
use crate::ledger::{Partitions, Update, Urgency};
use crate::source::{Hopeless, Purpose, Reading, Source, Start};
use crate::vitals::Lag;

const PAUSE: Duration = Duration::from_millis(10);

pub struct KafkaSource {
    plan: Arc<Kafka>,
    purpose: Purpose,
    stamp: Option<Stamp>,
    recorded: Partitions,
    cluster: Arc<Cluster>,
    audit: Audit,
    at_start: Option<Offsets>,
    inherited: Offsets,
    /// Of a drain, once it is known.
    goal: Option<Goal>,
    session: Option<Session>,
    fault: Fault,
    lost_offsets: u64,
    failed_commits: u64,
}

impl KafkaSource {
    pub fn new(plan: Arc<Kafka>, purpose: Purpose) -> Result<Self> {
        let cluster = Arc::new(Cluster::of(&plan));
        Ok(Self {
            audit: Audit::start(plan.clone(), cluster.clone())?,
            fault: Fault::new(&plan.name),
            plan,
            purpose,
            stamp: None,
            recorded: Partitions::new(),
            cluster,
            at_start: None,
            inherited: Offsets::new(),
            goal: None,
            session: None,
            lost_offsets: 0,
            failed_commits: 0,
        })
    }

    fn end_of_drain(&mut self) -> Option<Reading> {
        let (goal, session, name) = (self.goal.as_mut()?, self.session.as_ref()?, &self.plan.name);
        let is_over =
            session.has_reached(&goal.ends) && goal.is_met_by(name, &session.offsets(), session.has_had_share_for());
        let failure = self.audit.findings.lock().missing_at_seal.as_ref().map(|missing| format!("{name}: {missing}"));
        is_over.then_some(Reading::End { failure })
    }
}

impl Source for KafkaSource {
    fn rewind(&mut self, start: &Start) -> Result<()> {
        self.stamp = start.stamp.as_ref().map(|stamp| stamp.of_source(&self.plan.name));
        self.recorded = if self.stamp.is_some() { start.recorded.clone() } else { Partitions::new() };
        self.audit.findings.lock().reports_faults = true;
        Ok(())
    }

    fn read(&mut self) -> Result<Reading> {
        let (cluster, audit) = (&self.cluster, &self.audit);
        let findings = audit.findings.lock();
        if let Some(reason) = findings.intruder.as_ref().filter(|_| self.stamp.is_some()) {
            return Ok(Reading::End { failure: Some(reason.clone()) });
        }
        if self.at_start.is_none() {
            (self.at_start, self.inherited) = (findings.at_start.clone(), findings.inherited.clone());
        }
        let Some(at_start) = &self.at_start else { return Ok(Reading::Idle(PAUSE)) };
        if self.purpose == Purpose::Drain && self.goal.is_none() {
            // A channel is never full, so its exit can wait until all has entered.
            let Some(ends) = &findings.at_seal else { return Ok(Reading::Idle(PAUSE)) };
            self.goal = Some(Goal::new(&self.plan, ends.clone()));
        }
        let (topics, topic_ids) = (findings.topics.clone(), findings.topic_ids.clone());
        drop(findings);

        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(Session::new(&self.plan, self.stamp.clone())?),
        };
        let mut setting = Setting {
            plan: &self.plan,
            cluster,
            at_start,
            inherited: &self.inherited,
            recorded: &self.recorded,
            goal: self.goal.as_ref().map(|goal| &goal.ends),
            lost_offsets: &mut self.lost_offsets,
        };
        session.note_topic_ids(&topic_ids);
        let reading = session.subscribe(topics).and_then(|()| session.step(&mut setting));
        match &session.trouble {
            Some(trouble) => self.fault.raise(trouble.clone()),
            None => self.fault.clear(),
        }
        Ok(match reading {
            Ok(Some(reading)) => reading,
            Ok(None) => self.end_of_drain().unwrap_or(Reading::Idle(PAUSE)),
            // What has been read so far is still checkpointed and published.
            Err(error) if error.is::<Hopeless>() => Reading::End { failure: Some(error.to_string()) },
            Err(error) => return Err(error).context(self.plan.name.clone()),
        })
    }

    fn seal(&mut self) {
        self.audit.seal();
    }

    fn halt(&mut self) {
        let Some(session) = self.session.take() else { return };
        self.failed_commits += session.failed_commits;
        if !session.leave() {
            let outcome = match self.stamp {
                Some(_) => "That does Weir no harm, but Flume would repeat events if it took over now",
                None => "The events since will be delivered again",
            };
            tracing::warn!("{}: Kafka's offsets are behind the last checkpoint. {outcome}", self.plan.name);
        }
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.audit.fault.ongoing().or_else(|| self.fault.ongoing())
    }

    fn lesser_fault(&self) -> Option<(String, Duration)> {
        self.session.as_ref()?.commit_fault.ongoing()
    }

    fn urgency(&self) -> Urgency {
        self.session.as_ref().map_or(Urgency::Never, Session::urgency)
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.session.as_mut().map(Session::progress).unwrap_or_default()
    }

    fn committed(&mut self, recorded: &Partitions) -> Result<()> {
        self.session.as_mut().map_or(Ok(()), |session| session.committed(recorded))
    }

    fn drain_goal(&self) -> Option<Ends> {
        Some(Ends {
            offsets: self.goal.as_ref()?.ends.clone(),
            topic_ids: self.audit.findings.lock().topic_ids.clone(),
        })
    }

    fn backlog(&self) -> u64 {
        let Some(session) = &self.session else { return 0 };
        let ends = &self.audit.findings.lock().ends;
        let behind = session
            .offsets()
            .into_iter()
            .filter_map(|(partition, next)| u64::try_from(ends.get(&partition)? - next).ok());
        behind.sum()
    }

    fn lag(&self) -> Lag {
        let of_group = self.audit.findings.lock().lag;
        // While its flow is down it has no share of the partitions.
        if self.session.is_some() { Lag { amount: self.backlog(), ..of_group } } else { of_group }
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let failed_commits = self.failed_commits + self.session.as_ref().map_or(0, |session| session.failed_commits);
        let counters = [("lost-offsets", self.lost_offsets), ("failed-kafka-commits", failed_commits)];
        counters.map(|(name, count)| (format!("{}.{name}", self.plan.name), count)).into()
    }
}
