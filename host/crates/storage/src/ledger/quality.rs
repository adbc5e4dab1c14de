//! Running totals of all events and of bad events, and a short history of those totals.

use serde::{Deserialize, Serialize};

const MINUTE: i64 = 60_000;
/// The history is kept short, because every commit writes all of it.
const MOST_SAMPLES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventQuality {
    pub events: u64,
    pub rejected: u64,
    /// The events for which a guest used a fallback value, as the guests count them.
    pub fallen_back: u64,
    /// The events that went to partitions with no period. They may be counted in `fallen_back` too.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub undated: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl EventQuality {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, more: Self) -> Self {
        self.combine(more, u64::saturating_add)
    }

    /// Raises running totals to a later reading, and returns the rise. A repeated or older reading adds nothing.
    pub(super) fn rise_to(&mut self, reading: Self) -> Self {
        let rise = reading.since(*self);
        *self = self.plus(rise);
        rise
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            events: by(self.events, other.events),
            rejected: by(self.rejected, other.rejected),
            fallen_back: by(self.fallen_back, other.fallen_back),
            undated: by(self.undated, other.undated),
        }
    }
}

/// The totals at the ends of some minutes, oldest first. Older samples are further apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<(i64, EventQuality)>);

impl History {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn note(&mut self, now: i64, before: EventQuality, after: EventQuality) {
        let (samples, minute) = (&mut self.0, now.div_euclid(MINUTE));
        if samples.is_empty() {
            samples.push((minute - 1, before));
        }
        match samples.last_mut() {
            // Another agent's clock may be ahead.
            Some((last, quality)) if *last >= minute => *quality = after,
            _ => samples.push((minute, after)),
        }
        if samples.len() > MOST_SAMPLES {
            let span = |from: usize, to: usize| samples[to].0.saturating_sub(samples[from].0) as f64;
            let last = samples.len() - 1;
            let gap_for_its_age = |&at: &usize| span(at - 1, at + 1) / span(at, last);
            let least_missed = (1..last).min_by(|one, other| gap_for_its_age(one).total_cmp(&gap_for_its_age(other)));
            samples.remove(least_missed.unwrap_or(0));
        }
    }

    /// The totals at this time, or somewhat earlier.
    pub(super) fn at(&self, time: i64) -> Option<EventQuality> {
        let earlier = self.0.iter().rfind(|(minute, _)| *minute < time.div_euclid(MINUTE));
        earlier.or(self.0.first()).map(|(_, quality)| *quality)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(events: i64) -> EventQuality {
        EventQuality { events: events as u64, ..EventQuality::default() }
    }

    #[test]
    fn a_month_fits_and_no_answer_is_late_or_far_too_early() {
        let (mut history, minutes) = (History::default(), 30 * 1440);
        (0..minutes).for_each(|minute| history.note(minute * MINUTE + 5, of(minute), of(minute + 1)));
        assert_eq!(history.0.len(), MOST_SAMPLES);
        for age in [0, 1, 10, 60, 600, 1440, 10_000, minutes] {
            let counted = minutes - history.at((minutes - age) * MINUTE).unwrap().events as i64;
            assert!((age..=2 * age).contains(&counted), "{counted} minutes are counted for {age}");
        }
    }

    #[test]
    fn what_came_before_a_quiet_spell_is_not_counted_after_it() {
        let mut history = History::default();
        history.note(10 * MINUTE, of(7), of(50));
        history.note(900 * MINUTE, of(50), of(60));
        assert_eq!([0, 500, 901].map(|minute| history.at(minute * MINUTE)), [7, 50, 60].map(|it| Some(of(it))));
    }
}
