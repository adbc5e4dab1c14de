//! Holds the events for which no file can be opened, because the sink has all the open files that it may have.
//!
//! Closing a file for each such event would turn a backfill into a file for every few events. So the events wait in
//! memory until the next checkpoint, and are then written one table partition after another.

use std::mem;
use std::time::Instant;

use foldhash::HashMap;
use weir_core::event::Batch;

use super::FileKey;

/// While events are deferred, a checkpoint is due after this many bytes of input.
const ROUND_BYTES: usize = 64 * 1024 * 1024;
/// A checkpoint is also due when the deferred events take this much memory. Headers and short events take more memory
/// than their bodies do.
const MOST_MEMORY: usize = 96 * 1024 * 1024;
/// A checkpoint is also due when the deferred events are for this many files. Writing them all must not take so long
/// that a Kafka group drops the agent.
const MOST_FILES: usize = 8192;
/// The slowest input that counts as a backfill, in bytes a second. Slower input would not reach `ROUND_BYTES` before
/// the checkpoint came anyway.
const BACKFILL_RATE: f64 = ROUND_BYTES as f64 / 60.0;

/// For each event in order, the index of its batch and its index in that batch.
type EventIndexes = Vec<(u32, u32)>;

#[derive(Default)]
pub struct DeferredEvents {
    batches: Vec<DeferredBatch>,
    by_file: HashMap<FileKey, EventIndexes>,
    /// The deferred events of the current batch, which `end_batch` copies into `batches`.
    chosen: Vec<u32>,
    memory: usize,
    /// The size of all input since the last `take`, deferred or not, counted as lines in a log.
    input_bytes: usize,
    /// When the first of that input arrived.
    input_since: Option<Instant>,
}

pub struct DeferredBatch {
    pub batch: Batch,
    /// When the batch arrived, in milliseconds since the epoch.
    pub arrived: i64,
}

impl DeferredEvents {
    pub fn is_empty(&self) -> bool {
        self.by_file.is_empty()
    }

    pub fn holds(&self, key: &FileKey) -> bool {
        self.by_file.contains_key(key)
    }

    /// Defers events of the current batch. The caller must then pass that batch to [`Self::end_batch`].
    pub fn add(&mut self, key: FileKey, events: &[u32]) {
        let (batch, first) = (self.batches.len() as u32, self.chosen.len() as u32);
        self.by_file.entry(key).or_default().extend((first..).take(events.len()).map(|event| (batch, event)));
        self.chosen.extend(events);
    }

    pub fn end_batch(&mut self, batch: &Batch, arrived: i64) {
        self.input_since.get_or_insert_with(Instant::now);
        self.input_bytes += batch.bodies().bytes().len() + batch.len();
        if !self.chosen.is_empty() {
            let batch = batch.select(&mem::take(&mut self.chosen));
            self.memory += batch.memory() + batch.len() * size_of::<(u32, u32)>();
            self.batches.push(DeferredBatch { batch, arrived });
        }
    }

    /// Whether events are deferred, and input is arriving fast enough that a later checkpoint would make fewer files.
    pub fn is_backfill(&self) -> bool {
        let seconds = self.input_since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        !self.is_empty() && self.input_bytes as f64 >= seconds * BACKFILL_RATE
    }

    pub fn is_full(&self) -> bool {
        !self.is_empty() && self.fill() >= 1.0
    }

    /// Whether the limits are so far exceeded that the events must be written without waiting for the checkpoint.
    pub fn is_overdue(&self) -> bool {
        !self.is_empty() && self.fill() >= 1.25
    }

    /// Removes all the events, grouped by file. The file with the latest event comes last, so that it stays open.
    pub fn take(&mut self) -> (Vec<DeferredBatch>, Vec<(FileKey, EventIndexes)>) {
        let Self { batches, by_file, .. } = mem::take(self);
        let mut by_file = Vec::from_iter(by_file);
        by_file.sort_unstable_by_key(|(_, events)| events.last().copied());
        (batches, by_file)
    }

    fn fill(&self) -> f64 {
        let measures = [(self.input_bytes, ROUND_BYTES), (self.memory, MOST_MEMORY), (self.by_file.len(), MOST_FILES)];
        measures.map(|(amount, most)| amount as f64 / most as f64).into_iter().fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn holding(body: usize, header: usize) -> DeferredEvents {
        let mut batch = Batch::from_stream(String::new(), [vec![b'b'; body]].into_iter().collect(), &[0]);
        batch.header_mut("key").set(0, &"h".repeat(header));
        let mut deferred = DeferredEvents::default();
        deferred.add(FileKey { bucket: "a/f".to_owned(), schema: None, lineage: None }, &[0]);
        deferred.end_batch(&batch, 0);
        deferred
    }

    #[test]
    fn slow_input_is_no_backfill() {
        for (bytes, is_backfill) in [(1000, false), (ROUND_BYTES / 2, true)] {
            let deferred =
                DeferredEvents { input_since: Some(Instant::now() - Duration::from_secs(1)), ..holding(bytes, 0) };
            assert_eq!(deferred.is_backfill(), is_backfill);
        }
    }

    #[test]
    fn bodies_fill_it_and_so_do_headers() {
        assert!(!holding(ROUND_BYTES / 2, 0).is_full());
        assert!(holding(ROUND_BYTES, 0).is_full());
        assert!(holding(1, MOST_MEMORY).is_full());
    }
}
