//! Records which offsets a file's events came from, and which guests transformed them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, Lineage, Origin};

/// A lineage run lists at most this many streams, so that no source can make a file's entry grow without bound.
const MAX_RANGES: usize = 256;

/// The lowest and the highest offset of some events of one stream. Events between them may have gone elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(String, u64, u64, u64)", into = "(String, u64, u64, u64)")]
pub struct Range {
    /// A log's path, or a Kafka partition.
    pub stream: String,
    pub first: u64,
    pub last: u64,
    pub events: u64,
}

/// The events of a file that have one lineage.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LineageRun {
    pub lineage: Arc<Lineage>,
    pub events: u64,
    /// Sorted by the names of their streams. A transient source has no ranges.
    pub ranges: Vec<Range>,
}

impl Range {
    fn widen(&mut self, first: u64, last: u64, events: u64) {
        (self.first, self.last) = (self.first.min(first), self.last.max(last));
        self.events = self.events.saturating_add(events);
    }
}

impl LineageRun {
    /// Adds events of the batch to the ranges. A stream's name is looked up only once for consecutive events of it.
    pub(super) fn cover_events(&mut self, batch: &Batch, origins: impl Iterator<Item = Origin>) {
        if self.lineage.is_transient {
            return;
        }
        let mut origins = origins.peekable();
        while let Some(start) = origins.next() {
            let (mut first, mut last, mut events) = (start.offset, start.offset, 1);
            while let Some(Origin { offset, .. }) = origins.next_if(|origin| origin.stream == start.stream) {
                (first, last, events) = (first.min(offset), last.max(offset), events + 1);
            }
            self.cover(batch.stream(start), first, last, events);
        }
    }

    pub fn cover_all(&mut self, ranges: &[Range]) {
        ranges.iter().for_each(|range| self.cover(&range.stream, range.first, range.last, range.events));
    }

    fn cover(&mut self, stream: &str, first: u64, last: u64, events: u64) {
        match self.ranges.binary_search_by(|range| range.stream.as_str().cmp(stream)) {
            Ok(known) => self.ranges[known].widen(first, last, events),
            Err(_) if self.ranges.len() >= MAX_RANGES => {}
            Err(place) => self.ranges.insert(place, Range { stream: stream.to_owned(), first, last, events }),
        }
    }
}

impl From<(String, u64, u64, u64)> for Range {
    fn from((stream, first, last, events): (String, u64, u64, u64)) -> Self {
        Self { stream, first, last, events }
    }
}

impl From<Range> for (String, u64, u64, u64) {
    fn from(Range { stream, first, last, events }: Range) -> Self {
        (stream, first, last, events)
    }
}
