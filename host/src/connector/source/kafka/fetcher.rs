//! Takes records from the client, and passes on only those that are known to follow the position in the same log.
//!
//! The client misses two changes, so the fetcher checks for both:
//!
//! - If a topic is deleted and created again, the client silently continues at the same offsets. So each batch is held
//!   until the brokers, asked after the batch was read, still give the same topic id.
//! - A log may have been truncated and have regrown before the client started. So a partition is fetched from the last
//!   record that was read, and that record must be unchanged. A position that was not reached by reading has no last
//!   record, and first takes the preceding record as its last.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use weir_core::event::Batch;

use super::background::BackgroundCall;
use super::cluster::Cluster;
use super::config::Kafka;
use super::epochs;
use super::history::{History, checksum_of, epoch_of};
use super::member::GroupMember;
use super::partition::{Offsets, Partition};
use super::positions::Position;
use super::records::Batcher;
use super::stretch::Run;
use super::topic_ids::TopicIds;
use crate::connector::source::Reading;

const WAIT: Duration = Duration::from_millis(50);
/// Topic ids are requested no more often than this, unless the unconfirmed batches reach half of the limits below.
const ASK_EVERY: Duration = Duration::from_millis(100);
const MOST_BYTES: usize = 16 * Batch::TARGET_BYTES;
const MOST_BATCHES: usize = 64;
/// How long a drain waits for the record before a position, which compaction may have removed.
const PRECEDING_WAIT: Duration = Duration::from_secs(5);

/// A batch, and the offsets that it covers. `reading` is `None` if those offsets held only transaction markers or
/// aborted records.
pub struct Fetched {
    pub reading: Option<Reading>,
    pub ranges: Vec<OffsetRange>,
    bytes: usize,
}

/// Consecutive offsets of one partition.
pub struct OffsetRange {
    pub run: Run,
    /// The partition's history at the end of the range.
    pub history: History,
}

/// Why the client cannot be trusted to go on, so that the session must end.
pub enum Inconsistency {
    /// A topic or its partitions have changed, or an unreachable partition has become reachable.
    Layout,
    /// Another record is at the offset of the last record that was read.
    RecordDiffers(Partition),
    /// The last record that was read is gone, or the records around it have changed. Compaction may be the cause.
    RecordIsMissing(Partition),
}

/// How far the client has got in a partition.
struct Cursor {
    next: i64,
    history: History,
    topic_id: Option<String>,
    is_reconciled: bool,
    /// Whether the last record that was read has yet to be fetched again and compared.
    awaits_last: bool,
    /// When the cursor began to wait for the record before the position, if the position has no last record.
    awaits_preceding: Option<Instant>,
}

pub struct Fetcher {
    cursors: BTreeMap<Partition, Cursor>,
    /// The batches not yet passed on, oldest first. The first `confirmed` have had their topic ids confirmed. The next
    /// `asked` are covered by the request in progress.
    held: VecDeque<Fetched>,
    confirmed: usize,
    asked: usize,
    id_requests: BackgroundCall<Vec<String>, Result<TopicIds>>,
    last_asked: Instant,
    markers_noted: Instant,
    /// Nothing more is fetched once this field or `error` is set.
    pub inconsistency: Option<Inconsistency>,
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
            id_requests: BackgroundCall::start("topic-ids", ask)?,
            last_asked: Instant::now(),
            markers_noted: Instant::now(),
            inconsistency: None,
            error: None,
        })
    }

    /// Adds a partition, and returns the offset from which the client must fetch the partition.
    pub fn add(&mut self, partition: &Partition, position: &Position, is_reconciled: bool, lacks_history: bool) -> i64 {
        let Position { next, history, topic_id, .. } = position.clone();
        let (last, awaits_preceding) = (history.last.map(|(offset, _)| offset), lacks_history.then(Instant::now));
        let cursor = Cursor { next, history, topic_id, is_reconciled, awaits_last: last.is_some(), awaits_preceding };
        self.cursors.insert(partition.clone(), cursor);
        last.unwrap_or(next - i64::from(lacks_history))
    }

    /// Removes partitions. Call this only while no batch is held.
    pub fn remove(&mut self, partitions: &[Partition]) {
        self.cursors.retain(|partition, _| !partitions.contains(partition));
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether every partition's position has been checked against the log, as far as the record to compare is before
    /// `ends`.
    pub fn has_compared(&self, ends: &Offsets) -> bool {
        let is_awaited = |(partition, cursor): (&Partition, &Cursor)| {
            let preceding =
                cursor.awaits_preceding.filter(|since| since.elapsed() < PRECEDING_WAIT).map(|_| cursor.next - 1);
            let last = cursor.history.last.filter(|_| cursor.awaits_last).map(|(offset, _)| offset);
            preceding.or(last).zip(ends.get(partition)).is_some_and(|(offset, &end)| offset < end)
        };
        self.inconsistency.is_none() && self.held.is_empty() && !self.cursors.iter().any(is_awaited)
    }

    /// Waits briefly for a confirmed batch. In a drain, nothing past `target` is read.
    pub fn next(&mut self, plan: &Kafka, member: &GroupMember, target: Option<&Offsets>) -> Result<Option<Fetched>> {
        let until = Instant::now() + WAIT;
        loop {
            let may_fetch = self.inconsistency.is_none() && self.error.is_none() && !member.is_rebalancing();
            let may_fetch = may_fetch && !self.holds_share(0, 1);
            let timeout = match self.confirmed {
                0 if self.held.is_empty() => until.saturating_duration_since(Instant::now()),
                0 => Duration::from_millis(1),
                _ => Duration::ZERO,
            };
            if may_fetch {
                self.fetch(plan, member, target, timeout);
                self.skip_markers(member, target)?;
            }
            self.confirm(!may_fetch, if may_fetch { Duration::ZERO } else { timeout });
            if self.confirmed > 0 {
                self.confirmed -= 1;
                return Ok(self.held.pop_front());
            }
            if Instant::now() >= until || (!may_fetch && self.held.is_empty()) {
                return Ok(None);
            }
        }
    }

    /// Whether the held batches from index `first` on amount to at least `1 / parts` of either limit.
    fn holds_share(&self, first: usize, parts: usize) -> bool {
        let batches = self.held.range(first..);
        batches.len() >= MOST_BATCHES / parts || batches.map(|it| it.bytes).sum::<usize>() >= MOST_BYTES / parts
    }

    fn fetch(&mut self, plan: &Kafka, member: &GroupMember, target: Option<&Offsets>, timeout: Duration) {
        let (mut batcher, mut ranges, started) = (Batcher::new(&plan.decoding), Vec::new(), Instant::now());
        let (consumer, mut polls) = (member.consumer(), 1..Batch::MAX_EVENTS);
        let mut next = consumer.poll(timeout);
        // Records come in runs from one partition, so the partition is looked up once for each run.
        while let Some(Ok(first)) = &next {
            let (partition, key) = (Partition::of(first), (first.topic_ptr(), first.partition()));
            let (mut cursor, end) = (self.cursors.get_mut(&partition), end_in(target, &partition));
            let (mut run, mut last) = (Run::at(partition.clone(), cursor.as_ref().map_or(0, |it| it.next)), None);
            batcher.switch_to(partition.clone());
            let is_in_run = |it: &BorrowedMessage| (it.topic_ptr(), it.partition()) == key;
            while let Some(Ok(record)) = next.take_if(|it| it.as_ref().is_ok_and(is_in_run)) {
                match cursor.as_mut().map_or(Ok(RecordRole::None), |cursor| cursor.take(&record, end)) {
                    Ok(RecordRole::Next) => {
                        run.count(&record);
                        batcher.add(last.insert(record));
                    }
                    Ok(RecordRole::Preceding) => last = Some(record),
                    Ok(RecordRole::None) => {}
                    Err(inconsistency) => self.inconsistency = Some(inconsistency(partition.clone())),
                }
                if self.inconsistency.is_none() && !batcher.is_full() {
                    next = polls.next().and_then(|_| consumer.poll(Duration::ZERO));
                }
            }
            if let Some((cursor, last)) = cursor.zip(last) {
                cursor.history.last = Some((last.offset(), checksum_of(&last)));
                (run.offsets.end, run.last) = (cursor.next, cursor.history.last);
                ranges.push(OffsetRange { run, history: cursor.history.clone() });
            }
        }
        self.error = next.and_then(Result::err);
        if !ranges.is_empty() {
            plan.timers.note_poll(Some(started.elapsed()));
            let (bytes, has_records) = (batcher.bytes(), ranges.iter().any(|it| !it.run.offsets.is_empty()));
            self.held.push_back(Fetched { bytes, reading: has_records.then(|| batcher.finish()), ranges });
        } else if self.held.is_empty() {
            plan.timers.note_poll(None);
        }
    }

    /// Moves the cursors past transaction markers and aborted records, which take offsets but are never returned by a
    /// poll.
    fn skip_markers(&mut self, member: &GroupMember, target: Option<&Offsets>) -> Result<()> {
        if self.inconsistency.is_some() || member.is_rebalancing() || self.markers_noted.elapsed() < ASK_EVERY {
            return Ok(());
        }
        self.markers_noted = Instant::now();
        let mut ranges = Vec::new();
        for (partition, reached, epoch) in epochs::positions_in(&member.consumer().position()?) {
            let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
            if let Err(inconsistency) = cursor.come_to(reached - 1, epoch) {
                self.inconsistency = Some(inconsistency(partition));
                break;
            }
            let offsets = cursor.next..reached.min(end_in(target, &partition));
            let is_preceding = reached >= cursor.next && cursor.awaits_preceding.take().is_some();
            if is_preceding || !offsets.is_empty() {
                cursor.history.note_epoch(epoch, cursor.next - i64::from(is_preceding));
                cursor.next = cursor.next.max(offsets.end);
                let run = Run { offsets: offsets.start..cursor.next, ..Run::at(partition, 0) };
                ranges.push(OffsetRange { run, history: cursor.history.clone() });
            }
        }
        self.held.extend((!ranges.is_empty()).then_some(Fetched { reading: None, ranges, bytes: 0 }));
        Ok(())
    }

    /// Requests the topic ids for the unconfirmed batches when that is due, and applies an answer that arrives in time.
    fn confirm(&mut self, is_urgent: bool, timeout: Duration) {
        let is_due = is_urgent || self.last_asked.elapsed() >= ASK_EVERY || self.holds_share(self.confirmed, 2);
        if self.asked == 0 && self.confirmed < self.held.len() {
            let topics =
                BTreeSet::from_iter(self.ids(self.held.len() - self.confirmed).map(|(topic, _)| topic.clone()));
            if topics.is_empty() {
                self.confirmed = self.held.len();
            } else if is_due {
                self.id_requests.request(topics.into_iter().collect());
                (self.asked, self.last_asked) = (self.held.len() - self.confirmed, Instant::now());
            }
        }
        let Some(answer) = self.id_requests.outcome(timeout) else { return };
        let asked = std::mem::take(&mut self.asked);
        match answer {
            Ok(ids) if self.ids(asked).all(|(topic, id)| ids.get(topic) == Some(id)) => self.confirmed += asked,
            Ok(_) => {
                self.held.truncate(self.confirmed);
                self.inconsistency = Some(Inconsistency::Layout);
            }
            // The request is repeated later, and the monitor reports why the cluster is failing.
            Err(_) => std::thread::sleep(WAIT),
        }
    }

    /// Returns the topics and expected ids of the first `batches` unconfirmed batches.
    fn ids(&self, batches: usize) -> impl Iterator<Item = (&String, &String)> {
        let ranges = self.held.range(self.confirmed..self.confirmed + batches).flat_map(|batch| &batch.ranges);
        ranges.filter_map(|OffsetRange { run, .. }| {
            Some((&run.partition.topic, self.cursors.get(&run.partition)?.topic_id.as_ref()?))
        })
    }
}

fn end_in(target: Option<&Offsets>, partition: &Partition) -> i64 {
    target.map_or(i64::MAX, |target| target.get(partition).copied().unwrap_or(0))
}

type Checked<T> = Result<T, fn(Partition) -> Inconsistency>;

/// What a fetched record means to its partition's cursor.
enum RecordRole {
    /// The record must be delivered, and the cursor has moved past it.
    Next,
    /// The record is the one before the position, and serves only to identify the log.
    Preceding,
    None,
}

impl Cursor {
    fn take(&mut self, record: &BorrowedMessage, end: i64) -> Checked<RecordRole> {
        let (offset, epoch) = (record.offset(), epoch_of(record));
        if self.awaits_preceding.take().is_some() && offset < self.next {
            self.history.note_epoch(epoch, offset);
            return Ok(RecordRole::Preceding);
        }
        if let Some((last, checksum)) = self.history.last.filter(|_| self.is_reconciled) {
            if self.awaits_last && offset == last {
                self.awaits_last = false;
                return if checksum_of(record) == checksum {
                    Ok(RecordRole::None)
                } else {
                    Err(Inconsistency::RecordDiffers)
                };
            }
            // Only markers lay between the last record and the position, and epochs never decrease.
            let is_misplaced = offset < self.next || epoch.is_some_and(|epoch| Some(epoch) < self.history.epoch());
            if offset > last && is_misplaced {
                return Err(Inconsistency::RecordIsMissing);
            }
        }
        self.come_to(offset, epoch)?;
        if !(self.next..end).contains(&offset) {
            return Ok(RecordRole::None);
        }
        self.history.note_epoch(epoch, self.next);
        self.next = offset + 1;
        Ok(RecordRole::Next)
    }

    /// Notes that the client has reached `offset`, and that the cursor has seen every record before it.
    fn come_to(&mut self, offset: i64, epoch: Option<i32>) -> Checked<()> {
        if !self.is_reconciled {
            return Err(|_| Inconsistency::Layout);
        }
        if self.awaits_last && self.history.last.is_some_and(|(last, _)| offset >= last) {
            // A log that continues in the same epoch has not been truncated.
            if epoch != self.history.epoch() {
                return Err(Inconsistency::RecordIsMissing);
            }
            self.awaits_last = false;
        }
        Ok(())
    }
}
