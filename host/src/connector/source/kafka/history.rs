//! What a position remembers about the log before it, so that another log with the same offsets is recognized as
//! different.
//!
//! The last record shows whether the log is still the same. The leader epochs show where a different log diverges.

use anyhow::Result;
use rdkafka::message::{BorrowedMessage, Message};
use serde::{Deserialize, Serialize};

/// How many epochs are kept. A replica that has missed more elections is so far behind that its log diverges at its own
/// end.
const MOST_EPOCHS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The latest leader epochs, oldest first, each with the position from which it was read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    epochs: Vec<(i32, i64)>,
    /// The offset and the checksum of the last record that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<(i64, u32)>,
}

/// How the broker's log compares with the log that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Same,
    DivergesAt(i64),
    /// The broker has lost records, and its epochs do not show which.
    Diverges,
    /// There are no epochs to compare.
    Unknown,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.epochs.is_empty() && self.last.is_none()
    }

    pub fn epoch(&self) -> Option<i32> {
        self.epochs.last().map(|&(epoch, _)| epoch)
    }

    /// Notes that the records from `position` on were written in `epoch`. Records in formats before Kafka 0.11 have no
    /// epoch.
    pub fn note_epoch(&mut self, epoch: Option<i32>, position: i64) {
        let Some(epoch) = epoch.filter(|&epoch| self.epoch() != Some(epoch)) else { return };
        self.epochs.retain(|&(earlier, _)| earlier < epoch);
        self.epochs.push((epoch, position));
        self.epochs.drain(..self.epochs.len().saturating_sub(MOST_EPOCHS));
    }

    pub fn truncate(&mut self, offset: i64) {
        self.epochs.retain(|&(_, start)| start < offset);
        self.last = None;
    }

    /// Compares the log that was read up to `next` with the broker's log. `end_of` returns the broker's latest epoch
    /// that is no later than a given epoch, and the offset at which that epoch ends.
    pub fn compare(&self, next: i64, end_of: impl Fn(i32) -> Result<Option<(i32, i64)>>) -> Result<Comparison> {
        let Some(ours) = self.epoch() else { return Ok(Comparison::Unknown) };
        let Some((theirs, end)) = end_of(ours)? else { return Ok(Comparison::Unknown) };
        // A former leader may have gone on in an old epoch, past the point where its successor took over.
        let our_end = self.epochs.iter().find(|&&(epoch, _)| epoch > theirs).map_or(next, |&(_, start)| start);
        let shared = end.min(our_end);
        Ok(match shared >= next {
            true => Comparison::Same,
            // The current epoch always ends where the log does, so its end cannot show which offsets were written
            // twice.
            false if theirs == ours && end_of(ours.saturating_add(1))?.is_none() => Comparison::Diverges,
            false => Comparison::DivergesAt(shared),
        })
    }
}

pub fn epoch_of(record: &BorrowedMessage) -> Option<i32> {
    // SAFETY: the pointer is that of a live record, which the call only reads.
    let epoch = unsafe { rdkafka::bindings::rd_kafka_message_leader_epoch(record.ptr()) };
    (epoch >= 0).then_some(epoch)
}

/// A checksum of the parts of a record that neither compaction nor replication changes.
pub fn checksum_of(record: &BorrowedMessage) -> u32 {
    let (epoch, time) = (epoch_of(record).unwrap_or(-1), record.timestamp().to_millis().unwrap_or(-1));
    let (key, value) = (record.key().unwrap_or_default(), record.payload().unwrap_or_default());
    [&epoch.to_le_bytes()[..], &time.to_le_bytes(), key, value].into_iter().fold(0, crc32c::crc32c_append)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_diverge_where_the_last_epoch_that_they_share_ends_in_either() {
        let history = History { epochs: vec![(0, 0), (2, 100)], last: None };
        // The broker's epochs, each with its end.
        let cases: [(&[(i32, i64)], _); 7] = [
            (&[(0, 100), (2, 250)], Comparison::Same),
            (&[(0, 100), (2, 200), (4, 200)], Comparison::Same),
            (&[(0, 100), (2, 150), (4, 900)], Comparison::DivergesAt(150)),
            (&[(0, 80), (4, 900)], Comparison::DivergesAt(80)),
            (&[(0, 260), (4, 900)], Comparison::DivergesAt(100)),
            (&[(0, 100), (2, 150)], Comparison::Diverges),
            (&[], Comparison::Unknown),
        ];
        for (log, expected) in cases {
            let end_of = |asked| {
                let is_known = log.last().is_some_and(|&(latest, _)| latest >= asked);
                Ok(log.iter().rfind(|&&(epoch, _)| epoch <= asked).copied().filter(|_| is_known))
            };
            assert_eq!(history.compare(200, end_of).unwrap(), expected, "{log:?}");
        }
    }
}
