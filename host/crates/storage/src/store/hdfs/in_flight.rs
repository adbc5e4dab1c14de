//! Bounds the bytes that a connection's files have handed to the client and that no DataNode has acknowledged.
//!
//! The client's own bound is about 12 MiB for each file. The client does not copy a write's buffer, and drops the
//! buffer when its last byte is acknowledged. This module detects an acknowledgement by that drop.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError};

/// Above this total, each file may have only its latest write in flight.
const BUDGET: usize = 8 * 1024 * 1024;

/// One file's unacknowledged writes.
pub struct InFlight {
    /// The unacknowledged bytes of all files on the connection.
    total: Arc<AtomicUsize>,
    /// The client holds back bytes that do not fill a packet, so those bytes cannot be waited for.
    packet_bytes: u64,
    written: u64,
    /// For each write, its end offset and a channel that closes when the write is acknowledged.
    writes: VecDeque<(u64, Receiver<Infallible>)>,
}

struct Write {
    bytes: Bytes,
    total: Arc<AtomicUsize>,
    _under_way: Sender<Infallible>,
}

impl InFlight {
    pub fn new(total: Arc<AtomicUsize>, packet_bytes: u64) -> Self {
        Self { total, packet_bytes, written: 0, writes: VecDeque::new() }
    }

    /// Wraps the bytes so that they count as in flight until they are dropped.
    pub fn track(&mut self, bytes: Bytes) -> Bytes {
        while self.writes.pop_front_if(|(_, write)| write.try_recv() == Err(TryRecvError::Disconnected)).is_some() {}
        let (under_way, write) = crossbeam_channel::bounded(0);
        self.written += bytes.len() as u64;
        self.writes.push_back((self.written, write));
        self.total.fetch_add(bytes.len(), Ordering::Relaxed);
        Bytes::from_owner(Write { bytes, total: self.total.clone(), _under_way: under_way })
    }

    /// Waits until the total is within the budget, or this file has no more writes to wait for. Returns false on a
    /// timeout.
    pub fn wait_for_room(&mut self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        while self.total.load(Ordering::Relaxed) > BUDGET
            && let Some((_, oldest)) = self.writes.pop_front_if(|(end, _)| *end + self.packet_bytes <= self.written)
        {
            if oldest.recv_deadline(deadline) == Err(RecvTimeoutError::Timeout) {
                return false;
            }
        }
        true
    }
}

impl AsRef<[u8]> for Write {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_budget_a_file_waits_only_for_writes_that_have_been_sent() {
        let total = Arc::new(AtomicUsize::new(0));
        let (mut one, mut other) = (InFlight::new(total.clone(), 100), InFlight::new(total.clone(), 100));
        let bytes = |length| Bytes::from(vec![0; length]);
        let (large, _first) = (other.track(bytes(BUDGET)), one.track(bytes(500)));
        let _second = one.track(bytes(99));
        assert!(one.wait_for_room(Duration::ZERO), "the end of the first may wait for its packet to fill");
        let _third = one.track(bytes(1));
        assert!(!one.wait_for_room(Duration::ZERO));

        let _fourth = one.track(bytes(500));
        drop(large);
        assert!(one.wait_for_room(Duration::ZERO));
        assert_eq!(total.load(Ordering::Relaxed), 1100);
    }
}
