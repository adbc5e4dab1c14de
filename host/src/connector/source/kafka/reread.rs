//! Reads stretches of Kafka partitions again, and checks that they hold the records that they held.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use weir_storage::manifest::Stretch;

use super::config::Kafka;
use super::partition::{Offsets, Partition};
use super::ranges::RangeReader;
use super::stretch::Locator;
use crate::connector::source::{Missing, Reading, Rereader, Take};

pub struct TopicRereader {
    reader: RangeReader,
    topics: HashMap<String, Topic>,
}

/// A topic as it is now. It has no partitions if it does not exist.
struct Topic {
    id: Option<String>,
    earliest: Offsets,
    latest: Offsets,
    retention: Option<i64>,
}

impl TopicRereader {
    pub fn new(plan: &Kafka) -> Self {
        Self { reader: RangeReader::new(plan), topics: HashMap::new() }
    }

    fn topic(&mut self, name: &str) -> Result<&Topic> {
        if !self.topics.contains_key(name) {
            let cluster = &self.reader.cluster;
            let partitions = cluster.partitions_of(name)?;
            let topic = Topic {
                id: cluster.topic_ids(&[name])?.remove(name),
                earliest: cluster.earliest(&partitions)?,
                latest: cluster.latest(&partitions)?,
                retention: cluster.retention(&[name]).unwrap_or_default().remove(name),
            };
            self.topics.insert(name.to_owned(), topic);
        }
        Ok(&self.topics[name])
    }

    /// Reads at most one stretch of each partition.
    fn read_together(&mut self, stretches: &BTreeMap<Partition, &Stretch>, take: Take) -> Result<()> {
        let range = |(partition, it): (&Partition, &&Stretch)| {
            (partition.clone(), it.start.cast_signed()..it.end.cast_signed())
        };
        self.reader.begin(stretches.iter().map(range).collect())?;
        let mut found = HashMap::<Partition, (u64, Option<(i64, u32)>)>::new();
        while self.reader.left() > 0 {
            let (reading, runs) = self.reader.next().or_else(|error| {
                // Retention may have reached the stretch meanwhile.
                self.topics.clear();
                stretches.values().try_for_each(|stretch| self.held_until(stretch).map(drop)).and(Err(error))
            })?;
            for run in runs {
                let (records, last) = found.entry(run.partition).or_default();
                (*records, *last) = (*records + run.records, run.last.or(*last));
            }
            if let Some(Reading::Events(batch, refused)) = reading {
                take(batch, refused)?;
            }
        }
        for (partition, stretch) in stretches {
            let ((records, last), events) = (found.remove(partition).unwrap_or_default(), stretch.events);
            let cause =
                format!("Kafka has {records} records there, and had {events}, so it has compacted or lost some");
            ensure!(records == events, Missing::all_of(stretch, cause));
            let is_same = parts_of(stretch)?.1.last.is_none_or(|known| Some(known) == last);
            ensure!(is_same, Missing::all_of(stretch, "other records have taken these offsets"));
        }
        Ok(())
    }
}

fn parts_of(stretch: &Stretch) -> Result<(Partition, Locator), Missing> {
    let partition =
        stretch.stream.rsplit_once('-').and_then(|(topic, number)| Some((topic.to_owned(), number.parse().ok()?)));
    let partition = partition.map(|(topic, number)| Partition { topic, number });
    let locator = Locator::deserialize(&stretch.to).ok().filter(|_| stretch.to.get("topicId").is_some());
    partition.zip(locator).ok_or_else(|| Missing::all_of(stretch, "the source then did not read Kafka"))
}

impl Rereader for TopicRereader {
    fn held_until(&mut self, stretch: &Stretch) -> Result<Option<i64>> {
        let (partition, locator) = parts_of(stretch)?;
        let topic = self.topic(&partition.topic)?;
        let [Some(earliest), Some(latest)] =
            [&topic.earliest, &topic.latest].map(|it| it.get(&partition).map(|it| it.unsigned_abs()))
        else {
            bail!(Missing::all_of(stretch, "the partition no longer exists"));
        };
        let is_same_topic = locator.topic_id.is_none() || locator.topic_id == topic.id;
        ensure!(is_same_topic, Missing::all_of(stretch, "the topic has been deleted, and created again"));
        let (start, end) = (stretch.start.max(latest), stretch.end.min(earliest));
        ensure!(earliest <= stretch.start, Missing { end, ..Missing::all_of(stretch, "Kafka has deleted them") });
        ensure!(
            latest >= stretch.end,
            Missing { start, ..Missing::all_of(stretch, "the partition now ends before them") }
        );
        Ok(stretch.from.as_i64().zip(topic.retention).map(|(time, retention)| time.saturating_add(retention)))
    }

    fn read(&mut self, stretches: &[&Stretch], take: Take) -> Result<()> {
        let mut together = BTreeMap::new();
        for &stretch in stretches {
            let (partition, _) = parts_of(stretch)?;
            if together.contains_key(&partition) {
                self.read_together(&std::mem::take(&mut together), take)?;
            }
            together.insert(partition, stretch);
        }
        self.read_together(&together, take)
    }
}
