//! Where lanes leave copies of events for one reader, within its rate and a bound on memory.

use std::mem;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, DeadLetter, Shown};

use super::{Fate, Point};

/// A tray that holds less takes one more event, however large.
const MAX_BYTES: usize = 2 << 20;

/// What even an empty event or header counts as.
const LEAST_BYTES: usize = 128;

pub struct Tray {
    pub point: Point,
    fates: Vec<Fate>,
    /// In events a second.
    rate: f64,
    state: Mutex<State>,
}

struct State {
    catch: Catch,
    bytes: usize,
    /// How many events might have been taken at `reckoned`. It saves up for one second at most.
    allowance: f64,
    reckoned: Instant,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Catch {
    pub sightings: Vec<Sighting>,
    /// How many events they were picked from.
    pub seen: u64,
}

/// A dropped or rejected event is as it entered the interceptor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub outcome: Fate,
    pub stream: String,
    pub offset: u64,
    #[serde(flatten)]
    pub event: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Events of one fate.
#[derive(Clone, Copy)]
pub enum Lot<'a> {
    Kept(&'a [Batch]),
    Dropped(&'a [Batch]),
    Rejected(&'a [DeadLetter]),
}

impl Tray {
    pub fn new(point: Point, fates: &[Fate], rate: u32) -> Self {
        let rate = f64::from(rate);
        let state = State { catch: Catch::default(), bytes: 0, allowance: rate, reckoned: Instant::now() };
        Self { point, fates: fates.to_vec(), rate, state: Mutex::new(state) }
    }

    pub fn shows(&self, fate: Fate) -> bool {
        self.fates.contains(&fate)
    }

    pub fn offer(&self, lots: &[Lot]) {
        let lots = || lots.iter().filter(|lot| self.shows(lot.fate()));
        let events: usize = lots().map(|lot| lot.len()).sum();
        let state = &mut *self.state.lock();
        state.catch.seen += events as u64;
        let rested = mem::replace(&mut state.reckoned, Instant::now());
        state.allowance = (state.allowance + (state.reckoned - rested).as_secs_f64() * self.rate).min(self.rate);

        // Evenly spread from a random start, so that no fate and no place in a batch is favoured.
        let (picks, start) = (events.min(state.allowance as usize), fastrand::usize(..events.max(1)));
        let first = state.catch.sightings.len();
        for place in (0..picks).map(|pick| (start + pick * events) / picks) {
            if state.bytes >= MAX_BYTES {
                break;
            }
            let (lot, index) = locate(lots(), |lot| lot.len(), place);
            let sighting = lot.sighting(index);
            (state.bytes, state.allowance) = (state.bytes + sighting.size(), state.allowance - 1.0);
            state.catch.sightings.push(sighting);
        }
        state.catch.sightings[first..].sort_by(|a, b| (&a.stream, a.offset).cmp(&(&b.stream, b.offset)));
    }

    pub fn empty(&self) -> Catch {
        let mut state = self.state.lock();
        state.bytes = 0;
        mem::take(&mut state.catch)
    }
}

impl Lot<'_> {
    fn fate(self) -> Fate {
        match self {
            Self::Kept(_) => Fate::Kept,
            Self::Dropped(_) => Fate::Dropped,
            Self::Rejected(_) => Fate::Rejected,
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Kept(batches) | Self::Dropped(batches) => batches.iter().map(Batch::len).sum(),
            Self::Rejected(letters) => letters.len(),
        }
    }

    fn sighting(self, index: usize) -> Sighting {
        let (event, stream, offset, reason) = match self {
            Self::Kept(batches) | Self::Dropped(batches) => {
                let (batch, index) = locate(batches.iter(), |batch| batch.len(), index);
                let origin = batch.origins()[index];
                (batch.event(index), batch.stream(origin).to_owned(), origin.offset, None)
            }
            Self::Rejected(letters) => {
                let DeadLetter { event, stream, offset, reason, .. } = letters[index].clone();
                (event, stream, offset, Some(weir_core::config::hidden(reason)))
            }
        };
        Sighting { outcome: self.fate(), stream, offset, event: event.into(), reason }
    }
}

impl Sighting {
    fn size(&self) -> usize {
        let headers = self.event.headers.iter().map(|(name, value)| LEAST_BYTES + name.len() + value.len());
        let texts = self.event.body.len() + self.stream.len() + self.reason.as_ref().map_or(0, String::len);
        LEAST_BYTES + texts + headers.sum::<usize>()
    }
}

/// The part that has this place among the events of all the parts, and the place within it.
fn locate<T>(parts: impl Iterator<Item = T>, len: impl Fn(&T) -> usize, mut place: usize) -> (T, usize) {
    for part in parts {
        match place.checked_sub(len(&part)) {
            Some(rest) => place = rest,
            None => return (part, place),
        }
    }
    unreachable!("a place is below the number of events")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(events: u64) -> [Batch; 1] {
        let bodies = (0..events).map(|_| [b'x'; 1000]).collect();
        [Batch::from_stream("a.log".into(), bodies, &Vec::from_iter(0..events))]
    }

    #[test]
    fn a_tray_that_nobody_empties_stays_small_and_counts_all_that_passed() {
        let (tray, batches) = (Tray::new(Point::Entrance, &[Fate::Kept], u32::MAX), batch(100));
        (0..1000).for_each(|_| tray.offer(&[Lot::Kept(&batches)]));
        let catch = tray.empty();
        assert_eq!((catch.seen, catch.sightings.len()), (100_000, MAX_BYTES.div_ceil(catch.sightings[0].size())));
        tray.offer(&[Lot::Kept(&batches)]);
        assert_eq!(tray.empty().sightings.len(), 100);
    }

    #[test]
    fn a_sample_has_each_fate_in_its_share() {
        let tray = Tray::new(Point::Entrance, &[Fate::Kept, Fate::Dropped], 10);
        tray.offer(&[Lot::Kept(&batch(700)), Lot::Dropped(&batch(300))]);
        let sightings = tray.empty().sightings;
        assert_eq!((sightings.len(), sightings.iter().filter(|it| it.outcome == Fate::Dropped).count()), (10, 3));
    }
}
