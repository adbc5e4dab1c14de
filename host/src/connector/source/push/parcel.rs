//! A buffer of events that enter a source's log together, already encoded as the log's records.
//!
//! Rejected input is stored as a record too, so that its dead letter survives a crash. Such a record has the highest
//! bit of its offset set, and its only header is the reason.

use std::mem;

use weir_core::event::{Batch, DeadLetter, Origin};
use weir_storage::channel_log::record;

use crate::connector::source::KEPT_OF_LONG_EVENT;

const REJECTED: u64 = 1 << 63;
const REASON: &str = "reason";

/// Events from one client. [`super::Inbox::put`] empties the buffer, and later events continue the numbering.
pub struct Parcel {
    stream: String,
    next_offset: u64,
    records: Vec<u8>,
    events: u64,
}

impl Parcel {
    /// `stream` is what dead letters name as the events' origin, such as the client's address.
    pub fn new(stream: impl Into<String>) -> Self {
        Self { stream: stream.into(), next_offset: 0, records: Vec::new(), events: 0 }
    }

    /// Adds an event. If two headers have the same name, the last header counts.
    pub fn push<N: AsRef<str>, V: AsRef<str>>(&mut self, body: &[u8], headers: impl IntoIterator<Item = (N, V)>) {
        if !self.add(0, body, headers) {
            self.reject(body, "with its headers the event is over 1 GiB".to_owned());
        }
    }

    /// Adds an event with no headers.
    pub fn push_body(&mut self, body: &[u8]) {
        self.push::<&str, &str>(body, []);
    }

    /// Adds a dead letter for input that makes no event. Only the start of a huge input is kept.
    pub fn reject(&mut self, input: &[u8], reason: String) {
        self.add(REJECTED, &input[..input.len().min(KEPT_OF_LONG_EVENT)], [(REASON, reason)]);
    }

    /// How many events and dead letters the buffer holds.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// Whether the buffer should be put into the log now. Put it sooner if no more input is ready.
    pub fn is_full(&self) -> bool {
        self.records.len() >= Batch::TARGET_BYTES
    }

    pub fn clear(&mut self) {
        self.take();
    }

    /// Takes the encoded records. They get their sequence numbers when they are written.
    pub(super) fn take(&mut self) -> Vec<u8> {
        self.events = 0;
        mem::take(&mut self.records)
    }

    /// Takes the events as the batch that reading them back from the log would give.
    pub fn take_batch(&mut self) -> Batch {
        let (records, mut batch) = (self.take(), Batch::default());
        let stream = batch.add_stream(self.stream.clone());
        for stored in record::payloads(&records).filter_map(record::Stored::decode) {
            let event = batch.push(stored.body, Origin { stream, offset: stored.offset });
            let texts = stored.headers().map(|header| <[_; 2]>::from(header).map(String::from_utf8_lossy));
            texts.for_each(|[name, value]| batch.header_mut(&name).set(event, &value));
        }
        batch
    }

    fn add<N: AsRef<str>, V: AsRef<str>>(
        &mut self,
        flag: u64,
        body: &[u8],
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> bool {
        let headers = headers.into_iter().map(|(name, value)| (name, Utf8(value)));
        let fits =
            record::append_unnumbered(&mut self.records, &[&self.stream], self.next_offset | flag, body, headers);
        self.events += u64::from(fits);
        self.next_offset += u64::from(fits);
        fits
    }
}

/// Text, given as bytes.
struct Utf8<T>(T);

impl<T: AsRef<str>> AsRef<[u8]> for Utf8<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().as_bytes()
    }
}

/// Splits a batch from a source's log into events and dead letters.
pub(super) fn unpack(batch: Batch, source: &str) -> (Batch, Vec<DeadLetter>) {
    if batch.origins().iter().all(|origin| origin.offset < REJECTED) {
        return (batch, Vec::new());
    }
    let (events, rejected): (Vec<_>, Vec<_>) =
        (0..batch.len() as u32).partition(|&index| batch.origins()[index as usize].offset < REJECTED);
    let letter = |index: u32| {
        let mut letter = batch.refuse(index as usize, source, String::new());
        letter.reason = letter.event.headers.remove(REASON).unwrap_or_default();
        letter.offset -= REJECTED;
        letter
    };
    (batch.select(&events), rejected.into_iter().map(letter).collect())
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use weir_storage::channel_log::{Contents, Folder, Reader, Step};
    use weir_storage::store::Location;

    #[test]
    fn format_1_opens_whole() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, sample) =
            (Folder(Location::local(scratch.path())), include_bytes!("../../../../../tests/samples/source-log-v1"));
        std::fs::write(folder.closed(1_700_000_000_000_000_000).path(), sample).unwrap();
        let contents = Contents::read(&folder).unwrap();
        let step = Reader::new(&folder, contents.taken).step(&Mutex::new(contents)).unwrap();
        let Step::Events(batch) = step else { panic!("no events") };
        let (events, letters) = unpack(batch, "r1");
        assert_eq!(
            (events.len(), &events.event(0).body[..], &events.event(0).headers["app"][..]),
            (1, &b"hello"[..], "shop")
        );
        let [letter] = &letters[..] else { panic!("not one letter") };
        assert_eq!(
            (&letter.event.body[..], &letter.reason[..], letter.offset),
            (&b"half a li"[..], "the client hung up", 1)
        );
        assert!(letter.event.headers.is_empty());
    }
}
