//! Keeps copies of the batches that enter a chain: recent batches for trials, and a feed of new ones for shadow runs.
//!
//! Copying is rate-limited, so a busy flow copies very few of its batches and never waits for a reader.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use weir_core::event::Batch;

use crate::sandbox::estimated_size;

/// How many bytes of recent batches are retained. A larger batch is never copied.
const RETAINED_BYTES: usize = 2 << 20;

const COPIED_BYTES_PER_SECOND: f64 = (1 << 20) as f64;

/// Every batch counts as at least this many bytes, which bounds the number of batches.
const LEAST_BYTES: usize = 2048;

/// How many batches may wait for a shadow run.
const FEED_LENGTH: usize = 16;

pub struct Samples(Mutex<State>);

struct State {
    recent: VecDeque<Arc<Batch>>,
    bytes: usize,
    /// A token bucket: how many bytes could be copied at `refilled_at`.
    allowance: usize,
    refilled_at: Instant,
    feeds: Vec<Weak<Feed>>,
}

/// Copies of the batches that enter the chain, as far as the reader keeps up. Dropping the feed ends the copying.
pub struct Feed {
    queue: (Sender<Batch>, Receiver<Batch>),
    skipped: AtomicU64,
}

impl Default for Samples {
    fn default() -> Self {
        let (recent, refilled_at) = (VecDeque::new(), Instant::now());
        Self(Mutex::new(State { recent, bytes: 0, allowance: RETAINED_BYTES, refilled_at, feeds: Vec::new() }))
    }
}

impl Samples {
    pub fn record(&self, batch: &Batch) {
        if batch.is_empty() {
            return;
        }
        let mut state = self.0.lock();
        state.feeds.retain(|feed| feed.upgrade().inspect(|feed| feed.record(batch)).is_some());
        let earned = (state.refilled_at.elapsed().as_secs_f64() * COPIED_BYTES_PER_SECOND) as usize;
        let Some(left) = (state.allowance + earned).min(RETAINED_BYTES).checked_sub(size(batch)) else { return };
        (state.allowance, state.refilled_at) = (left, Instant::now());
        state.bytes += size(batch);
        state.recent.push_back(Arc::new(batch.clone()));
        while state.bytes > RETAINED_BYTES
            && let Some(oldest) = state.recent.pop_front()
        {
            state.bytes -= size(&oldest);
        }
    }

    pub fn clear(&self) {
        let mut state = self.0.lock();
        (state.recent, state.bytes) = (VecDeque::new(), 0);
    }

    /// Returns the recent batches, oldest first, and a feed of the batches that follow them.
    pub fn recent_and_feed(&self) -> (Vec<Arc<Batch>>, Arc<Feed>) {
        let feed = Arc::new(Feed { queue: crossbeam_channel::bounded(FEED_LENGTH), skipped: 0.into() });
        let mut state = self.0.lock();
        state.feeds.push(Arc::downgrade(&feed));
        (state.recent.iter().cloned().collect(), feed)
    }
}

impl Feed {
    pub fn next(&self, timeout: Duration) -> Option<Batch> {
        self.queue.1.recv_timeout(timeout).ok()
    }

    /// Takes the batches that have arrived, without waiting for more.
    pub fn waiting(&self) -> impl Iterator<Item = Batch> {
        self.queue.1.try_iter().take(FEED_LENGTH)
    }

    /// How many events the reader has missed.
    pub fn skipped(&self) -> u64 {
        self.skipped.load(Ordering::Relaxed)
    }

    fn record(&self, batch: &Batch) {
        let has_room = !self.queue.0.is_full() && size(batch) <= RETAINED_BYTES;
        if !(has_room && self.queue.0.try_send(batch.clone()).is_ok()) {
            self.skipped.fetch_add(batch.len() as u64, Ordering::Relaxed);
        }
    }
}

fn size(batch: &Batch) -> usize {
    estimated_size(batch).max(LEAST_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_neither_kept_nor_copied_and_a_reader_learns_what_it_missed() {
        let batch = Batch::from_stream("a.log".into(), vec![[b'x'; 1000]; 100].iter().collect(), &[0; 100]);
        let (samples, started) = (Samples::default(), Instant::now());
        let (_, feed) = samples.recent_and_feed();
        let mut copies = Vec::new();
        for _ in 0..1000 {
            samples.record(&batch);
            copies.extend(samples.recent_and_feed().0.pop());
            copies.dedup_by(|one, other| Arc::ptr_eq(one, other));
        }
        let ration = RETAINED_BYTES as f64 + started.elapsed().as_secs_f64() * COPIED_BYTES_PER_SECOND;
        assert!((copies.len() * size(&batch)) as f64 <= ration);
        assert_eq!(samples.recent_and_feed().0.len(), RETAINED_BYTES / size(&batch));
        assert_eq!(feed.skipped(), 100 * (1000 - FEED_LENGTH as u64));
    }
}
