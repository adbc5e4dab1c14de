//! A producer's end of its source's log.
//!
//! A producer waits for room before it makes events of its input, and then puts them at once. So a client that waits
//! holds only the bytes that it sent, however much more they will become.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Parcel;
use super::queue::Queue;

/// Any number of threads and tasks may hold one.
#[derive(Clone)]
pub struct Inbox {
    pub(super) queue: Arc<Queue>,
    /// Of one start of the producer. Its count of holders shows whether that has ended.
    pub(super) is_closing: Arc<AtomicBool>,
}

/// For a parcel that has been put. It will be delivered whether or not anyone waits for this.
pub struct Receipt<'a> {
    queue: &'a Queue,
    group: Option<u64>,
}

impl Inbox {
    /// The client's connection is not read meanwhile, which holds it back.
    pub async fn room(&self) {
        self.queue.wait_for(|| self.has_room().then_some(())).await;
    }

    /// The same for a producer that has a thread. False if no room came in time.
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

    /// It never waits, and leaves the parcel empty.
    pub fn put(&self, parcel: &mut Parcel) -> Receipt<'_> {
        Receipt { queue: &self.queue, group: self.queue.put(parcel) }
    }

    /// The flow is stopping: put what has been received, take nothing more, and drop the inbox.
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Adds to the counter `<source>.<what>`, which status and the summary show.
    pub fn count(&self, what: &'static str, more: u64) {
        self.queue.count(what, more);
    }

    /// What has been received must get into the log before the process ends, so then its capacity does not hold.
    fn has_room(&self) -> bool {
        if self.is_closing() { self.queue.has_memory() } else { self.queue.has_room() }
    }
}

impl Receipt<'_> {
    /// Returns once the events are on disk, and the client may be told so. False if the source has stopped without them.
    pub async fn synced(self) -> bool {
        match self.group {
            Some(group) => self.queue.wait_for_sync(group).await,
            None => false,
        }
    }
}
