//! One membership of the group, under one writer: taking partitions on, reading them, and giving them back.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

use super::cluster::offsets_in;
use super::committer::Committer;
use super::member::{Member, Rebalance};
use super::positions::{Position, Positions, Setting, partitions_of};
use super::records::Batcher;
use super::stamp::metadata_without_ledger;
use super::topic_ids::TopicIds;
use super::{Kafka, Offsets, Partition, Stamp};
use crate::fault::Fault;
use crate::ledger::{self, Partitions, Update, Urgency};
use crate::source::{Hopeless, Reading};

const POLL_WAIT: Duration = Duration::from_millis(50);
const COMMIT_WAIT: Duration = Duration::from_secs(4);
/// Commits fail in every rebalance, which is no fault.
const TOLERATED_FAILURES: Duration = Duration::from_secs(60);

enum Phase {
    Reading,
    /// A partition's position may not be in its log.
    Astray,
    /// Waits for a checkpoint that claims these. Their positions count only where the ledger has none.
    Claiming(Positions),
    /// They are ours in the ledger, at these positions.
    Claimed(Positions),
    /// Waits for a checkpoint that gives these up.
    Releasing(Vec<Partition>),
}

pub struct Session {
    /// Dropped before the member, which waits for it to let go of the client.
    committer: Committer,
    member: Member,
    /// `None` if Kafka's offsets rule alone. Checkpoints then record nothing, and only say when to commit.
    stamp: Option<Stamp>,
    topics: Vec<String>,
    topic_ids: TopicIds,
    phase: Phase,
    /// When it last got partitions, unless it has had to give some back since.
    assigned: Option<Instant>,
    owned: Positions,
    /// The checkpoint under way has these offsets, and the flag says that it ends the phase.
    pending: Option<(Offsets, bool)>,
    /// What the ledger has, and what Kafka has confirmed.
    checkpointed: Offsets,
    confirmed: Offsets,
    urgency: Urgency,
    pub failed_commits: u64,
    failing_since: Option<Instant>,
    pub commit_fault: Fault,
    /// A lasting complaint of the client's.
    pub trouble: Option<String>,
}

impl Session {
    pub fn new(plan: &Kafka, stamp: Option<Stamp>) -> Result<Self> {
        let member = Member::new(plan)?;
        let metadata = stamp.as_ref().map_or_else(metadata_without_ledger, Stamp::to_string);
        Ok(Self {
            committer: Committer::start(member.consumer().clone(), metadata, plan.timers.clone())?,
            member,
            stamp,
            topics: Vec::new(),
            topic_ids: TopicIds::new(),
            phase: Phase::Reading,
            assigned: None,
            owned: Positions::new(),
            pending: None,
            checkpointed: Offsets::new(),
            confirmed: Offsets::new(),
            urgency: Urgency::Never,
            failed_commits: 0,
            failing_since: None,
            commit_fault: Fault::minor(&plan.name),
            trouble: None,
        })
    }

    pub fn subscribe(&mut self, topics: Vec<String>) -> Result<()> {
        if topics != self.topics && !topics.is_empty() && matches!(self.phase, Phase::Reading) {
            self.member.consumer().subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
            self.topics = topics;
        }
        Ok(())
    }

    /// The client would go on at the same offsets in a topic that has been made again.
    pub fn note_topic_ids(&mut self, ids: &TopicIds) {
        if *ids != self.topic_ids && matches!(self.phase, Phase::Reading) {
            self.topic_ids.clone_from(ids);
            if self.owned.iter().any(|(it, position)| position.is_in_other_topic_than(ids.get(&it.topic))) {
                self.phase = Phase::Astray;
            }
        }
    }

    pub fn offsets(&self) -> Offsets {
        self.owned.iter().map(|(partition, position)| (partition.clone(), position.next)).collect()
    }

    /// Whether it has read its share of the partitions up to these ends.
    pub fn has_reached(&self, ends: &Offsets) -> bool {
        let is_done = |(partition, position): (&Partition, &Position)| {
            position.adopted.is_none() && ends.get(partition).is_none_or(|&end| position.next >= end)
        };
        let is_settled = self.assigned.is_some() && matches!(self.phase, Phase::Reading);
        ends.is_empty() || (is_settled && self.owned.iter().all(is_done))
    }

    pub fn has_had_share_for(&self) -> Duration {
        self.assigned.map(|assigned| assigned.elapsed()).unwrap_or_default()
    }

    /// `None` when there is nothing to read now.
    pub fn step(&mut self, setting: &mut Setting) -> Result<Option<Reading>> {
        let rebalance = self.member.inbox().rebalance.lock().clone();
        // A question to the cluster that fails is asked again. The audit reports why.
        let asked = match (&self.phase, rebalance) {
            (Phase::Claiming(_) | Phase::Releasing(_), _) => Ok(()),
            (Phase::Claimed(positions), _) => self.take_on(positions.clone(), setting),
            (_, Some(Rebalance::Assign(partitions))) => self.claim(&partitions, setting),
            (_, Some(Rebalance::Revoke(partitions))) => {
                (self.phase, self.urgency, self.assigned) = (Phase::Releasing(partitions), Urgency::Now, None);
                Ok(())
            }
            (Phase::Astray, None) => self.find_the_way_back(setting),
            (Phase::Reading, None) => return self.poll(setting),
        };
        match asked {
            Err(error) if error.is::<Hopeless>() || error.is::<KafkaError>() => return Err(error),
            Err(error) => tracing::debug!("{}: {error:#}", setting.plan.name),
            Ok(()) => {}
        }
        Ok(None)
    }

    fn claim(&mut self, partitions: &[Partition], setting: &Setting) -> Result<()> {
        let positions = setting.first_positions(partitions, self.stamp.as_ref())?;
        if self.stamp.is_none() {
            return self.take_on(positions, setting);
        }
        (self.phase, self.urgency) = (Phase::Claiming(positions), Urgency::Now);
        Ok(())
    }

    fn take_on(&mut self, mut positions: Positions, setting: &Setting) -> Result<()> {
        let has_adopted = self.stamp.is_some() && setting.adopt_foreign_commits(&mut positions)?;
        if setting.follow_new_topics(&mut positions)? || has_adopted {
            self.urgency = Urgency::Now;
        }
        // A drain would take these for finished, before the client has said anything of them.
        let mut ahead = partitions_of(&positions);
        ahead.retain(|it| setting.goal.and_then(|goal| goal.get(it)).is_some_and(|&end| positions[it].next > end));
        setting.refuse_positions_past_the_end(&positions, &ahead)?;
        let starts: Offsets =
            positions.iter().map(|(partition, position)| (partition.clone(), position.next)).collect();
        self.member.accept(&starts)?;
        if self.stamp.is_none() && !starts.is_empty() {
            // Else a new group that crashed before its first checkpoint would start at a later end.
            self.committer.commit(starts);
            self.note_commits(COMMIT_WAIT);
        }
        let names: Vec<_> = positions.keys().map(Partition::to_string).collect();
        tracing::info!(
            "{}: assigned {}",
            setting.plan.name,
            if names.is_empty() { "no partition".to_owned() } else { names.join(", ") }
        );
        self.owned.extend(positions);
        // The next checkpoint puts the ledger's name on these partitions in Kafka.
        self.urgency = self.urgency.max(Urgency::Soon);
        (self.phase, self.assigned, self.trouble) = (Phase::Reading, Some(Instant::now()), None);
        Ok(())
    }

    fn find_the_way_back(&mut self, setting: &mut Setting) -> Result<()> {
        self.urgency = self.urgency.max(Urgency::Usual);
        let is_new = setting.follow_new_topics(&mut self.owned)?;
        setting.refuse_positions_past_the_end(&self.owned, &partitions_of(&self.owned))?;
        if !setting.skip_what_is_gone(&mut self.owned)? && !is_new {
            tracing::warn!(
                "{}: Kafka says that a log was cut short, and it has grown past our position again. Records that \
                 took the lost ones' offsets are not read (help: look for an unclean leader election)",
                setting.plan.name
            );
        }
        self.phase = Phase::Reading;
        Ok(self.member.restart(&self.offsets())?)
    }

    fn poll(&mut self, setting: &Setting) -> Result<Option<Reading>> {
        let mut batcher = Batcher::new(&setting.plan.decoding);
        let end_of =
            |partition: &Partition| setting.goal.map_or(i64::MAX, |goal| goal.get(partition).copied().unwrap_or(0));
        let started = Instant::now();
        let is_drained = setting.goal.is_some_and(|goal| self.has_reached(goal));
        let (consumer, mut polls) = (self.member.consumer(), 1..crate::event::Batch::MAX_EVENTS);
        let mut next = consumer.poll(if is_drained { Duration::ZERO } else { POLL_WAIT });
        // Records come in runs of one partition, which is looked up once for each.
        while let Some(Ok(first)) = next {
            let partition = Partition::of(&first);
            let (mut position, end) = (self.owned.get_mut(&partition), end_of(&partition));
            batcher.turn_to(partition);
            let mut take = |record: &BorrowedMessage| {
                if let Some(position) = position.as_mut().filter(|it| (it.next..end).contains(&record.offset())) {
                    position.next = record.offset() + 1;
                    batcher.add(record);
                }
                polls.next().filter(|_| !batcher.is_full()).and_then(|_| consumer.poll(Duration::ZERO))
            };
            next = take(&first);
            while let Some(Ok(record)) = &next
                && (record.topic_ptr(), record.partition()) == (first.topic_ptr(), first.partition())
            {
                next = take(record);
            }
        }
        let error = next.and_then(Result::err);
        setting.plan.timers.note_poll((!batcher.is_empty()).then(|| started.elapsed()));
        self.note_commits(Duration::ZERO);
        match error {
            Some(error) => self.note_error(&error)?,
            None if batcher.is_empty() && self.member.inbox().rebalance.lock().is_none() => {
                // The markers of transactions take offsets, and are never handed to us.
                for (partition, reached) in offsets_in(&self.member.consumer().position()?) {
                    let reached = reached.min(end_of(&partition));
                    if let Some(position) = self.owned.get_mut(&partition).filter(|position| position.next < reached) {
                        (position.next, self.urgency) = (reached, self.urgency.max(Urgency::Usual));
                    }
                }
            }
            None => self.trouble = None,
        }
        Ok((!batcher.is_empty()).then(|| batcher.finish()))
    }

    fn note_error(&mut self, error: &KafkaError) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let complaint = std::mem::take(&mut *self.member.inbox().complaint.lock());
        let complaint = if complaint.is_empty() { error.to_string() } else { complaint };
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => bail!(complaint),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => self.phase = Phase::Astray,
            // The client would go on after records that it could not decode.
            Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage) => {
                bail!(complaint)
            }
            // These heal by themselves, or the audit reports them.
            Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::OperationTimedOut)
            | Some(Code::PollExceeded | Code::UnknownTopicOrPartition | Code::NotCoordinator) => {
                tracing::debug!("{complaint}")
            }
            _ => self.trouble = Some(complaint),
        }
        Ok(())
    }

    /// Leaves the group. False if Kafka may lack the offsets of the last checkpoint.
    pub fn leave(mut self) -> bool {
        self.note_commits(COMMIT_WAIT);
        self.checkpointed.iter().all(|(partition, offset)| self.confirmed.get(partition) == Some(offset))
    }

    fn note_commits(&mut self, patience: Duration) {
        while let Some(outcome) = self.committer.outcome(patience) {
            let Ok(offsets) = outcome.inspect_err(|error| self.note_failed_commit(error)) else {
                self.urgency = self.urgency.max(Urgency::Usual);
                continue;
            };
            for partition in offsets.keys() {
                if self.owned.get_mut(partition).is_some_and(|position| position.adopted.take().is_some()) {
                    self.urgency = self.urgency.max(Urgency::Soon);
                }
            }
            self.confirmed.extend(offsets);
            self.failing_since = None;
            self.commit_fault.clear();
        }
    }

    fn note_failed_commit(&mut self, error: &impl std::fmt::Display) {
        tracing::debug!("a commit to Kafka failed: {error}");
        self.failed_commits += 1;
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= TOLERATED_FAILURES {
            self.commit_fault.raise(format!("Kafka's offsets fall behind, since its commits fail: {error}"));
        }
    }

    pub fn urgency(&self) -> Urgency {
        self.urgency
    }

    pub fn progress(&mut self) -> Vec<(String, Update)> {
        let update = |make: fn(_) -> Update| {
            move |(it, position): (&Partition, &Position)| (it.to_string(), make(position.to_record()))
        };
        let mut updates: Vec<_> = self.owned.iter().map(update(Update::Advance)).collect();
        match &self.phase {
            Phase::Claiming(positions) => updates.extend(positions.iter().map(update(Update::Claim))),
            Phase::Releasing(partitions) => {
                updates.extend(partitions.iter().map(|it| (it.to_string(), Update::Release)))
            }
            _ => {}
        }
        self.pending = Some((self.offsets(), matches!(self.phase, Phase::Claiming(_) | Phase::Releasing(_))));
        self.urgency = Urgency::Never;
        if self.stamp.is_some() { updates } else { Vec::new() }
    }

    pub fn committed(&mut self, recorded: &Partitions) -> Result<()> {
        let Some((offsets, ends_phase)) = self.pending.take() else { return Ok(()) };
        if offsets.iter().any(|(partition, offset)| self.confirmed.get(partition) != Some(offset)) {
            ledger::crash_point("before-kafka-commit");
            self.committer.commit(offsets.clone());
        }
        self.checkpointed = offsets;
        if ends_phase && matches!(self.phase, Phase::Releasing(_)) {
            // Kafka takes the commit only until the rebalance goes on.
            self.note_commits(COMMIT_WAIT);
        }
        match &mut self.phase {
            Phase::Claiming(positions) if ends_phase => {
                for (partition, position) in positions.iter_mut() {
                    let Some(kept) = Position::recorded(recorded, partition) else {
                        bail!(Hopeless(format!("the ledger's position for {partition} is not an offset")));
                    };
                    *position = kept;
                }
                self.phase = Phase::Claimed(std::mem::take(positions));
            }
            Phase::Releasing(partitions) if ends_phase => {
                self.owned.retain(|partition, _| !partitions.contains(partition));
                self.confirmed.retain(|partition, _| self.owned.contains_key(partition));
                self.checkpointed.retain(|partition, _| self.owned.contains_key(partition));
                self.phase = Phase::Reading;
                self.member.give_back()?;
            }
            _ => {}
        }
        Ok(())
    }
}
