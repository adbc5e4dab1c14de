//! What a source reports to a checkpoint about its streams, in addition to its positions.
//!
//! A source notes ranges where it reads events, and positions where it records them. So a position that moves for any
//! other reason than reading leaves a gap or a repeat, which [`super::Coverage`] finds.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A sequence of offsets that never start again: one generation of a log, a spooled file, a Kafka partition under one
/// topic id, or a channel's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    /// Distinguishes the stream from the source's other streams, and never changes.
    pub key: String,
    /// A name for people, such as a path. It may change.
    pub name: String,
    /// Identifies the stream across all the ledgers that read it, and may change. Without an identity, the ledgers'
    /// ranges are not compared.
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

/// What has happened to a source's streams since the last checkpoint. A source discards its reads when it is rewound.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// By the stream's key, each with its steps in order.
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
    /// Notes that every event at these offsets has been given to the flow. Offsets that hold no event count too.
    pub fn read(&mut self, stream: &Stream, offsets: Range<u64>) {
        let steps = self.steps(stream);
        match steps.last_mut() {
            Some(Step::Read(last)) if last.end == offsets.start => last.end = offsets.end,
            _ => steps.push(Step::Read(offsets)),
        }
    }

    /// Notes the position that the checkpoint records. A stream's coverage begins at the first offset that is reported.
    pub fn position(&mut self, stream: &Stream, offset: u64) {
        self.steps(stream).push(Step::Position(offset));
    }

    /// Notes that these offsets can never be read. A loss may be reported twice, and offsets that were read are left
    /// out.
    pub fn lose(&mut self, stream: &Stream, offsets: Range<u64>, cause: &str) {
        self.steps(stream).push(Step::Lost { start: offsets.start, end: Some(offsets.end), cause: cause.to_owned() });
    }

    /// Notes that whatever the stream held from this offset on is gone, and that its amount is unknown.
    pub fn lose_rest(&mut self, stream: &Stream, start: u64, cause: &str) {
        self.steps(stream).push(Step::Lost { start, end: None, cause: cause.to_owned() });
    }

    /// Notes that other events have taken the offsets from this one on, so that reading those offsets is not a repeat.
    pub fn truncate(&mut self, stream: &Stream, offset: u64) {
        self.steps(stream).push(Step::Truncated(offset));
    }

    /// Notes that the stream will never be read again, so the ledger may forget it.
    pub fn end(&mut self, stream: &Stream) {
        self.steps(stream).push(Step::Ended);
    }

    /// Ends every stream that these reads do not name.
    pub fn end_all_others(&mut self) {
        self.names_every_stream = true;
    }

    /// Lets the ledger forget the streams that these reads do not name. This is for a source that can have any number
    /// of idle streams, which must then [resume](Self::resume) each stream that it reads again.
    pub fn let_idle_streams_go(&mut self) {
        self.resumes_streams = true;
    }

    /// Notes where the last checkpoint left a stream, in case the ledger has forgotten the stream.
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
