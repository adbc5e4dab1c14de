//! A bounded backfill: a source that reads a Kafka source's topics between two bounds, and joins no group.
//!
//! Its ledger is its own. The bounds become offsets at the first start and are recorded, so a backfill that is run
//! again goes on where it stopped, and never reads further. The offsets that its tables have already are left out.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use weir_core::fault::Fatal;
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::{Reads, Stretch, Stretches};

use super::cluster::Cluster;
use super::config::Kafka;
use super::partition::{Offsets, Partition};
use super::positions::Position;
use super::ranges::RangeReader;
use super::stretch::Locator;
use crate::connector::source::{Description, Purpose, Reading, Source, SourcePlan, Start};

/// The name of the one position in the ledger.
const RANGES: &str = "ranges";

/// One end of a backfill, in every partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Earliest,
    Latest,
    Offset(i64),
    /// In milliseconds since the epoch.
    Time(i64),
}

#[derive(Clone)]
pub struct Backfill {
    pub kafka: Kafka,
    pub from: Bound,
    /// The first record that is not read.
    pub until: Bound,
    /// For each table that the source feeds, the stretches that have been read for it.
    pub in_tables: Vec<Vec<Stretch>>,
}

/// A range that is left to read of one partition. The ledger stores a list of these.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Left {
    topic: String,
    partition: i32,
    topic_id: Option<String>,
    offsets: Range<i64>,
}

struct BackfillSource {
    plan: Backfill,
    reader: RangeReader,
    left: Vec<Left>,
    is_changed: bool,
    reads: Reads,
    stretches: Stretches,
}

impl Bound {
    fn offsets(self, cluster: &Cluster, partitions: &[Partition]) -> Result<Offsets> {
        let mut earliest = cluster.earliest(partitions)?;
        Ok(match self {
            Self::Earliest => earliest,
            Self::Latest => cluster.latest(partitions)?,
            Self::Time(time) => cluster.at_time(partitions, time)?,
            Self::Offset(offset) => {
                let latest = cluster.latest(partitions)?;
                earliest
                    .iter_mut()
                    .zip(latest.values())
                    .for_each(|((_, first), &end)| *first = offset.max(*first).min(end));
                earliest
            }
        })
    }
}

impl Backfill {
    fn first_ranges(&self, cluster: &Cluster) -> Result<Vec<Left>> {
        let partitions = cluster.partitions()?.require_all()?;
        ensure!(!partitions.is_empty(), self.kafka.no_topic_matches());
        let ids = cluster.topic_ids(&super::partition::topics_of(&partitions))?;
        let (starts, ends) = (self.from.offsets(cluster, &partitions)?, self.until.offsets(cluster, &partitions)?);
        let earliest = cluster.earliest(&partitions)?;
        let is_cut = |(partition, start): &(&Partition, &i64)| match self.from {
            Bound::Offset(offset) => offset < earliest[partition],
            Bound::Time(_) => **start > 0 && **start == earliest[partition],
            _ => false,
        };
        if let Some((partition, start)) = starts.iter().find(is_cut) {
            let name = &self.kafka.name;
            tracing::warn!("{name}: Kafka has deleted the offsets of {partition} before {start}, so they are not read");
        }
        let (mut left, mut skipped) = (Vec::new(), 0);
        for ((partition, start), end) in starts.into_iter().zip(ends.into_values()) {
            let topic_id = ids.get(&partition.topic).cloned();
            let mut unread = self.in_tables.iter().map(|read| unread(start..end, read, &partition, topic_id.as_ref()));
            let ranges = unread.next().unwrap_or_else(|| std::iter::once(start..end).collect());
            ensure!(
                unread.all(|other| other == ranges),
                Fatal(format!(
                    "its tables have different parts of {partition} already\n  help: backfill one table at a time, with a second -f file that lists only its sink"
                ))
            );
            skipped += (end - start).max(0) - ranges.iter().map(|range| (range.end - range.start).max(0)).sum::<i64>();
            let Partition { topic, number } = partition;
            left.extend(ranges.into_iter().map(|offsets| Left {
                topic: topic.clone(),
                partition: number,
                topic_id: topic_id.clone(),
                offsets,
            }));
        }
        if skipped > 0 {
            tracing::info!(
                "{}: {skipped} of these offsets have been read for the table already, and are left out",
                self.kafka.name
            );
        }
        Ok(left)
    }
}

/// The parts of `wanted` that are in none of the stretches.
fn unread(
    mut wanted: Range<i64>,
    stretches: &[Stretch],
    partition: &Partition,
    topic_id: Option<&String>,
) -> Vec<Range<i64>> {
    let stream = partition.to_string();
    let is_same = |it: &&Stretch| {
        it.stream == stream && Locator::deserialize(&it.to).is_ok_and(|it| it.topic_id.as_ref() == topic_id)
    };
    let mut read =
        Vec::from_iter(stretches.iter().filter(is_same).map(|it| (it.start.cast_signed(), it.end.cast_signed())));
    read.sort_unstable();
    let mut parts = Vec::new();
    for (start, end) in read {
        parts.push(wanted.start..start.min(wanted.end));
        wanted.start = wanted.start.max(end);
    }
    parts.into_iter().chain([wanted]).filter(|part| !part.is_empty()).collect()
}

impl Left {
    fn partition(&self) -> Partition {
        Partition { topic: self.topic.clone(), number: self.partition }
    }
}

impl BackfillSource {
    /// Begins the first range that is left of each partition.
    fn begin(&mut self) -> Result<()> {
        self.left.retain(|left| !left.offsets.is_empty());
        self.reader.begin(self.left.iter().rev().map(|left| (left.partition(), left.offsets.clone())).collect())
    }
}

impl SourcePlan for Backfill {
    fn describe(&self) -> Description {
        self.kafka.describe()
    }

    fn open(&self, _: Purpose) -> Result<Box<dyn Source>> {
        let (reader, (left, is_changed, reads, stretches)) = (RangeReader::new(&self.kafka), Default::default());
        Ok(Box::new(BackfillSource { plan: self.clone(), reader, left, is_changed, reads, stretches }))
    }

    fn connect(&self) -> Result<String> {
        self.kafka.connect()
    }

    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        self.kafka.sample(most)
    }
}

impl Source for BackfillSource {
    fn rewind(&mut self, start: &Start) -> Result<()> {
        let (cluster, recorded) = (&self.reader.cluster, start.recorded.get(RANGES));
        let left =
            recorded.map_or_else(|| self.plan.first_ranges(cluster), |it| Ok(Vec::deserialize(&*it.position)?))?;
        let ids = cluster.topic_ids(&super::partition::topics_of(&Vec::from_iter(left.iter().map(Left::partition))))?;
        for Left { topic, topic_id, .. } in left.iter().filter(|left| !left.offsets.is_empty()) {
            ensure!(ids.get(topic) == topic_id.as_ref(), "the topic {topic} has been deleted since the backfill began");
        }
        (self.left, self.is_changed, self.reads, self.stretches) = (left, true, Reads::default(), Stretches::default());
        self.begin()
    }

    fn read(&mut self) -> Result<Reading> {
        if self.backlog() == 0 {
            return Ok(Reading::End { failure: None });
        }
        if self.reader.left() == 0 {
            self.begin()?;
        }
        let (reading, runs) = self.reader.next()?;
        for run in runs {
            let is_read =
                |left: &&mut Left| left.offsets.contains(&run.offsets.start) && left.partition() == run.partition;
            let Some(Left { topic_id, offsets, .. }) = self.left.iter_mut().find(is_read) else { continue };
            let mut stream =
                Position { topic_id: topic_id.clone(), ..Position::default() }.stream(&run.partition, true);
            // The offsets between two ranges are no gap.
            stream.key += &format!("..{}", offsets.end);
            self.reads.read(&stream, run.offsets.start.unsigned_abs()..run.offsets.end.unsigned_abs());
            run.add_to(&mut self.stretches, topic_id.as_ref());
            (offsets.start, self.is_changed) = (run.offsets.end, true);
        }
        Ok(reading.unwrap_or(Reading::Idle(Duration::ZERO)))
    }

    fn take_stretches(&mut self) -> Stretches {
        std::mem::take(&mut self.stretches)
    }

    fn fault(&self) -> Option<(String, Duration)> {
        None
    }

    fn urgency(&self) -> Urgency {
        if self.is_changed { Urgency::Usual } else { Urgency::Never }
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.is_changed = false;
        let left = serde_json::to_value(&self.left).expect("a range holds only numbers and text");
        let left = std::sync::Arc::new(left);
        [Update::Claim(left.clone()), Update::Advance(left)].map(|update| (RANGES.to_owned(), update)).into()
    }

    fn take_reads(&mut self) -> Reads {
        std::mem::take(&mut self.reads)
    }

    fn committed(&mut self, _: &Partitions) -> Result<()> {
        Ok(())
    }

    fn backlog(&self) -> u64 {
        self.left.iter().map(|left| left.offsets.end.saturating_sub(left.offsets.start).max(0).unsigned_abs()).sum()
    }

    fn counters(&self) -> Vec<(String, u64)> {
        Vec::new()
    }
}
