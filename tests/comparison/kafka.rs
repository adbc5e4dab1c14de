//! Compares the Kafka sink and the Kafka channel with Flume's.

use rdkafka::message::{Header, OwnedHeaders};

use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::kafka::contents::Stored;
use crate::support::kafka::{Kafka, Topic};
use crate::support::process::Signal;
use crate::support::store::Store;

const EVENTS: usize = 300;

/// The topics that one of the two programs writes.
struct Outputs {
    /// The output of the program's sink.
    sunk: Topic,
    channel: Topic,
    /// The events that the program read from the other program's channel.
    relayed: Topic,
}

impl Outputs {
    fn new() -> Self {
        let [sunk, channel, relayed] = [7, 5, 3].map(|partitions| Kafka::shared().topic(partitions));
        Self { sunk, channel, relayed }
    }

    /// Builds the program's job. The job only writes to its own channel `c2`, and only reads the other program's
    /// channel `c3`.
    fn job(&self, input: &Topic, other: &Self) -> Job {
        let mut job = Job::reading(&input.clone().read_by(&self.sunk.group), Store::Local);
        job.consumer("session.timeout.ms", "60000");
        job.config.remove("sources.r1.interceptors").source("header.app", "app").source("channels", "c1 c2");
        job.config.set("channels", "c1 c2 c3").kafka_channel("c2", &self.channel).kafka_channel("c3", &other.channel);
        job.config.set("sinks", "k1 k2").kafka_sink("k1", "c1", &self.sunk).kafka_sink("k2", "c3", &self.relayed);
        for (key, value) in [
            ("timestampHeader", "timestamp"),
            ("header.app", "application"),
            ("header.offset", "was"),
            ("header.topic", "from"),
        ] {
            job.config.set(&format!("sinks.k1.{key}"), value).set(&format!("sinks.k2.{key}"), value);
        }
        job
    }
}

/// The topic's records, sorted. The partition of a record with no key is random, so it is left out.
fn comparable(topic: &Topic) -> Vec<Stored> {
    let placed =
        |record: Stored| Stored { partition: if record.key.is_some() { record.partition } else { -1 }, ..record };
    let mut records = Vec::from_iter(topic.contents().into_iter().map(placed));
    records.sort();
    records
}

#[test]
#[ignore = "needs Java"]
fn sinks_make_the_same_records_in_the_same_partitions_and_each_reads_the_others_channel() {
    let (input, of_flume, of_weir) = (Kafka::shared().topic(1), Outputs::new(), Outputs::new());
    for number in 0..EVENTS {
        let key = ["", "九江", "user-", "é"][number % 4].repeat(number % 7) + &number.to_string()[..number % 2];
        let body = [&b"\xff\x00"[..], number.to_string().as_bytes()].concat().repeat(number.min(40));
        let app = Header { key: if number % 3 == 0 { "other" } else { "app" }, value: Some("店") };
        let record = input.record(0).payload(&body[..]).timestamp(1_600_000_000_000 + number as i64);
        let record = record.headers(OwnedHeaders::new().insert(app));
        input.enqueue(if number % 10 == 9 { record } else { record.key(key.as_bytes()) });
    }
    input.flush();
    let (weir, flume_job) = (of_weir.job(&input, &of_flume), of_flume.job(&input, &of_weir));

    weir.drain();
    let mut flume = start_flume(&flume_job);
    let outputs = [&of_flume.sunk, &of_flume.channel, &of_flume.relayed];
    flume.wait_until("Flume to write everything", || outputs.iter().all(|topic| topic.size() >= EVENTS));
    flume.end_with(Signal::KILL);
    weir.drain();

    let expected = comparable(&of_flume.sunk);
    assert_eq!((expected.len(), expected.iter().map(|record| record.partition).max()), (EVENTS, Some(6)));
    assert_eq!(comparable(&of_weir.sunk), expected);
    assert_eq!(comparable(&of_weir.relayed), comparable(&of_flume.relayed));
    let unplaced =
        |records: Vec<Stored>| Vec::from_iter(records.into_iter().map(|it| (it.value, it.key, it.millis, it.headers)));
    assert_eq!(unplaced(comparable(&of_weir.relayed)), unplaced(expected));
    let places = |topic| {
        let mut places = Vec::from_iter(comparable(topic).into_iter().map(|record| (record.key, record.partition)));
        places.sort();
        places
    };
    assert_eq!(places(&of_weir.channel), places(&of_flume.channel));
}
