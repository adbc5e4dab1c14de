//! Tracks where a source's events come from, for the manifests: which guests each batch has passed, and which ranges of
//! the source were dropped whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_core::event::{Batch, DeadLetter, Guest, Lineage};
use weir_storage::manifest::{Dropped, Drops, LineageRun};

/// Describes a batch as it was before the interceptors.
pub struct BatchInput {
    /// The batch's events, and those that the source itself refused.
    pub events: u64,
    pub is_replay: bool,
    /// The batch's ranges of offsets. The lineage lists guests only if the batch comes out of a file channel.
    run: LineageRun,
}

impl BatchInput {
    /// `start` is the lineage for a batch that brings none of its own.
    pub fn new(start: &Arc<Lineage>, batch: &Batch, refused: &[DeadLetter], is_replay: bool) -> Self {
        let mut run = LineageRun { lineage: batch.lineage().unwrap_or(start).clone(), ..LineageRun::default() };
        run.add(batch, batch.origins().iter().copied());
        Self { events: (batch.len() + refused.len()) as u64, is_replay, run }
    }
}

/// Follows the batches of one source, in their order, for one attempt.
#[derive(Default)]
pub struct LineageTracker {
    drops: Drops,
    /// The lineage of the last batch. Batches with equal lineages share one `Arc`, which is quick to compare.
    latest: Arc<Lineage>,
}

impl LineageTracker {
    /// Returns the lineage of the events that these guests have made of the batch.
    pub fn begin_batch(&mut self, input: &BatchInput, guests: &[Arc<Guest>]) -> Arc<Lineage> {
        let mut lineage = Lineage::clone(&input.run.lineage);
        lineage.guests.extend(guests.iter().map(|guest| Guest::clone(guest)));
        lineage.is_replay |= input.is_replay;
        if *self.latest != lineage {
            self.latest = Arc::new(lineage);
        }
        self.latest.clone()
    }

    /// Records the ranges of the last batch from which no event is left. `kept` is what the channels have taken.
    pub fn finish_batch(&mut self, input: BatchInput, dropped: u64, kept: &[Arc<Batch>], rejected: &[DeadLetter]) {
        // Replayed events are scattered over their streams, so they form no ranges.
        if self.latest.is_replay {
            return;
        }
        let mut streams_with_events = BTreeSet::new();
        if dropped > 0 {
            for batch in kept {
                let runs = batch.origins().chunk_by(|one, next| one.stream == next.stream);
                streams_with_events.extend(runs.map(|run| batch.stream(run[0])));
            }
            streams_with_events.extend(rejected.iter().map(|letter| letter.stream.as_str()));
        }
        for range in input.run.ranges {
            if dropped == 0 || streams_with_events.contains(range.stream.as_str()) {
                self.drops.note_kept(&range.stream);
            } else {
                self.drops.note_dropped(&self.latest, range);
            }
        }
    }

    /// Returns the dropped ranges that have changed since the last call.
    pub fn take_dropped(&mut self) -> Vec<Dropped> {
        self.drops.take_changed()
    }
}
