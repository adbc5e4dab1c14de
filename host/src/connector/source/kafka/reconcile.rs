//! Decides where reading continues in a partition, when its position, Kafka's offsets and the log itself may disagree.
//!
//! A session reconciles each partition that it is assigned. A session that later finds an inconsistency releases its
//! partitions and ends, so that the next session reconciles them again.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use weir_core::fault::Fatal;
use weir_storage::manifest::{Reads, Stream};

use super::cluster::Cluster;
use super::commit_metadata::Commit;
use super::config::Kafka;
use super::epochs;
use super::history::{Comparison, History};
use super::partition::{Partition, topics_of};
use super::positions::{Divergence, Position, Positions};

/// What has been read and lost, for the next checkpoint and for the counters.
#[derive(Clone, Default)]
pub struct ReadsAndLosses {
    pub reads: Reads,
    pub lost_offsets: u64,
}

pub struct Reconciled {
    pub positions: Positions,
    /// The partitions that have no leader or no topic. Their positions are unchanged.
    pub unreachable: BTreeSet<Partition>,
    /// The partitions whose positions have no history, although the log has a record before the position.
    pub without_history: BTreeSet<Partition>,
    /// Why the agent must not go on.
    pub refusal: Option<String>,
    pub report: ReadsAndLosses,
}

/// Checks each position against the cluster. Nothing is stored, so the call can be repeated after an error. `is_shared`
/// says that the positions are from a shared ledger.
pub fn reconcile(
    plan: &Kafka,
    cluster: &Cluster,
    mut positions: Positions,
    is_shared: bool,
    mut report: ReadsAndLosses,
) -> Result<Reconciled> {
    let mut reachable = cluster.partitions()?.readable();
    reachable.retain(|partition| positions.contains_key(partition));
    let topics = topics_of(&reachable);
    let ids = cluster.topic_ids(&topics)?;
    // Read Kafka's offsets again, now that the partitions are claimed. Another agent may have moved on from a foreign
    // commit that was seen earlier, and adopting that commit would repeat events.
    let commits = if is_shared { cluster.commits(&reachable)? } else { Default::default() };
    let (starts, ends) = (cluster.earliest(&reachable)?, cluster.latest(&reachable)?);
    let (mut unreachable, mut without_history, mut refusal) = (BTreeSet::new(), BTreeSet::new(), None);
    ensure!(cluster.topic_ids(&topics)? == ids, "a topic has just been made again");
    for (partition, position) in &mut positions {
        let Some((&start, &end)) = starts.get(partition).zip(ends.get(partition)) else {
            unreachable.insert(partition.clone());
            continue;
        };
        if let Some(reason) = commits.get(partition).and_then(|commit| plan.outdated(partition, commit, position)) {
            bail!(Fatal(reason));
        }
        let mut reconciler = Reconciler { plan, partition, position, is_shared, report: &mut report };
        reconciler.follow_new_topic(ids.get(&partition.topic));
        if is_shared {
            reconciler.adopt_foreign_commit(commits.get(partition));
        }
        reconciler.follow_truncation(start, end)?;
        if reconciler.position.divergence.is_some() {
            refusal = Some(reconciler.refusal(end));
        } else {
            reconciler.skip_expired_records(start);
        }
        if position.history.is_empty() && position.next > start {
            without_history.insert(partition.clone());
        }
    }
    Ok(Reconciled { positions, unreachable, without_history, refusal, report })
}

/// Reconciles the position of one partition.
struct Reconciler<'a> {
    plan: &'a Kafka,
    partition: &'a Partition,
    position: &'a mut Position,
    is_shared: bool,
    report: &'a mut ReadsAndLosses,
}

impl Reconciler<'_> {
    fn follow_new_topic(&mut self, id: Option<&String>) {
        if self.position.is_in_other_topic_than(id) {
            let (source, partition, next) = (&self.plan.name, self.partition, self.position.next);
            tracing::warn!(
                "{source}: the topic of {partition} was made again, and is read from its start. \
                 Whatever the old one held from offset {next} on is gone"
            );
            self.record_loss(|reads, stream| {
                reads.lose_rest(stream, next.unsigned_abs(), "the topic was deleted and made again");
                reads.end(stream);
            });
            *self.position = self.reset_to(0);
        }
        self.position.topic_id = id.cloned().or(self.position.topic_id.take());
    }

    fn adopt_foreign_commit(&mut self, commit: Option<&Commit>) {
        match commit.filter(|commit| commit.is_foreign()) {
            Some(commit) if commit.overrides(self.position) => {
                let (source, partition, before, next) =
                    (&self.plan.name, self.partition, self.position.next, commit.offset);
                tracing::info!(
                    "{source}: adopting offset {next} of {partition}: Flume or a reset has moved it from {before}"
                );
                // A position with no history was set wrongly and never read from, so nothing was lost.
                if self.position.divergence.is_some() && !self.position.history.is_empty() {
                    self.note_truncation(next, &format!("Kafka's log was cut short, and a reset went on from {next}"));
                }
                *self.position = Position { adopted: commit.to_position().adopted, ..self.reset_to(next) };
            }
            Some(_) => {}
            None => self.position.adopted = None,
        }
    }

    /// Moves the position back if the log was truncated. The broker is asked only on suspicion, because the fetcher
    /// checks a position that has a last record.
    fn follow_truncation(&mut self, start: i64, end: i64) -> Result<()> {
        let Position { next, divergence, ref mut history, .. } = *self.position;
        history.last.take_if(|(offset, _)| *offset < start);
        let is_suspect = divergence.is_some() || next > end || (history.last.is_none() && next > start);
        if !is_suspect || divergence == Some(Divergence::Unlocated) {
            return Ok(());
        }
        let differing = history.last.map(|(offset, _)| offset).filter(|_| divergence.is_some());
        match history.compare(next, |epoch| epochs::end_of(self.plan, self.partition, epoch))? {
            Comparison::DivergesAt(offset) if differing.is_none_or(|differing| offset <= differing) => {
                self.go_back(offset)
            }
            // A new leader's high watermark may be behind its log for a moment.
            Comparison::Same if divergence.is_none() => {}
            Comparison::Unknown if divergence.is_none() && next <= end => {}
            _ => self.position.divergence = Some(Divergence::Unlocated),
        }
        Ok(())
    }

    fn go_back(&mut self, offset: i64) {
        let (source, partition, next) = (&self.plan.name, self.partition, self.position.next);
        let lost = (next - offset).unsigned_abs();
        tracing::error!(
            "{source}: Kafka has lost {lost} records of {partition}, offsets {offset} to {}, and any that followed. \
             The group was past those {lost}. Reading goes on from offset {offset}, where the log now has other records \
             (help: look for an unclean leader election, or a broker that has lost data)",
            next - 1
        );
        self.report.lost_offsets += lost;
        self.note_truncation(offset, &format!("Kafka cut the log back to offset {offset}"));
        let mut history = std::mem::take(&mut self.position.history);
        history.truncate(offset);
        *self.position = Position { history, ..self.reset_to(offset) };
    }

    fn note_truncation(&mut self, offset: i64, cause: &str) {
        let (next, is_shared) = (self.position.next, self.is_shared);
        self.record_loss(|reads, stream| {
            reads.lose_rest(stream, next.unsigned_abs(), cause);
            if is_shared {
                reads.truncate(stream, offset.unsigned_abs());
            }
        });
    }

    fn refusal(&self, end: i64) -> String {
        let (source, partition, next) = (&self.plan.name, self.partition, self.position.next);
        let symptom = match next > end {
            true => format!("ends at offset {end}, before our position {next}"),
            false => format!("no longer has the records that were read before offset {next}"),
        };
        format!(
            "{source}: {partition} {symptom}. Kafka has lost records, or the offset was set wrongly, and the broker \
             cannot say which of its records are new\n  help: say where to go on with `weir offsets reset --topic {} \
             --partition {} --to WHERE`. A time just before the loss, or `earliest`, skips nothing",
            partition.topic, partition.number
        )
    }

    fn skip_expired_records(&mut self, start: i64) {
        let (source, partition, next) = (&self.plan.name, self.partition, self.position.next);
        if !std::mem::take(&mut self.position.is_earliest) && next < start {
            tracing::error!(
                "{source}: Kafka's retention removed {} records of {partition}, offsets {next} to {}, before they were \
                 read (help: lengthen the topic's retention, or keep the flow from falling so far behind)",
                start - next,
                start - 1
            );
            self.report.lost_offsets += (start - next).unsigned_abs();
            let offsets = next.unsigned_abs()..start.unsigned_abs();
            self.record_loss(|reads, stream| reads.lose(stream, offsets, "Kafka's retention removed them"));
        }
        if next < start {
            (self.position.next, self.position.history) = (start, History::default());
        }
    }

    /// Returns a position at `next` in the same topic, with no history and one more reset.
    fn reset_to(&self, next: i64) -> Position {
        let Position { adopted, topic_id, resets, .. } = self.position.clone();
        Position { adopted, topic_id, resets: resets.saturating_add(1), ..Position::at(next) }
    }

    /// Records a loss. An unshared ledger records only losses and ends the stream after each, because other agents read
    /// the offsets in between.
    fn record_loss(&mut self, steps: impl FnOnce(&mut Reads, &Stream)) {
        let stream = self.position.stream(self.partition, self.is_shared);
        steps(&mut self.report.reads, &stream);
        if !self.is_shared {
            self.report.reads.end(&stream);
        }
    }
}
