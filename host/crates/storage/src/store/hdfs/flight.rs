//! Bounds the bytes that all files together have handed to the client, and that no DataNode has acknowledged.
//!
//! The client's own bound is some 12 MiB for each file. It copies nothing, and lets go of a write when the last of it
//! is acknowledged, which is how that shows here.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError};

/// Past this, each file has only its latest write under way.
const BUDGET: usize = 8 * 1024 * 1024;

/// One file's writes that are under way.
pub struct Flight {
    /// Of all files of its connection.
    total: Arc<AtomicUsize>,
    /// The client keeps back what does not fill a packet.
    packet_bytes: u64,
    written: u64,
    /// Where each ends, and a channel that closes when it is acknowledged.
    writes: VecDeque<(u64, Receiver<Infallible>)>,
}

struct Write {
    bytes: Bytes,
    total: Arc<AtomicUsize>,
    _under_way: Sender<Infallible>,
}

impl Flight {
    pub fn new(total: Arc<AtomicUsize>, packet_bytes: u64) -> Self {
        Self { total, packet_bytes, written: 0, writes: VecDeque::new() }
    }

    /// The same bytes, which count until they are dropped.
    pub fn track(&mut self, bytes: Bytes) -> Bytes {
        while self.writes.pop_front_if(|(_, write)| write.try_recv() == Err(TryRecvError::Disconnected)).is_some() {}
        let (under_way, write) = crossbeam_channel::bounded(0);
        self.written += bytes.len() as u64;
        self.writes.push_back((self.written, write));
        self.total.fetch_add(bytes.len(), Ordering::Relaxed);
        Bytes::from_owner(Write { bytes, total: self.total.clone(), _under_way: under_way })
    }

    /// Waits until the budget holds, or this file has done its part. False if that takes too long.
    pub fn wait_for_room(&mut self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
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
        let (mut one, mut other) = (Flight::new(total.clone(), 100), Flight::new(total.clone(), 100));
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
