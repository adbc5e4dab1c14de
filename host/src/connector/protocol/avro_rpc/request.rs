//! What a client sends in a frame: a handshake until one has succeeded, and then a call.

use weir_storage::format::avro::binary::{bytes, items_in_block, metadata, optional, put_bytes, put_count};

use super::event::FlumeEvent;
use super::protocol::{HASH, Hash, TEXT};

const APPEND_BATCH: &[u8] = b"appendBatch";

/// The client's half of the handshake.
pub struct HandshakeRequest<'a> {
    pub client_hash: Hash,
    pub client_protocol: Option<&'a [u8]>,
    /// The hash of the protocol that the client expects the server to have.
    pub server_hash: Hash,
}

impl<'a> HandshakeRequest<'a> {
    pub fn read(rest: &mut &'a [u8]) -> Option<Self> {
        let hash = |rest: &mut &[u8]| Hash::try_from(rest.split_off(..size_of::<Hash>())?).ok();
        let handshake =
            Self { client_hash: hash(rest)?, client_protocol: optional(rest, bytes)?, server_hash: hash(rest)? };
        optional(rest, metadata).map(|_| handshake)
    }
}

/// Appends a handshake that any server can accept at once, and a call with an empty name, which does nothing.
pub fn put_handshake(out: &mut Vec<u8>) {
    out.extend(*HASH);
    put_count(out, 1);
    put_bytes(out, TEXT.as_bytes());
    out.extend(*HASH);
    // No metadata for the handshake, none for the call, and the empty name.
    out.extend([0, 0, 0]);
}

/// Appends an `appendBatch` call. `events` holds `count` encoded events, and `count` is at least 1.
pub fn put_append_batch(out: &mut Vec<u8>, count: usize, events: &[u8]) {
    put_count(out, 0);
    put_bytes(out, APPEND_BATCH);
    put_count(out, count);
    out.extend_from_slice(events);
    put_count(out, 0);
}

pub enum Call<'a> {
    HandshakeOnly,
    Append(Events<'a>),
}

/// The events of a request. All were checked before the first is read, so a malformed request delivers no events.
#[derive(Clone)]
pub struct Events<'a> {
    pub is_batch: bool,
    rest: &'a [u8],
    /// How many events are left in the current block of the array.
    left_in_block: u64,
}

impl<'a> Call<'a> {
    pub fn read(mut rest: &'a [u8]) -> Result<Self, &'static str> {
        const MALFORMED: &str = "the request is malformed";
        let is_batch = match metadata(&mut rest).and_then(|()| bytes(&mut rest)).ok_or(MALFORMED)? {
            b"" => return Ok(Self::HandshakeOnly),
            b"append" => false,
            APPEND_BATCH => true,
            _ => return Err("the request is neither append nor appendBatch"),
        };
        let events = Events { is_batch, rest, left_in_block: u64::from(!is_batch) };
        let (mut checked, mut event) = (events.clone(), FlumeEvent::default());
        while checked.step(&mut event).ok_or(MALFORMED)? {}
        checked.rest.is_empty().then_some(Self::Append(events)).ok_or(MALFORMED)
    }
}

impl<'a> Events<'a> {
    /// Overwrites `event` with the next event. Returns false if there are no more.
    pub fn read(&mut self, event: &mut FlumeEvent<'a>) -> bool {
        self.step(event) == Some(true)
    }

    /// Like `read`, but returns `None` if the request is malformed.
    fn step(&mut self, event: &mut FlumeEvent<'a>) -> Option<bool> {
        if self.is_batch && self.left_in_block == 0 {
            self.left_in_block = items_in_block(&mut self.rest)?;
        }
        let Some(left) = self.left_in_block.checked_sub(1) else { return Some(false) };
        self.left_in_block = left;
        event.read(&mut self.rest).map(|()| true)
    }
}
