//! One membership of the consumer group, under one writer of the ledger: claiming partitions, reading them and
//! releasing them.
//!
//! A client that is wrong about a topic or a position is never corrected in place. The session ends, and the next
//! session has a new client.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use weir_core::failpoint::crash_point;
use weir_core::fault::{Fatal, Fault};
use weir_storage::ledger::{Update, Urgency};
use weir_storage::manifest::{Reads, Stretches};

use super::cluster::Cluster;
use super::commit_metadata::{Commits, LedgerRef, MetadataWriter};
use super::committer::Committer;
use super::config::Kafka;
use super::fetcher::{Fetched, Fetcher, Inconsistency, OffsetRange};
use super::initial_offsets::first_positions;
use super::member::{GroupMember, Rebalance};
use super::monitor::TopicSummaries;
use super::partition::{Offsets, Partition};
use super::positions::{Divergence, Position, Positions, Recorded, partitions_of};
use super::reconcile::{ReadsAndLosses, Reconciled, reconcile};
use super::stretch::Run;
use crate::connector::source::Reading;

const COMMIT_WAIT: Duration = Duration::from_secs(4);
/// Queries fail while leaders are elected, so failures are a fault only when they last this long.
const TOLERATED_FAILURES: Duration = Duration::from_secs(30);

enum Phase {
    Reading,
    /// Waiting for a checkpoint that claims these partitions. The positions are used only where the ledger has none.
    Claiming(Positions),
    /// The ledger has granted these partitions, at these positions.
    Claimed(Positions),
    /// Waiting for a checkpoint that releases these partitions.
    Releasing(Vec<Partition>),
    /// Every partition is released, and a new session must replace this session.
    Over,
}

pub struct Session {
    plan: Arc<Kafka>,
    cluster: Arc<Cluster>,
    /// Must be dropped before `member`, whose drop waits until the committer has let go of the client.
    committer: Committer,
    member: GroupMember,
    fetcher: Fetcher,
    metadata: MetadataWriter,
    topics: Vec<String>,
    /// Every topic that the session has subscribed to, as the topic was then.
    summaries: TopicSummaries,
    phase: Phase,
    /// When the session was last assigned partitions. `None` if it has released some since.
    assigned: Option<Instant>,
    owned: Positions,
    /// The owned partitions whose positions could not be checked against their logs.
    unreachable: BTreeSet<Partition>,
    /// The offsets in the checkpoint that is in progress, and whether that checkpoint ends the phase.
    pending: Option<(Commits, bool)>,
    urgency: Urgency,
    report: ReadsAndLosses,
    pub stretches: Stretches,
    unanswered_since: Option<Instant>,
    /// A lasting error of the client, which the source reports as its fault.
    pub problem: Option<String>,
}

impl Session {
    /// Without a shared ledger, Kafka's offsets are the only positions. Checkpoints then claim nothing from other
    /// agents, and mainly decide when to commit to Kafka.
    pub fn new(plan: &Arc<Kafka>, cluster: &Arc<Cluster>, ledger_ref: Option<LedgerRef>) -> Result<Self> {
        let member = GroupMember::new(plan)?;
        Ok(Self {
            plan: plan.clone(),
            cluster: cluster.clone(),
            committer: Committer::start(plan, member.consumer().clone())?,
            member,
            fetcher: Fetcher::new(cluster.clone())?,
            metadata: MetadataWriter::new(ledger_ref),
            topics: Vec::new(),
            summaries: TopicSummaries::new(),
            phase: Phase::Reading,
            assigned: None,
            owned: Positions::new(),
            unreachable: BTreeSet::new(),
            pending: None,
            urgency: Urgency::Never,
            report: ReadsAndLosses::default(),
            stretches: Stretches::default(),
            unanswered_since: None,
            problem: None,
        })
    }

    fn is_shared(&self) -> bool {
        self.metadata.ledger_ref().is_some()
    }

    /// Subscribes to the topics that the monitor has found. A changed topic ends the session, because the client would
    /// take minutes to notice new partitions, and keeps the leader epochs of a deleted topic.
    pub fn subscribe(&mut self, summaries: &TopicSummaries) -> Result<()> {
        if !matches!(self.phase, Phase::Reading) || summaries.is_empty() {
            return Ok(());
        }
        if summaries.iter().any(|(topic, summary)| self.summaries.get(topic).is_some_and(|known| known != summary)) {
            self.fetcher.inconsistency.get_or_insert(Inconsistency::Layout);
        } else if !summaries.keys().eq(&self.topics) {
            self.member.consumer().subscribe(&Vec::from_iter(summaries.keys().map(String::as_str)))?;
            self.topics = summaries.keys().cloned().collect();
            self.summaries.extend(summaries.clone());
        }
        Ok(())
    }

    pub fn offsets(&self) -> Offsets {
        self.owned.iter().map(|(partition, position)| (partition.clone(), position.next)).collect()
    }

    /// Whether the session has read its partitions up to these ends.
    pub fn has_reached(&self, ends: &Offsets) -> bool {
        let is_done = |(partition, position): (&Partition, &Position)| {
            ends.get(partition).is_none_or(|&end| position.adopted.is_none() && position.next >= end)
        };
        let is_settled = self.assigned.is_some() && matches!(self.phase, Phase::Reading);
        ends.is_empty() || (is_settled && self.owned.iter().all(is_done) && self.fetcher.has_compared(ends))
    }

    pub fn time_since_assignment(&self) -> Duration {
        self.assigned.map(|assigned| assigned.elapsed()).unwrap_or_default()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    /// Handles a rebalance or reads a batch. Returns `None` if there is nothing to read now. In a drain, nothing past
    /// `target` is read.
    pub fn step(&mut self, recorded: &Recorded, target: Option<&Offsets>) -> Result<Option<Reading>> {
        let rebalance = self.member.context().rebalance.lock().clone();
        let asked = match (&self.phase, rebalance) {
            (Phase::Claiming(_) | Phase::Releasing(_) | Phase::Over, _) => Ok(()),
            (Phase::Claimed(positions), _) => self.start_reading(positions.clone()),
            _ if self.fetcher.holds_any() => return self.read(target),
            _ if self.fetcher.inconsistency.is_some() => {
                self.record_inconsistency();
                self.release(partitions_of(&self.owned));
                Ok(())
            }
            (_, Some(Rebalance::Assign(partitions))) => self.claim(&partitions, recorded),
            (_, Some(Rebalance::Revoke(partitions))) => {
                self.release(partitions);
                Ok(())
            }
            (_, None) => return self.read(target),
        };
        match asked {
            Err(error) if error.is::<Fatal>() || error.is::<KafkaError>() => return Err(error),
            // A query that fails is repeated at the next step.
            Err(error) if self.unanswered_since.get_or_insert_with(Instant::now).elapsed() >= TOLERATED_FAILURES => {
                self.problem = Some(format!("{error:#}"));
            }
            Err(error) => tracing::debug!("{}: {error:#}", self.plan.name),
            Ok(()) => self.unanswered_since = None,
        }
        Ok(None)
    }

    fn claim(&mut self, partitions: &[Partition], recorded: &Recorded) -> Result<()> {
        let commits = self.cluster.commits(partitions)?;
        let mut positions = first_positions(partitions, &commits, recorded);
        let Some(ledger_ref) = self.metadata.ledger_ref() else {
            positions.values_mut().for_each(|position| position.adopted = None);
            return self.start_reading(positions);
        };
        if let Some(reason) = self.plan.other_ledger(&commits, ledger_ref) {
            bail!(Fatal(reason));
        }
        (self.phase, self.urgency) = (Phase::Claiming(positions), Urgency::Now);
        Ok(())
    }

    /// Reconciles the claimed positions, and answers the assignment with them.
    fn start_reading(&mut self, claimed: Positions) -> Result<()> {
        let Reconciled { positions, unreachable, without_history, refusal, report } =
            reconcile(&self.plan, &self.cluster, claimed.clone(), self.is_shared(), self.report.clone())?;
        let has_moved = |(partition, position): (&Partition, &Position)| position.resets != claimed[partition].resets;
        // A checkpoint is needed even if nothing moved, to put the ledger's name on these partitions in Kafka.
        self.urgency = self.urgency.max(if positions.iter().any(has_moved) { Urgency::Now } else { Urgency::Soon });
        self.owned.extend(positions.clone());
        self.unreachable.extend(unreachable);
        (self.phase, self.report) = (Phase::Reading, report);
        // The flow's last checkpoint records the refusal with the position.
        if let Some(reason) = refusal {
            bail!(Fatal(reason));
        }
        let start = |(it, position): (&Partition, _)| {
            (it.clone(), self.fetcher.add(it, position, !self.unreachable.contains(it), without_history.contains(it)))
        };
        self.member.accept(&positions.iter().map(start).collect())?;
        if !self.is_shared() {
            // Commit now. If this host crashed before its first checkpoint, no other host would know where to start.
            self.committer.commit(self.commits());
            self.note_commits(COMMIT_WAIT);
        }
        let names = Vec::from_iter(positions.keys().map(Partition::to_string)).join(", ");
        tracing::info!("{}: assigned {}", self.plan.name, if names.is_empty() { "no partition" } else { &names });
        (self.assigned, self.problem) = (Some(Instant::now()), None);
        Ok(())
    }

    fn release(&mut self, partitions: Vec<Partition>) {
        (self.phase, self.urgency, self.assigned) = (Phase::Releasing(partitions), Urgency::Now, None);
    }

    /// Marks the position, so that the partition's next owner asks the broker where the log diverges.
    fn record_inconsistency(&mut self) {
        match &self.fetcher.inconsistency {
            Some(Inconsistency::RecordDiffers(partition)) if let Some(position) = self.owned.get_mut(partition) => {
                position.divergence = Some(Divergence::Found);
            }
            Some(Inconsistency::RecordIsMissing(partition)) if let Some(position) = self.owned.get_mut(partition) => {
                position.history.last = None;
            }
            _ => {}
        }
    }

    fn read(&mut self, target: Option<&Offsets>) -> Result<Option<Reading>> {
        let fetched = self.fetcher.next(&self.plan, &self.member, target)?;
        self.note_commits(Duration::ZERO);
        match self.fetcher.error.take() {
            Some(error) => self.note_error(&error)?,
            None if fetched.is_some() => self.problem = None,
            None => {}
        }
        let Some(Fetched { reading, ranges, .. }) = fetched else { return Ok(None) };
        let is_shared = self.is_shared();
        for OffsetRange { run, history } in ranges {
            let Some(position) = self.owned.get_mut(&run.partition) else { continue };
            run.add_to(&mut self.stretches, position.topic_id.as_ref());
            let Run { partition, offsets, .. } = run;
            (position.next, position.history) = (offsets.end, history);
            if is_shared && !offsets.is_empty() {
                let offsets = offsets.start.unsigned_abs()..offsets.end.unsigned_abs();
                self.report.reads.read(&position.stream(&partition, true), offsets);
            }
        }
        self.urgency = self.urgency.max(Urgency::Usual);
        Ok(reading)
    }

    fn note_error(&mut self, error: &KafkaError) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let last_error = std::mem::take(&mut *self.member.context().last_error.lock());
        let last_error = if last_error.is_empty() { error.to_string() } else { last_error };
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => bail!(last_error),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                self.fetcher.inconsistency.get_or_insert(Inconsistency::Layout);
            }
            // Fail, because the client would skip the records that it could not decode.
            Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage) => {
                bail!(last_error)
            }
            // These errors heal by themselves, or else the monitor reports them.
            Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::OperationTimedOut)
            | Some(Code::PollExceeded | Code::UnknownTopicOrPartition | Code::NotCoordinator) => {
                tracing::debug!("{last_error}")
            }
            _ => self.problem = Some(last_error),
        }
        Ok(())
    }

    /// Leaves the group. Returns false if Kafka may lack the offsets of the last checkpoint.
    pub fn leave(mut self) -> bool {
        self.note_commits(COMMIT_WAIT);
        !self.committer.is_behind()
    }

    fn note_commits(&mut self, timeout: Duration) {
        while let Some(outcome) = self.committer.outcome(timeout) {
            let Ok(partitions) = outcome else {
                self.urgency = self.urgency.max(Urgency::Usual);
                continue;
            };
            for partition in &partitions {
                if self.owned.get_mut(partition).is_some_and(|position| position.adopted.take().is_some()) {
                    self.urgency = self.urgency.max(Urgency::Soon);
                }
            }
        }
    }

    pub fn urgency(&self) -> Urgency {
        self.urgency
    }

    pub fn commit_fault(&self) -> &Fault {
        &self.committer.fault
    }

    /// Returns the number of offsets that were lost, and the number of commits to Kafka that failed.
    pub fn counts(&self) -> [u64; 2] {
        [self.report.lost_offsets, self.committer.failures]
    }

    pub fn progress(&mut self, recorded: &Recorded) -> Vec<(String, Update)> {
        let update = |make: fn(_) -> Update| {
            move |(it, position): (&Partition, &Position)| (recorded.key(it), make(position.to_record()))
        };
        // A local ledger has no other owner to wait for, so each checkpoint claims and advances together.
        let mut updates = Vec::from_iter(self.owned.iter().filter(|_| !self.is_shared()).map(update(Update::Claim)));
        updates.extend(self.owned.iter().map(update(Update::Advance)));
        match &self.phase {
            Phase::Claiming(positions) => updates.extend(positions.iter().map(update(Update::Claim))),
            Phase::Releasing(partitions) => {
                updates.extend(partitions.iter().map(|it| (recorded.key(it), Update::Release)));
            }
            _ => {}
        }
        self.pending = Some((self.commits(), matches!(self.phase, Phase::Claiming(_) | Phase::Releasing(_))));
        self.urgency = Urgency::Never;
        updates
    }

    /// The offsets to commit to Kafka. Unreachable partitions are left out, because Kafka may have a foreign commit for
    /// them that has yet to be adopted.
    fn commits(&self) -> Commits {
        let reachable = self.owned.iter().filter(|(partition, _)| !self.unreachable.contains(partition));
        reachable.map(|(partition, position)| (partition.clone(), self.metadata.commit_for(position))).collect()
    }

    pub fn take_reads(&mut self) -> Reads {
        let mut reads = std::mem::take(&mut self.report.reads);
        for (partition, position) in self.owned.iter().filter(|_| self.is_shared()) {
            if !self.unreachable.contains(partition) && position.divergence.is_none() {
                reads.position(&position.stream(partition, true), position.next.unsigned_abs());
            }
        }
        reads
    }

    pub fn committed(&mut self, recorded: &Recorded) -> Result<()> {
        let Some((commits, ends_phase)) = self.pending.take() else { return Ok(()) };
        if self.committer.lacks(&commits) {
            crash_point("before-kafka-commit");
        }
        self.committer.commit(commits);
        if ends_phase && matches!(self.phase, Phase::Releasing(_)) {
            // Wait for the commit, because Kafka accepts it only until the rebalance goes on.
            self.note_commits(COMMIT_WAIT);
        }
        match &mut self.phase {
            Phase::Claiming(positions) if ends_phase => {
                for (partition, position) in positions.iter_mut() {
                    let Some(kept) = recorded.position(partition) else {
                        bail!(Fatal(format!("the ledger's position for {partition} is not an offset")));
                    };
                    *position = kept;
                }
                self.phase = Phase::Claimed(std::mem::take(positions));
            }
            Phase::Releasing(partitions) if ends_phase => {
                self.owned.retain(|partition, _| !partitions.contains(partition));
                self.unreachable.retain(|partition| !partitions.contains(partition));
                self.fetcher.remove(partitions);
                self.committer.forget(partitions);
                self.phase = if self.fetcher.inconsistency.is_some() { Phase::Over } else { Phase::Reading };
                self.member.accept_revocation()?;
            }
            _ => {}
        }
        Ok(())
    }
}
