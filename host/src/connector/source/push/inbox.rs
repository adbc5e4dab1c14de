//! A producer's handle on its source's log.
//!
//! A producer waits for room before it turns input into events, and then puts the events at once. So a waiting client
//! takes only the memory of the bytes that it sent, however large they will be as events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Parcel;
use super::queue::Queue;

/// Puts events into a source's log. Any number of threads and tasks may hold a clone.
#[derive(Clone)]
pub struct Inbox {
    pub(super) queue: Arc<Queue>,
    /// Shared by the clones from one start of the producer. Its reference count shows whether the producer has ended.
    pub(super) is_closing: Arc<AtomicBool>,
}

/// Lets a producer wait until its events are on disk. The events are delivered whether or not the producer waits.
pub struct Receipt<'a> {
    queue: &'a Queue,
    group: Option<u64>,
}

impl Inbox {
    /// Waits until the log has room. The client's connection is not read meanwhile, which slows the client down.
    pub async fn room(&self) {
        self.queue.wait_for(|| self.has_room().then_some(())).await;
    }

    /// Like [`Self::room`], but blocks the thread. False if the log had no room before the timeout.
    pub fn block_for_room(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        while !self.has_room() {
            if start.elapsed() >= timeout {
                return false;
            }
            thread::sleep(Duration::from_millis(2));
        }
        true
    }

    /// Queues the events for writing, and empties their buffer. Never waits.
    pub fn put(&self, parcel: &mut Parcel) -> Receipt<'_> {
        Receipt { queue: &self.queue, group: self.queue.put(parcel) }
    }

    /// Whether the flow is stopping. The producer must then put what it has received, accept no more, and drop this
    /// handle.
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Adds to the counter `<source>.<what>`, which status and the summary show.
    pub fn count(&self, what: &'static str, more: u64) {
        self.queue.count(what, more);
    }

    /// During a stop the log's capacity is ignored, because received events must be written before the process ends.
    fn has_room(&self) -> bool {
        if self.is_closing() { self.queue.has_memory() } else { self.queue.has_room() }
    }
}

impl Receipt<'_> {
    /// Returns true once the events are on disk and may be acknowledged, or false if the source stopped without writing
    /// them.
    pub async fn synced(self) -> bool {
        match self.group {
            Some(group) => self.queue.wait_for_sync(group).await,
            None => false,
        }
    }
}
