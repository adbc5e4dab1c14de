//! The result of passing one batch through a chain.

use std::sync::Arc;

use weir_core::event;
use weir_core::event::{Batch, DeadLetter};

/// The outputs and dead letters of one batch, with the counts that account for the rest of its events.
#[derive(Debug, Default)]
pub struct Passed {
    /// The outputs, in order. No batch is empty.
    pub batches: Vec<Batch>,
    pub dead_letters: Vec<DeadLetter>,
    /// How many events the guests discarded.
    pub dropped: u64,
    /// The discarded events, which are collected only while a tap asks for them.
    pub discards: Option<Vec<Batch>>,
    /// How many events the guests added by splitting one event into several.
    pub split: u64,
    /// The guests that did the work. After a revert, they differ from the chain version that the batch entered.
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
