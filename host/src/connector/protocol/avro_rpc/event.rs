//! Flume's event as one bare Avro datum: a map of strings for the headers, and then the bytes of the body.

use weir_core::event::Batch;
use weir_storage::format::avro::binary::{bytes, items, put_bytes, put_count};

/// A batch has a dense column for each header, so an event with very many headers would enlarge every event in the
/// batch.
const MAX_HEADERS: usize = 1000;
pub const TOO_MANY_HEADERS: &str = "the event has over 1000 headers";

#[derive(Debug, Default, PartialEq)]
pub struct FlumeEvent<'a> {
    pub headers: Vec<(&'a [u8], &'a [u8])>,
    pub body: &'a [u8],
}

impl<'a> FlumeEvent<'a> {
    /// Overwrites `self` with the event at the front of `rest`. Keeps at most `MAX_HEADERS + 1` headers, which is
    /// enough to tell that the event has too many.
    pub fn read(&mut self, rest: &mut &'a [u8]) -> Option<()> {
        self.headers.clear();
        items(rest, |rest| {
            let header = bytes(rest).zip(bytes(rest))?;
            if !self.has_too_many_headers() {
                self.headers.push(header);
            }
            Some(())
        })?;
        self.body = bytes(rest)?;
        Some(())
    }

    pub fn has_too_many_headers(&self) -> bool {
        self.headers.len() > MAX_HEADERS
    }
}

/// Reads the value of a Kafka record as an event.
pub fn decode(mut rest: &[u8]) -> Result<FlumeEvent<'_>, &'static str> {
    const MALFORMED: &str = "the value is not a Flume event \
        (help: for plain records, set useFlumeEventFormat = false, or a channel's parseAsFlumeEvent)";
    let mut event = FlumeEvent::default();
    // Plain text can start like an event. Accepting only that start would drop the rest of the text.
    event.read(&mut rest).filter(|()| rest.is_empty()).ok_or(MALFORMED)?;
    if event.has_too_many_headers() { Err(TOO_MANY_HEADERS) } else { Ok(event) }
}

/// Appends one event of a batch to `out`.
pub fn encode(batch: &Batch, index: usize, out: &mut Vec<u8>) {
    let headers = || batch.headers().iter().filter_map(|column| Some((column.name(), column.get(index)?)));
    let count = headers().count();
    if count > 0 {
        put_count(out, count);
        for (name, value) in headers() {
            put_bytes(out, name.as_bytes());
            put_bytes(out, value);
        }
    }
    put_count(out, 0);
    put_bytes(out, batch.bodies().get(index));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_decode_from_both_forms_of_a_map_block() {
        let event = FlumeEvent { headers: vec![(b"a", b"b")], body: b"hi" };
        assert_eq!(decode(b"\x02\x02a\x02b\x00\x04hi").as_ref(), Ok(&event));
        assert_eq!(decode(b"\x01\x08\x02a\x02b\x00\x04hi"), Ok(event));
        assert_eq!(decode(b"\0\0"), Ok(FlumeEvent { headers: Vec::new(), body: b"" }));
        for malformed in [&b""[..], b"\0", b"\0\x04h", b"\0\x02hi", b"\0\x01", &[0xff; 20]] {
            assert!(decode(malformed).is_err(), "{malformed:?}");
        }
    }

    #[test]
    fn an_event_is_encoded_with_only_the_headers_that_it_has() {
        let mut batch = Batch::from_stream("a.log".into(), ["hi", &"x".repeat(64)].into_iter().collect(), &[0, 3]);
        batch.header_mut("a").set(0, "b");
        let mut out = Vec::new();
        (0..2).for_each(|index| encode(&batch, index, &mut out));
        assert_eq!(out, [&b"\x02\x02a\x02b\x00\x04hi\x00\x80\x01"[..], &[b'x'; 64]].concat());
    }

    #[test]
    fn any_bytes_give_an_event_within_them_or_an_error() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let value: Vec<u8> =
                (0..random.usize(..12)).filter_map(|_| random.choice([0, 1, 2, 4, 0x7f, 0xff])).collect();
            assert!(
                decode(&value).map_or(true, |event| value.ends_with(event.body) && event.headers.len() < value.len())
            );
        }
    }
}
