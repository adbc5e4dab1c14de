//! Records which offsets a file's events came from, and which guests transformed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, Lineage, Origin};

use super::FileEntry;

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
    pub(super) fn widen(&mut self, first: u64, last: u64, events: u64) {
        (self.first, self.last) = (self.first.min(first), self.last.max(last));
        self.events = self.events.saturating_add(events);
    }
}

impl LineageRun {
    /// Counts events of the batch. A stream's name is looked up only once for consecutive events of that stream.
    pub fn add(&mut self, batch: &Batch, origins: impl ExactSizeIterator<Item = Origin>) {
        self.events += origins.len() as u64;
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

    pub(super) fn cover(&mut self, stream: &str, first: u64, last: u64, events: u64) {
        match self.ranges.binary_search_by(|range| range.stream.as_str().cmp(stream)) {
            Ok(known) => self.ranges[known].widen(first, last, events),
            Err(_) if self.ranges.len() >= MAX_RANGES => {}
            Err(place) => self.ranges.insert(place, Range { stream: stream.to_owned(), first, last, events }),
        }
    }
}

/// The lineage runs of a file that is made out of these files: one run for each lineage. If the new file takes only
/// some of their events, its runs say where those events may have come from, and count the other events too.
pub fn inherit<'a>(files: impl IntoIterator<Item = &'a FileEntry>) -> Vec<LineageRun> {
    let (mut lineage_runs, mut places) = (Vec::new(), BTreeMap::new());
    for LineageRun { lineage, events, ranges } in files.into_iter().flat_map(|file| &file.lineage_runs) {
        let place = *places.entry(lineage).or_insert_with(|| {
            lineage_runs.push(LineageRun { lineage: lineage.clone(), ..LineageRun::default() });
            lineage_runs.len() - 1
        });
        let merged = &mut lineage_runs[place];
        merged.events = merged.events.saturating_add(*events);
        ranges.iter().for_each(|range| merged.cover(&range.stream, range.first, range.last, range.events));
    }
    lineage_runs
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
