//! What a source tells a checkpoint about its streams, beside its positions.
//!
//! Ranges are noted where events are read, and positions where they are recorded. So a position that moves in any other
//! way leaves a hole or an overlap, which [`super::Coverage`] finds.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A run of offsets that never start again: one generation of a log, a spooled file, a Kafka partition under one
/// topic id, or a channel's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    /// Tells it from the source's other streams for all its life.
    pub key: String,
    /// For people, such as a path. It may change.
    pub name: String,
    /// The same in every ledger that reads this very stream. Without it, ledgers are not compared. It may change.
    pub identity: Option<String>,
    pub unit: Unit,
}

/// What a stream's offsets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unit {
    Byte,
    Offset,
    #[default]
    Event,
}

/// What has happened to a source's streams since the last checkpoint. A source drops it when it is rewound.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// By key, each with its steps in order.
    pub(super) streams: BTreeMap<String, (Stream, Vec<Step>)>,
    pub(super) names_every_stream: bool,
    pub(super) resumes_streams: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Resumed(u64),
    Read(Range<u64>),
    Position(u64),
    Lost { start: u64, end: Option<u64>, cause: String },
    Truncated(u64),
    Ended,
}

impl Step {
    pub(super) fn start(&self) -> Option<u64> {
        match *self {
            Self::Read(Range { start, .. }) | Self::Lost { start, .. } => Some(start),
            Self::Position(offset) | Self::Truncated(offset) => Some(offset),
            Self::Resumed(_) => Some(0),
            Self::Ended => None,
        }
    }
}

impl Reads {
    /// Every event at these offsets has been given to the flow. Offsets that hold no event count too.
    pub fn read(&mut self, stream: &Stream, offsets: Range<u64>) {
        let steps = self.steps(stream);
        match steps.last_mut() {
            Some(Step::Read(last)) if last.end == offsets.start => last.end = offsets.end,
            _ => steps.push(Step::Read(offsets)),
        }
    }

    /// The position that the checkpoint records. A stream's accounts begin at the first offset that is told of it.
    pub fn position(&mut self, stream: &Stream, offset: u64) {
        self.steps(stream).push(Step::Position(offset));
    }

    /// These offsets can never be read. It may be told twice, and any that have been read are left out.
    pub fn lose(&mut self, stream: &Stream, offsets: Range<u64>, cause: &str) {
        self.steps(stream).push(Step::Lost { start: offsets.start, end: Some(offsets.end), cause: cause.to_owned() });
    }

    /// Whatever it held from this offset on is gone, and nothing says how much that was.
    pub fn lose_rest(&mut self, stream: &Stream, start: u64, cause: &str) {
        self.steps(stream).push(Step::Lost { start, end: None, cause: cause.to_owned() });
    }

    /// Other events have taken the offsets from this one on, so reading those is no repeat.
    pub fn truncate(&mut self, stream: &Stream, offset: u64) {
        self.steps(stream).push(Step::Truncated(offset));
    }

    /// It will never be read again, so the ledger may forget it.
    pub fn end(&mut self, stream: &Stream) {
        self.steps(stream).push(Step::Ended);
    }

    /// Ends every stream that this does not name.
    pub fn end_all_others(&mut self) {
        self.names_every_stream = true;
    }

    /// For a source with any number of idle streams. The ledger may forget those that this does not name.
    pub fn let_idle_streams_go(&mut self) {
        self.resumes_streams = true;
    }

    /// Where the last checkpoint left a stream, in case the ledger has let it go.
    pub fn resume(&mut self, stream: &Stream, offset: u64) {
        self.steps(stream).insert(0, Step::Resumed(offset));
    }

    pub fn streams(&self) -> usize {
        self.streams.len()
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty() && !self.names_every_stream
    }

    fn steps(&mut self, stream: &Stream) -> &mut Vec<Step> {
        let (known, steps) = self.streams.entry(stream.key.clone()).or_insert_with(|| (stream.clone(), Vec::new()));
        if known != stream {
            known.clone_from(stream);
        }
        steps
    }
}
