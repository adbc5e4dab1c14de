//! Counts that one thread adds to while another reads them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Traffic;
use crate::event::{Batch, DeadLetter};

/// Of one part. An interceptor's guests may each bring others.
const MOST_COUNTERS: usize = 256;

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, more: u64) {
        self.0.fetch_add(more, Ordering::Relaxed);
    }

    pub fn subtract(&self, less: u64) {
        self.0.fetch_sub(less, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, count: u64) {
        self.0.store(count, Ordering::Relaxed);
    }
}

/// A number of events, and the bytes of their bodies.
#[derive(Clone, Copy)]
pub struct Volume {
    events: u64,
    bytes: u64,
}

impl Volume {
    pub fn of(batch: &Batch) -> Self {
        Self { events: batch.len() as u64, bytes: batch.bodies().bytes().len() as u64 }
    }

    pub fn of_letters(letters: &[DeadLetter]) -> Self {
        Self { events: letters.len() as u64, bytes: letters.iter().map(|it| it.event.body.len() as u64).sum() }
    }

    pub fn without(self, part: Self) -> Self {
        Self { events: self.events.saturating_sub(part.events), bytes: self.bytes.saturating_sub(part.bytes) }
    }
}

#[derive(Default)]
pub struct TrafficStats {
    events_in: Count,
    bytes_in: Count,
    events_out: Count,
    bytes_out: Count,
    pub dropped: Count,
    pub rejected: Count,
    pub errors: Count,
}

impl TrafficStats {
    pub fn came_in(&self, volume: Volume) {
        self.events_in.add(volume.events);
        self.bytes_in.add(volume.bytes);
    }

    pub fn went_out(&self, volume: Volume) {
        self.events_out.add(volume.events);
        self.bytes_out.add(volume.bytes);
    }

    pub fn read(&self) -> Traffic {
        Traffic {
            events_in: self.events_in.get(),
            bytes_in: self.bytes_in.get(),
            events_out: self.events_out.get(),
            bytes_out: self.bytes_out.get(),
            dropped: self.dropped.get(),
            rejected: self.rejected.get(),
            errors: self.errors.get(),
        }
    }
}

/// The counters that a part names itself. They go on when a swap or a reload replaces what keeps them.
#[derive(Default)]
pub struct OwnCounters(Mutex<BTreeMap<String, Followed>>);

#[derive(Default)]
struct Followed {
    total: u64,
    last_seen: u64,
}

impl OwnCounters {
    pub fn add(&self, name: &str, amount: u64) {
        self.change(name, |count| count.total = count.total.saturating_add(amount));
    }

    /// For counts that a part keeps itself, from which [`Self::follow`] is to go on.
    pub fn start_at(&self, counts: &[(String, u64)]) {
        self.0.lock().values_mut().for_each(|count| count.last_seen = 0);
        counts.iter().for_each(|(name, now)| self.change(last_word(name), |count| count.last_seen = *now));
    }

    /// Adds what they have grown by.
    pub fn follow(&self, counts: &[(String, u64)]) {
        for (name, now) in counts {
            self.change(last_word(name), |count| {
                count.total += now.saturating_sub(count.last_seen);
                count.last_seen = count.last_seen.max(*now);
            });
        }
    }

    pub fn read(&self) -> BTreeMap<String, u64> {
        self.0.lock().iter().map(|(name, count)| (name.clone(), count.total)).collect()
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Followed)) {
        let mut counts = self.0.lock();
        if let Some(count) = counts.get_mut(name) {
            change(count);
        } else if counts.len() < MOST_COUNTERS {
            change(counts.entry(name.to_owned()).or_default());
        }
    }
}

/// Sources and sinks put their own names before those of their counters.
fn last_word(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Of all the guests that one interceptor has had.
#[derive(Default)]
pub struct GuestStats {
    pub traffic: TrafficStats,
    pub busy_nanos: Count,
    pub memory_bytes: Count,
    pub counters: OwnCounters,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_goes_on_whether_its_keeper_is_replaced_or_kept() {
        let (counters, at) = (OwnCounters::default(), |count| [("r1.lost-bytes".to_owned(), count)]);
        counters.follow(&at(5));
        counters.start_at(&[]);
        counters.follow(&at(7));
        counters.start_at(&at(7));
        counters.follow(&at(8));
        assert_eq!(counters.read(), [("lost-bytes".to_owned(), 13)].into());
    }

    #[test]
    fn names_are_bounded() {
        let counters = OwnCounters::default();
        (0..2000).for_each(|number| counters.add(&(number % 1000).to_string(), 1));
        assert_eq!((counters.read().len(), counters.read()["0"]), (MOST_COUNTERS, 2));
    }
}
