//! Tests of frames, requests and compression, with whole, split and damaged input.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use proptest::collection::vec;
use proptest::prelude::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use weir_core::event::Batch;

use super::deflate::Deflated;
use super::frame::{self, FrameError, FrameReader};
use super::reply::{CallResult, HandshakeMatch};
use super::request::{self, Call, HandshakeRequest};
use super::{event, protocol};

const LIMIT: usize = 4096;

/// Polls the future once, and returns `None` if it is not ready.
fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    let Poll::Ready(value) = pin!(future).poll(&mut Context::from_waker(Waker::noop())) else { return None };
    Some(value)
}

fn read_frame(mut wire: impl AsyncRead + Unpin, limit: usize) -> Result<(u32, Vec<u8>), FrameError> {
    at_once(FrameReader::new(limit).read(&mut wire)).unwrap().map(|frame| (frame.serial, frame.payload))
}

/// Parses the payload both as a request and as a reply, and returns how many events were found.
fn read_every_way(payload: &[u8]) -> usize {
    let _ = (HandshakeMatch::read(payload), CallResult::read(payload), protocol::has_flumes_events(payload));
    let (mut after_handshake, mut found) = (payload, 0);
    HandshakeRequest::read(&mut after_handshake);
    for call in [payload, after_handshake] {
        if let Ok(Call::Append(mut events)) = Call::read(call) {
            let count = (0..).take_while(|_| events.read(&mut Default::default())).count();
            found = found.max(count);
        }
    }
    found
}

fn request_of(batch: &Batch) -> Vec<u8> {
    let (mut events, mut request) = (Vec::new(), Vec::new());
    (0..batch.len()).for_each(|index| event::encode(batch, index, &mut events));
    request::put_append_batch(&mut request, batch.len(), &events);
    request
}

fn batches() -> impl Strategy<Value = Batch> {
    vec((vec(any::<u8>(), 0..80), vec(("[a-cé]{0,2}", ".{0,4}"), 0..3)), 1..6).prop_map(|events| {
        let bodies = events.iter().map(|(body, _)| body).collect();
        let mut batch = Batch::from_stream("a.log".into(), bodies, &vec![0; events.len()]);
        for (index, (_, headers)) in events.iter().enumerate() {
            headers.iter().for_each(|(name, value)| batch.header_mut(name).set(index, value));
        }
        batch
    })
}

/// Generates mostly the bytes that decode to small counts and to huge counts.
fn count_like_bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![4 => Just(0), 2 => 1..5_u8, 1 => Just(0xff), 1 => any::<u8>()], 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..weir_core::seeded::config() })]

    #[test]
    fn a_batch_comes_through_any_chunks_unchanged(batch in batches(), size in 1..40_usize, serial: u32) {
        let request = request_of(&batch);
        let mut wire = [serial, request.chunks(size).len() as u32].map(u32::to_be_bytes).concat();
        request.chunks(size).for_each(|chunk| wire.extend([&(chunk.len() as u32).to_be_bytes(), chunk].concat()));
        let (read_serial, payload) = read_frame(&wire[..], LIMIT).unwrap();
        assert_eq!(read_serial, serial);

        let Ok(Call::Append(mut events)) = Call::read(&payload) else { panic!("not an append") };
        let (mut read, mut event) = (Vec::new(), event::FlumeEvent::default());
        while events.read(&mut event) {
            let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
            let headers = event.headers.iter().map(|(name, value)| (text(name), text(value))).collect();
            read.push(weir_core::event::Event { headers, body: event.body.to_vec() });
        }
        assert_eq!(read, Vec::from_iter((0..batch.len()).map(|index| batch.event(index))));
    }

    #[test]
    fn a_request_that_is_cut_short_gives_no_events(batch in batches(), cut: prop::sample::Index) {
        let request = request_of(&batch);
        assert!(Call::read(&request[..cut.index(request.len())]).is_err());
    }

    #[test]
    fn a_damaged_request_gives_no_more_events_than_it_has_bytes(
        batch in batches(), at: prop::sample::Index, damage in count_like_bytes(), has_handshake: bool,
    ) {
        let mut payload = if has_handshake { vec![0; 34] } else { Vec::new() };
        payload.extend(request_of(&batch));
        let at = at.index(payload.len());
        payload.splice(at..=at, damage);
        assert!(read_every_way(&payload) <= payload.len() / 2);
    }

    #[test]
    fn any_bytes_give_a_frame_within_them_or_an_error(chunks in 0..4_u8, bytes in count_like_bytes()) {
        assert!(read_every_way(&bytes) <= bytes.len() / 2);
        let wire = [&[0, 0, 0, 1, 0, 0, 0, chunks], &bytes[..]].concat();
        let plain = read_frame(&wire[..], usize::MAX).ok();
        assert!(plain.as_ref().is_none_or(|(_, payload)| payload.capacity() < 256));
        assert_eq!(read_frame(Deflated::new(&deflated(&wire)[..], 6), usize::MAX).ok(), plain);
        let damaged = [&[0x78, 0x9c], &bytes[..]].concat();
        assert!(read_frame(Deflated::new(&damaged[..], 6), LIMIT).map_or(true, |(_, it)| it.len() <= LIMIT));
    }
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut stream = Deflated::new(std::io::Cursor::new(Vec::new()), 6);
    at_once(stream.write_all(bytes)).unwrap().unwrap();
    stream.get_mut().get_ref().clone()
}

fn frame_of(size: usize) -> Vec<u8> {
    let mut wire = Vec::new();
    frame::write(&mut wire, 7, |out| out.extend(vec![0; size]));
    wire
}

#[test]
fn the_limit_holds_for_what_a_frame_inflates_to() {
    let read = |size| read_frame(Deflated::new(&deflated(&frame_of(size))[..], 6), LIMIT);
    assert_eq!(read(LIMIT).unwrap(), (7, vec![0; LIMIT]));
    assert!(matches!(read(LIMIT + 1), Err(FrameError::TooLarge { serial: 7, .. })));
}

#[test]
fn large_frames_share_a_budget_and_small_ones_do_not_wait() {
    let (frames, large) = (FrameReader::new(usize::MAX), frame_of(10 << 20));
    let mut held: Vec<_> = (0..100).map_while(|_| at_once(frames.read(&mut &large[..]))).collect();
    assert_eq!(held.len(), 64 / 10 + 1);
    assert!(at_once(frames.read(&mut &frame_of(100)[..])).is_some());
    held.pop();
    assert!(at_once(frames.read(&mut &large[..])).is_some());
}

#[test]
fn what_is_written_at_level_0_inflates() {
    let (mut stream, wire) = (Deflated::new(std::io::Cursor::new(Vec::new()), 0), frame_of(100_000));
    wire.chunks(70_000).for_each(|part| at_once(stream.write_all(part)).unwrap().unwrap());
    let read = read_frame(Deflated::new(&stream.get_mut().get_ref()[..], 0), usize::MAX);
    assert_eq!(read.unwrap(), (7, vec![0; 100_000]));
}

#[test]
fn all_that_was_flushed_inflates_without_waiting_for_more() {
    let (mut near, far) = tokio::io::duplex(LIMIT);
    at_once(near.write_all(&deflated(&[b'x'; 100_000]))).unwrap().unwrap();
    let mut stream = Deflated::new(far, 6);
    (0..1000).for_each(|_| assert_eq!(at_once(stream.read_exact(&mut [0; 100])).unwrap().unwrap(), 100));
    assert!(at_once(stream.read_u8()).is_none());
}

#[test]
fn other_protocols_are_told_from_a_frame_by_their_first_bytes() {
    for start in [&b"GET / HTTP/1.1"[..], b"hello, world"] {
        assert!(matches!(read_frame(start, 64 << 20), Err(FrameError::NotAvroRpc)), "{start:?}");
    }
}

#[test]
fn a_protocol_with_other_events_is_told_from_flumes() {
    let text = protocol::TEXT.as_str();
    let annotated = text.replace(r#""string""#, r#"{"type":"string","avro.java.string":"String"}"#);
    assert!(protocol::has_flumes_events(text.as_bytes()) && protocol::has_flumes_events(annotated.as_bytes()));
    assert!(!protocol::has_flumes_events(text.replace(r#""bytes""#, r#"["null","bytes"]"#).as_bytes()));
}
