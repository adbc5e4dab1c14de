//! Takes records from the client, and gives out only those that are known to follow the position in the same log.
//!
//! The client goes on at the same offsets in a topic that has been made again, and does not say so. So batches are
//! held until the brokers, asked after the batches were read, still give the topic's id. The client does not notice
//! either that a log was cut and has regrown before it started. So a partition is fetched from the last record that was
//! read of it, which must be the same. A position that was not reached by reading first learns the record before it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use weir_core::event::Batch;

use super::history::{History, checksum_of, epoch_of};
use super::member::Member;
use super::records::Batcher;
use super::topic_ids::TopicIds;
use super::worker::Worker;
use super::{Cluster, Kafka, Offsets, Partition, Position, epochs};
use crate::connector::source::Reading;

const WAIT: Duration = Duration::from_millis(50);
/// The brokers are asked for ids no more often than this, unless half as much is held as may be.
const ASK_EVERY: Duration = Duration::from_millis(100);
const MOST_BYTES: usize = 16 * Batch::TARGET_BYTES;
const MOST_BATCHES: usize = 64;
/// How long a drain waits for the record before a position, which compaction may have removed.
const ANCHOR_WAIT: Duration = Duration::from_secs(5);

/// A batch, and the offsets that it covers. With no reading, they were all markers of transactions, or aborted.
pub struct Fetched {
    pub reading: Option<Reading>,
    pub runs: Vec<Run>,
    bytes: usize,
}

pub struct Run {
    pub partition: Partition,
    pub offsets: Range<i64>,
    /// As it is after the run.
    pub history: History,
}

/// Why the client cannot be trusted to go on.
pub enum Doubt {
    /// A topic is not the one that it was, or a partition can be reached that could not.
    Layout,
    /// The last record that was read has another in its place.
    RecordDiffers(Partition),
    /// The records around it are not as they were, which compaction may explain.
    RecordIsMissing(Partition),
}

/// How far the client has got in a partition.
struct Cursor {
    next: i64,
    history: History,
    topic_id: Option<String>,
    is_reconciled: bool,
    /// The last record that was read has yet to come again.
    awaits_last: bool,
    /// Since when it has waited for the record before the position, which nothing has read for this ledger.
    awaits_anchor: Option<Instant>,
}

pub struct Fetcher {
    cursors: BTreeMap<Partition, Cursor>,
    /// Oldest first: the confirmed, those that the question under way is about, and the rest.
    held: VecDeque<Fetched>,
    confirmed: usize,
    asked: usize,
    asker: Worker<Vec<String>, Result<TopicIds>>,
    last_asked: Instant,
    markers_noted: Instant,
    /// Nothing more is fetched once there is one of these.
    pub doubt: Option<Doubt>,
    pub error: Option<KafkaError>,
}

impl Fetcher {
    pub fn new(cluster: Arc<Cluster>) -> Result<Self> {
        let ask = move |topics: Vec<String>| cluster.topic_ids(&Vec::from_iter(topics.iter().map(String::as_str)));
        Ok(Self {
            cursors: BTreeMap::new(),
            held: VecDeque::new(),
            confirmed: 0,
            asked: 0,
            asker: Worker::start("topic-ids", ask)?,
            last_asked: Instant::now(),
            markers_noted: Instant::now(),
            doubt: None,
            error: None,
        })
    }

    /// Returns the offset from which the client must fetch it.
    pub fn add(&mut self, partition: &Partition, position: &Position, is_reconciled: bool, is_unanchored: bool) -> i64 {
        let Position { next, history, topic_id, .. } = position.clone();
        let (last, awaits_anchor) = (history.last.map(|(offset, _)| offset), is_unanchored.then(Instant::now));
        let cursor = Cursor { next, history, topic_id, is_reconciled, awaits_last: last.is_some(), awaits_anchor };
        self.cursors.insert(partition.clone(), cursor);
        last.unwrap_or(next - i64::from(is_unanchored))
    }

    /// Only while nothing is held.
    pub fn remove(&mut self, partitions: &[Partition]) {
        self.cursors.retain(|partition, _| !partitions.contains(partition));
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether the record before each position has been found, in so far as it is before these ends.
    pub fn has_compared(&self, ends: &Offsets) -> bool {
        let is_awaited = |(partition, cursor): (&Partition, &Cursor)| {
            let anchor = cursor.awaits_anchor.filter(|since| since.elapsed() < ANCHOR_WAIT).map(|_| cursor.next - 1);
            let last = cursor.history.last.filter(|_| cursor.awaits_last).map(|(offset, _)| offset);
            anchor.or(last).zip(ends.get(partition)).is_some_and(|(offset, &end)| offset < end)
        };
        self.doubt.is_none() && self.held.is_empty() && !self.cursors.iter().any(is_awaited)
    }

    /// Waits briefly for a confirmed batch. A drain reads nothing past its `goal`.
    pub fn next(&mut self, plan: &Kafka, member: &Member, goal: Option<&Offsets>) -> Result<Option<Fetched>> {
        let until = Instant::now() + WAIT;
        loop {
            let may_fetch = self.doubt.is_none() && self.error.is_none() && !member.is_rebalancing();
            let may_fetch = may_fetch && !self.holds_share(0, 1);
            let patience = match self.confirmed {
                0 if self.held.is_empty() => until.saturating_duration_since(Instant::now()),
                0 => Duration::from_millis(1),
                _ => Duration::ZERO,
            };
            if may_fetch {
                self.fetch(plan, member, goal, patience);
                self.pass_markers(member, goal)?;
            }
            self.confirm(!may_fetch, if may_fetch { Duration::ZERO } else { patience });
            if self.confirmed > 0 {
                self.confirmed -= 1;
                return Ok(self.held.pop_front());
            }
            if Instant::now() >= until || (!may_fetch && self.held.is_empty()) {
                return Ok(None);
            }
        }
    }

    /// Whether the batches from this one on are one in `parts` of all that may be held.
    fn holds_share(&self, first: usize, parts: usize) -> bool {
        let batches = self.held.range(first..);
        batches.len() >= MOST_BATCHES / parts || batches.map(|it| it.bytes).sum::<usize>() >= MOST_BYTES / parts
    }

    fn fetch(&mut self, plan: &Kafka, member: &Member, goal: Option<&Offsets>, patience: Duration) {
        let (mut batcher, mut runs, started) = (Batcher::new(&plan.decoding), Vec::new(), Instant::now());
        let (consumer, mut polls) = (member.consumer(), 1..Batch::MAX_EVENTS);
        let mut next = consumer.poll(patience);
        // Records come in runs of one partition, which is looked up once for each.
        while let Some(Ok(first)) = &next {
            let (partition, run) = (Partition::of(first), (first.topic_ptr(), first.partition()));
            let (mut cursor, end) = (self.cursors.get_mut(&partition), end_in(goal, &partition));
            let (start, mut last) = (cursor.as_ref().map_or(0, |cursor| cursor.next), None);
            batcher.turn_to(partition.clone());
            let is_in_run = |it: &BorrowedMessage| (it.topic_ptr(), it.partition()) == run;
            while let Some(Ok(record)) = next.take_if(|it| it.as_ref().is_ok_and(is_in_run)) {
                match cursor.as_mut().map_or(Ok(Role::None), |cursor| cursor.take(&record, end)) {
                    Ok(Role::Next) => batcher.add(last.insert(record)),
                    Ok(Role::Anchor) => last = Some(record),
                    Ok(Role::None) => {}
                    Err(doubt) => self.doubt = Some(doubt(partition.clone())),
                }
                if self.doubt.is_none() && !batcher.is_full() {
                    next = polls.next().and_then(|_| consumer.poll(Duration::ZERO));
                }
            }
            if let Some((cursor, last)) = cursor.zip(last) {
                cursor.history.last = Some((last.offset(), checksum_of(&last)));
                runs.push(Run { partition, offsets: start..cursor.next, history: cursor.history.clone() });
            }
        }
        self.error = next.and_then(Result::err);
        if !runs.is_empty() {
            plan.timers.note_poll(Some(started.elapsed()));
            let (bytes, has_records) = (batcher.bytes(), runs.iter().any(|run| !run.offsets.is_empty()));
            self.held.push_back(Fetched { bytes, reading: has_records.then(|| batcher.finish()), runs });
        } else if self.held.is_empty() {
            plan.timers.note_poll(None);
        }
    }

    /// The markers of transactions and aborted records take offsets, and are never handed to us.
    fn pass_markers(&mut self, member: &Member, goal: Option<&Offsets>) -> Result<()> {
        if self.doubt.is_some() || member.is_rebalancing() || self.markers_noted.elapsed() < ASK_EVERY {
            return Ok(());
        }
        self.markers_noted = Instant::now();
        let mut runs = Vec::new();
        for (partition, reached, epoch) in epochs::positions_in(&member.consumer().position()?) {
            let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
            if let Err(doubt) = cursor.come_to(reached - 1, epoch) {
                self.doubt = Some(doubt(partition));
                break;
            }
            let offsets = cursor.next..reached.min(end_in(goal, &partition));
            let is_anchor = reached >= cursor.next && cursor.awaits_anchor.take().is_some();
            if is_anchor || !offsets.is_empty() {
                cursor.history.note_epoch(epoch, cursor.next - i64::from(is_anchor));
                cursor.next = cursor.next.max(offsets.end);
                runs.push(Run { partition, offsets: offsets.start..cursor.next, history: cursor.history.clone() });
            }
        }
        self.held.extend((!runs.is_empty()).then_some(Fetched { reading: None, runs, bytes: 0 }));
        Ok(())
    }

    fn confirm(&mut self, is_urgent: bool, patience: Duration) {
        let is_due = is_urgent || self.last_asked.elapsed() >= ASK_EVERY || self.holds_share(self.confirmed, 2);
        if self.asked == 0 && self.confirmed < self.held.len() {
            let topics =
                BTreeSet::from_iter(self.ids(self.held.len() - self.confirmed).map(|(topic, _)| topic.clone()));
            if topics.is_empty() {
                self.confirmed = self.held.len();
            } else if is_due {
                self.asker.request(topics.into_iter().collect());
                (self.asked, self.last_asked) = (self.held.len() - self.confirmed, Instant::now());
            }
        }
        let Some(answer) = self.asker.outcome(patience) else { return };
        let asked = std::mem::take(&mut self.asked);
        match answer {
            Ok(ids) if self.ids(asked).all(|(topic, id)| ids.get(topic) == Some(id)) => self.confirmed += asked,
            Ok(_) => {
                self.held.truncate(self.confirmed);
                self.doubt = Some(Doubt::Layout);
            }
            // It is asked again, and the audit reports why it fails.
            Err(_) => std::thread::sleep(WAIT),
        }
    }

    /// The topics and ids that this many batches after the confirmed ones rest on.
    fn ids(&self, batches: usize) -> impl Iterator<Item = (&String, &String)> {
        let runs = self.held.range(self.confirmed..self.confirmed + batches).flat_map(|batch| &batch.runs);
        runs.filter_map(|run| Some((&run.partition.topic, self.cursors.get(&run.partition)?.topic_id.as_ref()?)))
    }
}

fn end_in(goal: Option<&Offsets>, partition: &Partition) -> i64 {
    goal.map_or(i64::MAX, |goal| goal.get(partition).copied().unwrap_or(0))
}

type Checked<T> = Result<T, fn(Partition) -> Doubt>;

/// What a record is to its partition's cursor.
enum Role {
    /// It is to be delivered, and the cursor has passed it.
    Next,
    /// It is the one before the position, and only shows which log that is in.
    Anchor,
    None,
}

impl Cursor {
    fn take(&mut self, record: &BorrowedMessage, end: i64) -> Checked<Role> {
        let (offset, epoch) = (record.offset(), epoch_of(record));
        if self.awaits_anchor.take().is_some() && offset < self.next {
            self.history.note_epoch(epoch, offset);
            return Ok(Role::Anchor);
        }
        if let Some((last, checksum)) = self.history.last.filter(|_| self.is_reconciled) {
            if self.awaits_last && offset == last {
                self.awaits_last = false;
                return if checksum_of(record) == checksum { Ok(Role::None) } else { Err(Doubt::RecordDiffers) };
            }
            // Only markers were between the last record and the position, and epochs never go back.
            let is_misplaced = offset < self.next || epoch.is_some_and(|epoch| Some(epoch) < self.history.epoch());
            if offset > last && is_misplaced {
                return Err(Doubt::RecordIsMissing);
            }
        }
        self.come_to(offset, epoch)?;
        if !(self.next..end).contains(&offset) {
            return Ok(Role::None);
        }
        self.history.note_epoch(epoch, self.next);
        self.next = offset + 1;
        Ok(Role::Next)
    }

    /// The client has got to this offset, with no record before it that the cursor has not seen.
    fn come_to(&mut self, offset: i64, epoch: Option<i32>) -> Checked<()> {
        if !self.is_reconciled {
            return Err(|_| Doubt::Layout);
        }
        if self.awaits_last && self.history.last.is_some_and(|(last, _)| offset >= last) {
            // A log that goes on in the same epoch has not been cut.
            if epoch != self.history.epoch() {
                return Err(Doubt::RecordIsMissing);
            }
            self.awaits_last = false;
        }
        Ok(())
    }
}
