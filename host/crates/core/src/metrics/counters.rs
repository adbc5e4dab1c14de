//! Counters that one thread adds to while another thread reads them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Traffic;
use crate::event::{Batch, DeadLetter};

/// The limit on one component's named counters. Each guest that is swapped into an interceptor may bring new names.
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

    /// That many of these events, if they are of average size.
    pub fn share_of(self, events: u64) -> Self {
        Self { events, bytes: self.bytes * events / self.events.max(1) }
    }

    pub fn without(self, part: Self) -> Self {
        Self { events: self.events.saturating_sub(part.events), bytes: self.bytes.saturating_sub(part.bytes) }
    }
}

/// The live counters behind [`Traffic`].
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

/// The counters that a component names itself. They keep counting when a swap or a reload replaces the component.
#[derive(Default)]
pub struct NamedCounters(Mutex<BTreeMap<String, NamedCounter>>);

#[derive(Default)]
struct NamedCounter {
    total: u64,
    last_seen: u64,
}

impl NamedCounters {
    pub fn add(&self, name: &str, amount: u64) {
        self.change(name, |count| count.total = count.total.saturating_add(amount));
    }

    /// Notes the present values of counters that the component keeps itself. [`Self::add_growth`] counts from these
    /// values.
    pub fn set_baseline(&self, counts: &[(String, u64)]) {
        self.0.lock().values_mut().for_each(|count| count.last_seen = 0);
        counts.iter().for_each(|(name, now)| self.change(without_prefix(name), |count| count.last_seen = *now));
    }

    /// Adds the amounts by which the component's own counters have grown since they were last seen.
    pub fn add_growth(&self, counts: &[(String, u64)]) {
        for (name, now) in counts {
            self.change(without_prefix(name), |count| {
                count.total += now.saturating_sub(count.last_seen);
                count.last_seen = count.last_seen.max(*now);
            });
        }
    }

    pub fn read(&self) -> BTreeMap<String, u64> {
        self.0.lock().iter().map(|(name, count)| (name.clone(), count.total)).collect()
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut NamedCounter)) {
        let mut counts = self.0.lock();
        if let Some(count) = counts.get_mut(name) {
            change(count);
        } else if counts.len() < MOST_COUNTERS {
            change(counts.entry(name.to_owned()).or_default());
        }
    }
}

/// Strips the prefix from a name such as `r1.lost-bytes`. Sources and sinks prefix their counters with their own names.
fn without_prefix(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The live metrics of one interceptor, summed over all the guests that it has had.
#[derive(Default)]
pub struct GuestStats {
    pub traffic: TrafficStats,
    pub busy_nanos: Count,
    pub memory_bytes: Count,
    pub counters: NamedCounters,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_goes_on_whether_its_component_is_replaced_or_kept() {
        let (counters, at) = (NamedCounters::default(), |count| [("r1.lost-bytes".to_owned(), count)]);
        counters.add_growth(&at(5));
        counters.set_baseline(&[]);
        counters.add_growth(&at(7));
        counters.set_baseline(&at(7));
        counters.add_growth(&at(8));
        assert_eq!(counters.read(), [("lost-bytes".to_owned(), 13)].into());
    }

    #[test]
    fn names_are_bounded() {
        let counters = NamedCounters::default();
        (0..2000).for_each(|number| counters.add(&(number % 1000).to_string(), 1));
        assert_eq!((counters.read().len(), counters.read()["0"]), (MOST_COUNTERS, 2));
    }
}
