use std::io::Write;
use std::ops::Range;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use weir_core::event::{Batch, Event, Origin};

use super::record::{self, FORMAT, HEAD_BYTES};
use super::segment::{Piece, Segment};

const SAMPLE: &[u8] = include_bytes!("../../../../../tests/samples/channel-v1");
const NUMBER: u64 = 1_700_000_000_000_000_000;

/// An event with its stream and offset.
type Whole = (Event, String, u64);

fn segment(bytes: &[u8]) -> Segment {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Segment::new(file, NUMBER, None).unwrap()
}

/// The bytes of a segment, and where each event's record is.
fn encode(events: &[Whole], segment: u64) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut batch, mut bytes, mut places) = (Batch::default(), record::first_line(FORMAT).into_bytes(), Vec::new());
    for (Event { headers, body }, stream, offset) in events {
        let stream = batch.add_stream(stream.clone());
        let index = batch.push(body, Origin { stream, offset: *offset });
        headers.iter().for_each(|(name, value)| batch.header_mut(name).set(index, value));
    }
    for index in 0..batch.len() {
        let start = bytes.len();
        assert!(record::append(&mut bytes, segment, segment + index as u64, (&batch, ""), index));
        places.push(start..bytes.len());
    }
    bytes.extend(record::mark(segment, segment + batch.len() as u64));
    (bytes, places)
}

/// The events with their indices, and how many bytes are damaged.
fn decode(bytes: &[u8]) -> (Vec<(u64, Whole)>, u64) {
    let (mut segment, mut offset, mut events, mut damaged) = (segment(bytes), 0, Vec::new(), 0);
    while offset < segment.length {
        let (piece, next) = segment.read(offset).unwrap();
        assert!(offset < next && next <= segment.length);
        match piece {
            Piece::Events { first, batch, .. } => events.extend((0..batch.len()).map(|index| {
                let letter = batch.refuse(index, "", String::new());
                (first.wrapping_sub(NUMBER) + index as u64, (letter.event, letter.stream, letter.offset))
            })),
            Piece::Damage => damaged += next - offset,
            Piece::FirstLine { format } => assert_eq!(format, FORMAT),
        }
        offset = next;
    }
    (events, damaged)
}

fn plain(body: &[u8]) -> Whole {
    (Event { body: body.to_vec(), ..Event::default() }, "a.log".to_owned(), 0)
}

fn events() -> impl Strategy<Value = Vec<Whole>> {
    let text = || vec(any::<char>(), 0..3).prop_map(String::from_iter);
    let event = (btree_map(text(), text(), 0..3), vec(any::<u8>(), 0..40));
    vec((event.prop_map(|(headers, body)| Event { headers, body }), text(), any::<u64>()), 0..12)
}

#[test]
fn format_1_opens_whole() {
    let headers = [("eventDate", "2020-07-21"), ("area", "九江")].map(|(name, value)| (name.into(), value.into()));
    let first = Event { headers: headers.into(), body: b"first".to_vec() };
    let expected =
        [(0, (first, "/var/log/app/a.log".to_owned(), 4096)), (1, plain(b"")), (2, plain(b"\xf5\x00two\nlines"))];
    assert_eq!(decode(SAMPLE), (expected.to_vec(), 0));
    assert_eq!(segment(SAMPLE).end().unwrap(), Some(NUMBER + 3));
}

#[test]
fn a_newer_format_is_told_from_a_damaged_line() {
    let read = |line: String| segment(line.as_bytes()).read(0).unwrap().0;
    assert!(matches!(read(record::first_line(2)), Piece::FirstLine { format: 2 }));
    assert!(matches!(read(record::first_line(1).replacen('1', "3", 1)), Piece::Damage));
}

#[test]
fn records_inside_a_damaged_events_body_are_not_taken_for_events() {
    let (inner, _) = encode(&[plain(b"inner")], NUMBER + 7);
    let (mut bytes, places) = encode(&[plain(&inner), plain(b"next")], NUMBER);
    bytes[places[0].start + 5] ^= 1;
    assert_eq!(decode(&bytes), (vec![(1, plain(b"next"))], places[0].len() as u64));
}

#[test]
fn events_larger_than_a_read_come_whole() {
    let events = [plain(&vec![1; 3 << 20]), plain(b"small"), plain(&vec![0xf5; 300_000]), plain(b"last")];
    let (mut bytes, places) = encode(&events, NUMBER);
    assert_eq!(decode(&bytes).0, (0..).zip(events).collect::<Vec<_>>());
    bytes[places[2].start] = 0;
    assert_eq!(decode(&bytes).0.iter().map(|(index, _)| *index).collect::<Vec<_>>(), [0, 1, 3]);
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn damage_costs_exactly_the_events_that_it_touches(
        events in events(),
        flips in vec((any::<Index>(), 1..=u8::MAX), 0..4),
    ) {
        let (intact, places) = encode(&events, NUMBER);
        let mut bytes = intact.clone();
        flips.iter().for_each(|(place, bits)| *place.get_mut(&mut bytes) ^= bits);
        let is_untouched = |place: &Range<usize>| bytes[place.clone()] == intact[place.clone()];
        let expected: Vec<_> = (0..).zip(events).filter(|(index, _)| is_untouched(&places[*index as usize])).collect();
        let (found, damaged) = decode(&bytes);
        prop_assert_eq!(found, expected);
        prop_assert_eq!(damaged == 0, bytes == intact);
    }

    #[test]
    fn a_segment_cut_anywhere_gives_the_events_before_the_cut(events in events(), cut in any::<Index>()) {
        let (bytes, places) = encode(&events, NUMBER);
        let bytes = &bytes[..cut.index(bytes.len() + 1)];
        let whole = places.iter().filter(|place| place.end <= bytes.len()).count();
        prop_assert_eq!(decode(bytes).0, (0..).zip(events).take(whole).collect::<Vec<_>>());
        prop_assert_eq!(segment(bytes).end().unwrap().unwrap_or(NUMBER), NUMBER + whole as u64);
    }

    #[test]
    fn a_write_that_is_cut_anywhere_is_left_out_whole(events in events(), cut in any::<Index>()) {
        let (first, _) = encode(&[plain(b"synced")], NUMBER);
        let second = &encode(&events, NUMBER).0[record::first_line(FORMAT).len()..];
        let bytes = [&first, &second[..cut.index(second.len())]].concat();
        prop_assert_eq!(segment(&bytes).length_of_whole_writes().unwrap(), first.len() as u64);
    }

    #[test]
    fn any_bytes_between_records_are_skipped(
        events in events(),
        junk in vec(any::<u8>(), 0..100),
        at in any::<Index>(),
    ) {
        let (mut bytes, places) = encode(&events, NUMBER);
        let at = places.get(at.index(places.len() + 1)).map_or(bytes.len(), |place| place.start);
        bytes.splice(at..at, junk.iter().copied());
        prop_assert_eq!(decode(&bytes), ((0..).zip(events).collect(), junk.len() as u64));
    }

    /// Checksums would keep random bytes from the payload's decoder, so these are right.
    #[test]
    fn any_payload_and_any_claimed_length_give_an_event_or_damage(
        payload in vec(prop_oneof![0..3_u8, any::<u8>()], 1..40),
        length in prop::option::of(any::<u32>()),
        number in any::<u64>(),
    ) {
        let length = length.unwrap_or(payload.len() as u32).to_le_bytes();
        let mut bytes = [&record::MAGIC[..], &length, &number.to_le_bytes(), &crc32c::crc32c(&payload).to_le_bytes()].concat();
        bytes.extend(crc32c::crc32c_append(NUMBER as u32, &bytes).to_le_bytes());
        bytes.extend(&payload);
        let (events, damaged) = decode(&bytes);
        prop_assert_eq!(damaged as usize, if events.is_empty() { HEAD_BYTES + payload.len() } else { 0 });
    }
}
