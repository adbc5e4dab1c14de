//! Reads given ranges of offsets without joining the group, for a redo and for a bounded backfill.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};
use weir_core::event::Batch;

use super::cluster::{self, Cluster};
use super::config::Kafka;
use super::epochs;
use super::history::checksum_of;
use super::partition::{Offsets, Partition};
use super::records::Batcher;
use super::stretch::Run;
use crate::connector::source::Reading;

const WAIT: Duration = Duration::from_millis(20);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct RangeReader {
    plan: Kafka,
    pub cluster: Cluster,
    /// What is left to read of each partition. No range is empty.
    left: BTreeMap<Partition, Range<i64>>,
    last_progress: Instant,
}

impl RangeReader {
    pub fn new(plan: &Kafka) -> Self {
        Self {
            plan: plan.clone(),
            cluster: Cluster::as_reader(plan),
            left: BTreeMap::new(),
            last_progress: Instant::now(),
        }
    }

    /// Gives up what is left, and begins these ranges.
    pub fn begin(&mut self, mut ranges: BTreeMap<Partition, Range<i64>>) -> Result<()> {
        ranges.retain(|_, range| !range.is_empty());
        let starts: Offsets = ranges.iter().map(|(partition, range)| (partition.clone(), range.start)).collect();
        let (consumer, list) = (self.cluster.consumer()?, cluster::list(&starts)?);
        consumer.assign(&list)?;
        consumer.resume(&list)?;
        (self.left, self.last_progress) = (ranges, Instant::now());
        Ok(())
    }

    /// How many offsets are still to be read.
    pub fn left(&self) -> u64 {
        self.left.values().map(|range| range.end.abs_diff(range.start)).sum()
    }

    /// Waits briefly for a batch. Also returns the offsets that have been passed, some of which may have no record.
    pub fn next(&mut self) -> Result<(Option<Reading>, Vec<Run>)> {
        let (consumer, mut batcher, mut runs) =
            (self.cluster.consumer()?, Batcher::new(&self.plan.decoding), Vec::new());
        let (mut next, mut polls) = (consumer.poll(WAIT), 1..Batch::MAX_EVENTS);
        while let Some(Ok(first)) = &next {
            let (partition, key) = (Partition::of(first), (first.topic_ptr(), first.partition()));
            let mut unwanted = 0..0;
            let left = self.left.get_mut(&partition).unwrap_or(&mut unwanted);
            let (mut run, mut last) = (Run::at(partition.clone(), left.start), None);
            batcher.switch_to(partition);
            let is_in_run = |it: &BorrowedMessage| (it.topic_ptr(), it.partition()) == key;
            while let Some(Ok(record)) = next.take_if(|it| it.as_ref().is_ok_and(is_in_run)) {
                let is_wanted = left.contains(&record.offset());
                left.start = (record.offset() + 1).clamp(left.start, left.end);
                if is_wanted {
                    run.count(&record);
                    batcher.add(last.insert(record));
                }
                next = polls.next().filter(|_| !batcher.is_full()).and_then(|_| consumer.poll(Duration::ZERO));
            }
            (run.offsets.end, run.last) = (left.start, last.map(|last| (last.offset(), checksum_of(&last))));
            runs.extend((!run.offsets.is_empty()).then_some(run));
        }
        if let Some(Err(error)) = next {
            check(&error)?;
        }
        // Transaction markers and aborted records take offsets, and are never returned.
        for (partition, reached, _) in
            if runs.is_empty() { Vec::from_iter(epochs::positions_in(&consumer.position()?)) } else { Vec::new() }
        {
            if let Some(left) = self.left.get_mut(&partition).filter(|left| reached > left.start) {
                runs.push(Run { offsets: left.start..reached.min(left.end), ..Run::at(partition, 0) });
                left.start = reached.min(left.end);
            }
        }
        let mut done = TopicPartitionList::new();
        self.left
            .extract_if(.., |_, left| left.is_empty())
            .for_each(|(it, _)| _ = done.add_partition(&it.topic, it.number));
        if done.count() > 0 {
            consumer.pause(&done)?;
        }
        match self.left.first_key_value() {
            _ if !runs.is_empty() => self.last_progress = Instant::now(),
            Some((partition, left)) if self.last_progress.elapsed() >= LONGEST_SILENCE => {
                bail!(
                    "Kafka does not send offset {} of {partition} (help: check the brokers, and run this again)",
                    left.start
                )
            }
            _ => {}
        }
        Ok((runs.iter().any(|run| run.records > 0).then(|| batcher.finish()), runs))
    }
}

/// Fails unless the error heals by itself.
fn check(error: &KafkaError) -> Result<()> {
    match error.rdkafka_error_code() {
        Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::OperationTimedOut) => Ok(()),
        _ => bail!("cannot read from Kafka: {error}"),
    }
}
