//! The stretches of a source's streams that have been read, with all that the source needs to read them again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Unit;

/// Consecutive offsets of one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// A log's path, or a Kafka partition.
    pub stream: String,
    pub unit: Unit,
    pub start: u64,
    /// The offset after the last.
    pub end: u64,
    /// The events, and the input that the source itself refused.
    pub events: u64,
    /// What the source knew at the start and at the end, such as a topic's id or a log's fingerprints. Only the source
    /// understands these values.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub from: Value,
    pub to: Value,
}

/// Stretches in the order in which they began. A stretch that continues an earlier one is joined to it.
#[derive(Debug, Default)]
pub struct Stretches {
    /// Each stretch, after the key of its stream.
    all: Vec<(String, Stretch)>,
    latest: HashMap<String, usize>,
}

impl Stretches {
    /// `key` tells the stream from the source's other streams. Returns the place of the stretch that has the offsets.
    pub fn add(&mut self, key: String, stretch: Stretch) -> usize {
        let Some(&place) = self.latest.get(&key).filter(|&&place| self.all[place].1.end == stretch.start) else {
            self.latest.insert(key.clone(), self.all.len());
            self.all.push((key, stretch));
            return self.all.len() - 1;
        };
        let earlier = &mut self.all[place].1;
        let from = if earlier.events > 0 { earlier.from.take() } else { stretch.from };
        *earlier = Stretch { start: earlier.start, events: earlier.events + stretch.events, from, ..stretch };
        place
    }

    pub fn get(&self, place: usize) -> &Stretch {
        &self.all[place].1
    }

    pub fn streams(&self) -> usize {
        self.latest.len()
    }

    pub fn into_keyed(self) -> impl Iterator<Item = (String, Stretch)> {
        self.all.into_iter()
    }
}
