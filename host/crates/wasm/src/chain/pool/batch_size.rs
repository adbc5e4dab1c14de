//! Decides how many events a guest gets in one call.
//!
//! The size shrinks after a failure and grows after success. This one rule both isolates a bad event and adapts to a
//! guest that is slow or needs much memory.

use weir_core::event::Batch;

/// Each failure may cost a whole timeout while a success costs little, so dividing by eight beats halving.
const SHRINK_FACTOR: usize = 8;

/// After a call that takes less than this share of the guest's time and memory, the size doubles.
const LOW_UTILIZATION: f64 = 0.25;

const FIRST_GROWTH_INTERVAL: u64 = 16;

#[derive(Debug)]
pub struct BatchSizer {
    size: usize,
    /// How many of the coming events were in the last call that failed.
    suspects: usize,
    /// How many calls of the full size have succeeded with a utilization that was not low.
    loaded_calls: u64,
    /// After this many loaded calls the size doubles anyway, because the load may be a fixed cost such as a large
    /// table. The interval doubles with each failure that no event explains, so a guest at its limit is probed ever
    /// more rarely.
    growth_interval: u64,
}

impl Default for BatchSizer {
    fn default() -> Self {
        Self { size: Batch::MAX_EVENTS, suspects: 0, loaded_calls: 0, growth_interval: FIRST_GROWTH_INTERVAL }
    }
}

impl BatchSizer {
    pub fn size(&self) -> usize {
        self.size
    }

    /// `utilization` is the larger of the shares, from 0 to 1, that the call took of the guest's time and memory.
    pub fn succeeded(&mut self, events: usize, utilization: f64) {
        self.suspects = self.suspects.saturating_sub(events);
        if self.suspects > 0 {
            return;
        }
        self.loaded_calls += u64::from(events == self.size);
        if utilization < LOW_UTILIZATION || self.loaded_calls >= self.growth_interval {
            self.size = self.size.max(events * 2).min(Batch::MAX_EVENTS);
            self.loaded_calls = 0;
        }
    }

    pub fn failed(&mut self, events: usize) {
        let growth_interval = self.growth_interval.saturating_mul(2);
        *self = Self { size: events.div_ceil(SHRINK_FACTOR), suspects: events, loaded_calls: 0, growth_interval };
    }

    /// The size stays small for now, since bad events often come in runs.
    pub fn found_bad_event(&mut self) {
        *self = Self { size: self.size, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_whose_utilization_is_a_fixed_cost_gets_whole_batches_again() {
        let mut sizer = BatchSizer::default();
        sizer.failed(2);
        sizer.found_bad_event();
        (0..200).for_each(|_| sizer.succeeded(sizer.size(), 0.6));
        assert_eq!(sizer.size(), Batch::MAX_EVENTS);
    }

    #[test]
    fn a_guest_that_can_take_only_so_many_events_is_seldom_offered_more() {
        let (mut sizer, mut failures, mut events) = (BatchSizer::default(), 0, 0);
        for _ in 0..100_000 {
            match sizer.size() {
                size @ ..=100 => {
                    sizer.succeeded(size, size as f64 / 100.0);
                    events += size;
                }
                size => {
                    sizer.failed(size);
                    failures += 1;
                }
            }
        }
        assert!(failures < 15 && events > 100_000 * 25, "{failures} failures, {events} events");
    }
}
