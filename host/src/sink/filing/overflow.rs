//! The events for which no file can be opened, because all that may be open are in use.
//!
//! Closing one for each would turn a backfill into a file for every few events. So they are gathered until
//! the next checkpoint, and then written one partition after another.

use std::mem;

use foldhash::HashMap;

use super::Slot;
use crate::event::Batch;

/// A checkpoint is due after this much input.
const ROUND_BYTES: usize = 64 * 1024 * 1024;
/// Or when this many wait, since short events take more memory than their bodies do.
const MANY_EVENTS: usize = 1024 * 1024;
/// Or when they are for this many files, each of which that checkpoint must record.
const MANY_SLOTS: usize = 16 * 1024;

/// For each event, in order: its batch, and its place there.
type Places = Vec<(u32, u32)>;

#[derive(Default)]
pub struct Overflow {
    batches: Vec<Batch>,
    slots: HashMap<Slot, Places>,
    /// The events of the batch in hand that will make up the next of `batches`.
    chosen: Vec<u32>,
    events: usize,
    /// Of all batches since it was last emptied, as a log would hold them.
    input_bytes: usize,
}

impl Overflow {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn holds(&self, slot: &Slot) -> bool {
        self.slots.contains_key(slot)
    }

    /// They are of the batch that the next [`Self::end_batch`] names.
    pub fn add(&mut self, slot: Slot, events: &[u32]) {
        let (batch, first) = (self.batches.len() as u32, self.chosen.len() as u32);
        self.slots.entry(slot).or_default().extend((first..).take(events.len()).map(|event| (batch, event)));
        self.chosen.extend(events);
    }

    pub fn end_batch(&mut self, batch: &Batch) {
        self.input_bytes += batch.bodies().bytes().len() + batch.len();
        if !self.chosen.is_empty() {
            self.events += self.chosen.len();
            self.batches.push(batch.select(&mem::take(&mut self.chosen)));
        }
    }

    pub fn is_full(&self) -> bool {
        !self.is_empty() && self.fill() >= 1.0
    }

    /// The checkpoint that it asked for is too long in coming.
    pub fn is_overdue(&self) -> bool {
        !self.is_empty() && self.fill() >= 1.25
    }

    /// The slot that had an event last comes last, so that its file is among those that stay open.
    pub fn take(&mut self) -> (Vec<Batch>, Vec<(Slot, Places)>) {
        let Self { batches, slots, .. } = mem::take(self);
        let mut slots = Vec::from_iter(slots);
        slots.sort_unstable_by_key(|(_, events)| events.last().copied());
        (batches, slots)
    }

    fn fill(&self) -> f64 {
        let measures = [(self.input_bytes, ROUND_BYTES), (self.events, MANY_EVENTS), (self.slots.len(), MANY_SLOTS)];
        measures.map(|(amount, most)| amount as f64 / most as f64).into_iter().fold(0.0, f64::max)
    }
}
