//! Reads leader epochs through librdkafka, since rdkafka has no calls for them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rdkafka::bindings as native;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::cluster::{ClosingConsumer, DEADLINE};
use super::config::Kafka;
use super::partition::Partition;

const PAUSE: Duration = Duration::from_millis(10);

/// A client context that keeps the text of the last error.
#[derive(Default)]
struct LastError(Mutex<String>);

impl ClientContext for LastError {
    fn error(&self, _: KafkaError, reason: &str) {
        reason.clone_into(&mut self.0.lock());
    }
}

impl ConsumerContext for LastError {}

/// Returns the broker's latest epoch that is no later than `epoch`, and the offset at which that epoch ends. Returns
/// `None` if the broker is older than Kafka 2.1, or has not reached `epoch`.
///
/// librdkafka sends `OffsetForLeaderEpoch` only to check a seek, and gives the answer only in the text of an error. So
/// this function seeks to an offset that no log has.
pub fn end_of(plan: &Kafka, partition: &Partition, epoch: i32) -> Result<Option<(i32, i64)>> {
    let consumer = plan.non_member_config()?.create_with_context(LastError::default());
    let consumer: ClosingConsumer<LastError> =
        ClosingConsumer::new(consumer.context("cannot set up the Kafka client")?);
    let (started, mut list) = (Instant::now(), TopicPartitionList::new());
    list.add_partition_offset(&partition.topic, partition.number, Offset::End)?;
    consumer.assign(&list)?;
    let is_in_time = || {
        ensure!(started.elapsed() < DEADLINE, "cannot get the leader epochs of {partition} from Kafka in time");
        Ok(())
    };
    // A seek fails until the assignment has taken effect.
    while !seek_past_the_end(&consumer, partition, epoch)? {
        is_in_time()?;
        thread::sleep(PAUSE);
    }
    loop {
        let error = consumer.poll(PAUSE).and_then(Result::err);
        if error.and_then(|error| error.rdkafka_error_code()) == Some(RDKafkaErrorCode::AutoOffsetReset) {
            return Ok(answer_in(&consumer.context().0.lock()));
        }
        is_in_time()?;
    }
}

fn seek_past_the_end(consumer: &BaseConsumer<LastError>, partition: &Partition, epoch: i32) -> Result<bool> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&partition.topic, partition.number, Offset::Offset(i64::MAX / 2))?;
    // SAFETY: the list is ours alone, and has this one element.
    unsafe { native::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems, epoch) };
    let outcome = consumer.seek_partitions(list, DEADLINE);
    Ok(outcome.is_ok_and(|list| list.elements().iter().all(|element| element.error().is_ok())))
}

fn answer_in(reason: &str) -> Option<(i32, i64)> {
    let (end, rest) = reason.split_once("broker end offset is ")?.1.split_once(" (offset leader epoch ")?;
    let (epoch, end) = (rest.split_once(')')?.0.parse().ok()?, end.parse().ok()?);
    (epoch >= 0 && end >= 0).then_some((epoch, end))
}

/// Returns each partition in the list that has an offset, with the offset and its leader epoch.
pub fn positions_in(list: &TopicPartitionList) -> Vec<(Partition, i64, Option<i32>)> {
    let positions = list.elements().into_iter().enumerate().filter_map(|(index, element)| {
        let Offset::Offset(offset) = element.offset() else { return None };
        // SAFETY: the list is borrowed, and has an element at this index.
        let epoch = unsafe { native::rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems.add(index)) };
        let partition = Partition { topic: element.topic().to_owned(), number: element.partition() };
        Some((partition, offset, (epoch >= 0).then_some(epoch)))
    });
    positions.collect()
}
