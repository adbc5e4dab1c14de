//! What one source has contributed to the accounts, since its attempt began.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_core::event::{Batch, DeadLetter, Guest, Lineage};
use weir_storage::manifest::{Counts, Dropped, Drops, LineageRun};

/// A batch as it was before its chain.
pub struct Arrival {
    pub events: u64,
    is_replay: bool,
    /// Its lineage is the one that it had before a file channel, or else has no guests.
    input: LineageRun,
}

#[derive(Default)]
pub struct Register {
    pub counts: Counts,
    drops: Drops,
    /// The last that was given out. Batches that share it are quick to compare.
    latest: Arc<Lineage>,
}

impl Arrival {
    pub fn new(start: &Arc<Lineage>, batch: &Batch, refused: &[DeadLetter], is_replay: bool) -> Self {
        let mut input = LineageRun { lineage: batch.lineage().unwrap_or(start).clone(), ..LineageRun::default() };
        input.add(batch, batch.origins().iter().copied());
        Self { events: (batch.len() + refused.len()) as u64, is_replay, input }
    }
}

impl Register {
    /// Counts the batch, and returns the lineage of what these guests have made of it.
    pub fn admit(&mut self, arrival: &Arrival, guests: &[Arc<Guest>]) -> Arc<Lineage> {
        *if arrival.is_replay { &mut self.counts.replayed } else { &mut self.counts.read } += arrival.events;
        let mut lineage = Lineage::clone(&arrival.input.lineage);
        lineage.guests.extend(guests.iter().map(|guest| Guest::clone(guest)));
        lineage.is_replay |= arrival.is_replay;
        if *self.latest != lineage {
            self.latest = Arc::new(lineage);
        }
        self.latest.clone()
    }

    /// For the batch that was last admitted. `kept` is all of it that a channel has taken.
    pub fn settle(&mut self, arrival: Arrival, dropped: u64, kept: &[Arc<Batch>], rejected: &[DeadLetter]) {
        self.counts.dropped += dropped;
        // A replay picks events here and there, so it has no ranges to drop.
        if self.latest.is_replay {
            return;
        }
        let mut survivors = BTreeSet::new();
        if dropped > 0 {
            for batch in kept {
                let runs = batch.origins().chunk_by(|one, next| one.stream == next.stream);
                survivors.extend(runs.map(|run| batch.stream(run[0])));
            }
            survivors.extend(rejected.iter().map(|letter| letter.stream.as_str()));
        }
        for range in arrival.input.ranges {
            if dropped == 0 || survivors.contains(range.stream.as_str()) {
                self.drops.note_kept(&range.stream);
            } else {
                self.drops.note_dropped(&self.latest, range);
            }
        }
    }

    pub fn take_dropped(&mut self) -> Vec<Dropped> {
        self.drops.take_changed()
    }
}
