//! The result of passing one batch through a chain.

use std::sync::Arc;

use weir_core::event;
use weir_core::event::{Batch, DeadLetter};

/// What became of a batch.
#[derive(Debug, Default)]
pub struct Passed {
    /// In order. None is empty.
    pub batches: Vec<Batch>,
    pub dead_letters: Vec<DeadLetter>,
    /// How many events the guests discarded.
    pub dropped: u64,
    /// Those events, while a tap asks for them.
    pub discards: Option<Vec<Batch>>,
    /// How many they added, by making several of one.
    pub split: u64,
    /// Those that did the work, which after a revert are not all in the batch's lineup.
    pub guests: Vec<Arc<event::Guest>>,
}

impl Passed {
    pub(in crate::chain) fn of(batch: Batch) -> Self {
        let mut passed = Self::default();
        passed.push(batch);
        passed
    }

    pub(in crate::chain) fn push(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }
}
