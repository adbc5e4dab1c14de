//! A set of offsets, kept as a few ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Past this many, the two lowest ranges are joined, so that no stream can make a ledger grow without bound.
const MAX_SPANS: usize = 32;

/// Half-open ranges of offsets. The ranges are in order, and no two of them touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spans(Vec<(u64, u64)>);

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    /// The offset after the highest one in the set, or 0 if the set is empty.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |&(_, end)| end)
    }

    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        let (from, to) = (start, end);
        for touched in self.0.extract_if(.., |span| span.0 <= to && from <= span.1) {
            (start, end) = (start.min(touched.0), end.max(touched.1));
        }
        self.0.insert(self.0.partition_point(|span| span.0 < start), (start, end));
        if self.0.len() > MAX_SPANS {
            self.0[0].1 = self.0.remove(1).1;
        }
    }

    pub fn remove(&mut self, offsets: &Range<u64>) {
        if !offsets.is_empty() {
            let sides = |&(start, end): &(u64, u64)| [(start, end.min(offsets.start)), (start.max(offsets.end), end)];
            self.0 = self.0.iter().flat_map(sides).filter(|(start, end)| start < end).collect();
        }
    }

    /// The parts of the range that are in the set.
    pub fn within(&self, offsets: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let clip = move |span: Range<u64>| span.start.max(offsets.start)..span.end.min(offsets.end);
        self.ranges().map(clip).filter(|part| !part.is_empty())
    }

    pub fn without(mut self, other: &Self) -> Self {
        other.ranges().for_each(|offsets| self.remove(&offsets));
        self
    }
}

impl From<Range<u64>> for Spans {
    fn from(offsets: Range<u64>) -> Self {
        let mut spans = Self::default();
        spans.add(offsets);
        spans
    }
}
