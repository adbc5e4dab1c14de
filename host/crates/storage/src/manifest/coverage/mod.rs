//! What a ledger knows of one source's streams: which offsets have been read, and which never will be.
//!
//! - From a stream's first offset up to its position, each offset is either read or in a gap. A commit that moves a
//!   position past unread offsets records a gap, and a commit that reads an offset again records a repeat.
//! - The record grows with the streams that the source still has, and not with all the streams that it ever had.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_core::ids::random_name;

use super::reads::Step;
use super::{Gap, GapKind, Reads, SourceEntry, Spans, Stream, StreamEntry, Unit, now};

/// How many of the latest gaps a ledger keeps for the tables' manifests. A gap that is dropped before it reaches a
/// manifest is still counted.
const KEPT_GAPS: usize = 64;
/// How many of its first streams a ledger keeps after they have ended. If the ledger took over from another ledger,
/// these are the streams in which the two meet.
const FIRST_STREAMS: u64 = 32;
/// If a source lets the ledger forget idle streams, the ledger keeps this many besides the first: those read last.
const RECENT_STREAMS: usize = 64;
/// The most streams that a source's manifest entry lists.
const LISTED_STREAMS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// The id that the ledger had at the last change.
    ledger: String,
    /// The time of the last change, or the former revision plus one if that is higher. Using the time lets the revision
    /// rise past its old values after a ledger is restored from an older copy.
    revision: u64,
    /// By the stream's key.
    streams: BTreeMap<String, Covered>,
    streams_met: u64,
    /// The latest gaps, oldest first, each with its stream's key.
    gaps: Vec<(String, Gap)>,
    gaps_found: u64,
    /// How many of `gaps_found` were found while the ledger had an earlier id.
    gaps_inherited: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Covered {
    name: String,
    /// A digest of [`Stream::identity`].
    identity: Option<String>,
    unit: Unit,
    /// How many streams the ledger had met before this one.
    number: u64,
    /// The revision at which the stream was first met, or last read.
    revision: u64,
    first: u64,
    read: Spans,
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    lost: Spans,
    /// The offsets that the manifest entry leaves out. They were read either under an earlier id of the ledger, which
    /// has its own entry, or before the ledger forgot the stream as idle.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    inherited: Spans,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_ended: bool,
}

/// One stream, while a checkpoint's steps are applied to it.
struct Recording<'a> {
    coverage: &'a mut Coverage,
    source: &'a str,
    key: &'a str,
    stream: Covered,
}

impl Coverage {
    /// The coverage after one checkpoint's reads, or `None` if they change nothing. No checkpoint may be applied twice.
    pub fn after(&self, reads: &Reads, ledger: &str, source: &str) -> Option<Self> {
        let mut next = Self { revision: self.revision.saturating_add(1).max(now().unsigned_abs()), ..self.clone() };
        if next.ledger != ledger {
            next.streams.values_mut().for_each(|stream| stream.inherited = stream.read.clone());
            (next.ledger, next.gaps_inherited) = (ledger.to_owned(), next.gaps_found);
        }
        for (key, (stream, steps)) in &reads.streams {
            let stream = next.take_stream(stream, steps);
            let mut recording = Recording { coverage: &mut next, source, key, stream };
            steps.iter().for_each(|step| recording.apply(step));
            let stream = recording.stream;
            next.streams.insert(key.clone(), stream);
        }
        next.streams.retain(|key, stream| {
            stream.has_ended |= reads.names_every_stream && !reads.streams.contains_key(key);
            !stream.has_ended || (stream.number < FIRST_STREAMS && stream.identity.is_some())
        });
        if reads.resumes_streams {
            next.forget_idle_streams();
        }
        let is_same =
            (&next.streams, &next.gaps, next.gaps_inherited) == (&self.streams, &self.gaps, self.gaps_inherited);
        (!is_same).then_some(next)
    }

    fn take_stream(&mut self, Stream { key, name, identity, unit }: &Stream, steps: &[Step]) -> Covered {
        let known = self.streams.remove(key).filter(|stream| !stream.has_ended).unwrap_or_else(|| {
            let first = steps.iter().find_map(Step::start).unwrap_or(0);
            self.streams_met = self.streams_met.saturating_add(1);
            let read = if let Some(Step::Resumed(offset)) = steps.first() { 0..*offset } else { 0..0 };
            let (number, revision, read) = (self.streams_met - 1, self.revision, Spans::from(read));
            Covered { number, revision, first, inherited: read.clone(), read, ..Covered::default() }
        });
        let identity = identity.as_ref().map(|identity| format!("{:.16x}", Sha256::digest(identity)));
        Covered { name: name.clone(), identity, unit: *unit, ..known }
    }

    /// A stream with a gap is kept, since the gap may yet be filled.
    fn forget_idle_streams(&mut self) {
        let has_gap = |key: &String| self.gaps.iter().any(|(of, _)| of == key);
        let others = self.streams.iter().filter(|(key, stream)| stream.number >= FIRST_STREAMS && !has_gap(key));
        let mut others = Vec::from_iter(others.map(|(key, it)| (Reverse((it.revision, it.number)), key.clone())));
        others.sort_unstable();
        others.iter().skip(RECENT_STREAMS).for_each(|(_, key)| drop(self.streams.remove(key)));
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The gaps and repeats that are new or changed since the `earlier` state, each with a flag that is true if it is
    /// new.
    pub fn gaps_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a Gap, bool)> {
        let first_new = self.gaps.len().saturating_sub(self.gaps_found_since(earlier) as usize);
        let gaps = self.gaps.iter().enumerate().filter(|(_, gap)| !earlier.gaps.contains(gap));
        gaps.map(move |(place, (_, gap))| (gap, place >= first_new))
    }

    /// How many gaps and repeats have been found since the `earlier` state, including those that are no longer kept.
    pub fn gaps_found_since(&self, earlier: &Self) -> u64 {
        self.gaps_found.saturating_sub(earlier.gaps_found)
    }

    /// The source's entry for a table's manifest. It lists the first streams, and then the streams that were read last.
    pub fn to_entry(&self, source: &str) -> SourceEntry {
        let mut streams = Vec::from_iter(self.streams.values().filter(|stream| stream.identity.is_some()));
        streams.sort_by_key(|stream| (stream.number >= FIRST_STREAMS, Reverse(stream.revision)));
        let entry = |stream: &Covered| StreamEntry {
            name: stream.name.clone(),
            identity: stream.identity.clone().unwrap_or_default(),
            unit: stream.unit,
            start: stream.first,
            end: stream.first.max(stream.read.end()).max(stream.lost.end()),
            read: stream.read.clone().without(&stream.inherited),
        };
        SourceEntry {
            ledger: self.ledger.clone(),
            source: source.to_owned(),
            revision: self.revision,
            gaps: self.gaps_found.saturating_sub(self.gaps_inherited),
            streams: streams.into_iter().take(LISTED_STREAMS).map(entry).collect(),
        }
    }
}

impl Recording<'_> {
    fn apply(&mut self, step: &Step) {
        match step {
            Step::Resumed(_) => {}
            Step::Read(offsets) => self.read(offsets),
            Step::Position(offset) => self.reach(*offset),
            Step::Lost { start, end: Some(end), cause } => self.lose(*start..*end, cause),
            Step::Lost { start, end: None, cause } => {
                if !self.own_gaps(GapKind::Gap).any(|gap| (gap.start, gap.end) == (*start, None)) {
                    self.record(GapKind::Gap, *start, None, cause);
                }
            }
            Step::Truncated(offset) => {
                let Covered { first, read, lost, inherited, .. } = &mut self.stream;
                [read, lost, inherited].into_iter().for_each(|spans| spans.remove(&(*offset..u64::MAX)));
                *first = (*first).min(*offset);
            }
            Step::Ended => self.stream.has_ended = true,
        }
    }

    fn read(&mut self, offsets: &Range<u64>) {
        self.reach(offsets.start);
        for Range { start, end } in Vec::from_iter(self.stream.read.within(offsets.clone())) {
            let going_on = self.own_gaps(GapKind::Repeat).last().filter(|repeat| repeat.end == Some(start));
            match going_on {
                Some(repeat) => (repeat.end, repeat.revision) = (Some(end), repeat.revision.saturating_add(1)),
                None => self.record(GapKind::Repeat, start, Some(end), "its position was moved back"),
            }
        }
        // A position that was moved forward by mistake, and then back, leaves no gap.
        for refilled in Vec::from_iter(self.stream.lost.within(offsets.clone())) {
            for gap in self.own_gaps(GapKind::Gap).filter(|gap| refilled.contains(&gap.start)) {
                gap.start = gap.end.map_or(gap.start, |end| end.min(refilled.end));
                gap.revision = gap.revision.saturating_add(1);
            }
        }
        let stream = &mut self.stream;
        stream.lost.remove(offsets);
        stream.read.add(offsets.clone());
        (stream.first, stream.revision) = (stream.first.min(offsets.start), self.coverage.revision);
    }

    fn reach(&mut self, offset: u64) {
        self.lose(self.stream.first..offset, "its position was moved past them, as by an edit, a reset or Flume");
    }

    fn lose(&mut self, offsets: Range<u64>, cause: &str) {
        for missed in Spans::from(offsets).without(&self.stream.read).without(&self.stream.lost).ranges() {
            self.record(GapKind::Gap, missed.start, Some(missed.end), cause);
            self.stream.lost.add(missed);
        }
    }

    fn own_gaps(&mut self, kind: GapKind) -> impl Iterator<Item = &mut Gap> {
        let key = self.key;
        self.coverage.gaps.iter_mut().filter(move |(of, gap)| of == key && gap.kind == kind).map(|(_, gap)| gap)
    }

    fn record(&mut self, kind: GapKind, start: u64, end: Option<u64>, cause: &str) {
        let Coverage { ledger, gaps, gaps_found, .. } = &mut *self.coverage;
        let gap = Gap {
            id: random_name(),
            revision: 0,
            at: now(),
            kind,
            ledger: ledger.clone(),
            source: self.source.to_owned(),
            stream: self.stream.name.clone(),
            unit: self.stream.unit,
            start,
            end,
            cause: cause.to_owned(),
        };
        gaps.push((self.key.to_owned(), gap));
        gaps.drain(..gaps.len().saturating_sub(KEPT_GAPS));
        *gaps_found = gaps_found.saturating_add(1);
    }
}

#[cfg(test)]
mod tests;
