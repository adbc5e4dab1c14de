//! Holds copies of events for the reader of one tap, within the tap's rate and a bound on memory.

use std::mem;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, DeadLetter, JsonEvent};

use super::point::{TapOutcome, TapPoint};

/// A buffer that holds fewer bytes than this takes one more event, however large the event is.
const MAX_BYTES: usize = 2 << 20;

/// The overhead that is counted for each event and each header.
const LEAST_BYTES: usize = 128;

pub struct TapBuffer {
    pub point: TapPoint,
    outcomes: Vec<TapOutcome>,
    /// The most events to sample in a second.
    rate: f64,
    state: Mutex<State>,
}

struct State {
    sample: TapSample,
    bytes: usize,
    /// A token bucket: how many events could be sampled at `refilled_at`. It holds one second's worth at most.
    allowance: f64,
    refilled_at: Instant,
}

/// The events that a tap has sampled since it was last read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TapSample {
    pub sightings: Vec<TappedEvent>,
    /// How many events the sample was picked from.
    pub seen: u64,
}

/// One sampled event. A dropped or rejected event is shown as it entered the interceptor.
#[derive(Debug, Serialize, Deserialize)]
pub struct TappedEvent {
    pub outcome: TapOutcome,
    pub stream: String,
    pub offset: u64,
    #[serde(flatten)]
    pub event: JsonEvent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Events that have the same outcome.
#[derive(Clone, Copy)]
pub enum EventGroup<'a> {
    Kept(&'a [Batch]),
    Dropped(&'a [Batch]),
    Rejected(&'a [DeadLetter]),
}

impl TapBuffer {
    pub fn new(point: TapPoint, outcomes: &[TapOutcome], rate: u32) -> Self {
        let rate = f64::from(rate);
        let state = State { sample: TapSample::default(), bytes: 0, allowance: rate, refilled_at: Instant::now() };
        Self { point, outcomes: outcomes.to_vec(), rate, state: Mutex::new(state) }
    }

    pub fn shows(&self, outcome: TapOutcome) -> bool {
        self.outcomes.contains(&outcome)
    }

    pub fn sample(&self, groups: &[EventGroup]) {
        let groups = || groups.iter().filter(|group| self.shows(group.outcome()));
        let events: usize = groups().map(|group| group.len()).sum();
        let state = &mut *self.state.lock();
        state.sample.seen += events as u64;
        let last_refill = mem::replace(&mut state.refilled_at, Instant::now());
        state.allowance =
            (state.allowance + (state.refilled_at - last_refill).as_secs_f64() * self.rate).min(self.rate);

        // The picks are spread evenly from a random start, so that no outcome and no place in a batch is favoured.
        let (picks, start) = (events.min(state.allowance as usize), fastrand::usize(..events.max(1)));
        let first = state.sample.sightings.len();
        for place in (0..picks).map(|pick| (start + pick * events) / picks) {
            if state.bytes >= MAX_BYTES {
                break;
            }
            let (group, index) = locate(groups(), |group| group.len(), place);
            let tapped_event = group.tapped_event(index);
            (state.bytes, state.allowance) = (state.bytes + tapped_event.size(), state.allowance - 1.0);
            state.sample.sightings.push(tapped_event);
        }
        state.sample.sightings[first..].sort_by(|a, b| (&a.stream, a.offset).cmp(&(&b.stream, b.offset)));
    }

    pub fn drain(&self) -> TapSample {
        let mut state = self.state.lock();
        state.bytes = 0;
        mem::take(&mut state.sample)
    }
}

impl EventGroup<'_> {
    fn outcome(self) -> TapOutcome {
        match self {
            Self::Kept(_) => TapOutcome::Kept,
            Self::Dropped(_) => TapOutcome::Dropped,
            Self::Rejected(_) => TapOutcome::Rejected,
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Kept(batches) | Self::Dropped(batches) => batches.iter().map(Batch::len).sum(),
            Self::Rejected(letters) => letters.len(),
        }
    }

    fn tapped_event(self, index: usize) -> TappedEvent {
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
        TappedEvent { outcome: self.outcome(), stream, offset, event: event.into(), reason }
    }
}

impl TappedEvent {
    fn size(&self) -> usize {
        let headers = self.event.headers.iter().map(|(name, value)| LEAST_BYTES + name.len() + value.len());
        let texts = self.event.body.len() + self.stream.len() + self.reason.as_ref().map_or(0, String::len);
        LEAST_BYTES + texts + headers.sum::<usize>()
    }
}

/// Finds the part that holds event number `place`, counted over all the parts, and the event's index in that part.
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
    fn a_buffer_that_nobody_drains_stays_small_and_counts_all_that_passed() {
        let (buffer, batches) = (TapBuffer::new(TapPoint::Entrance, &[TapOutcome::Kept], u32::MAX), batch(100));
        (0..1000).for_each(|_| buffer.sample(&[EventGroup::Kept(&batches)]));
        let sample = buffer.drain();
        assert_eq!((sample.seen, sample.sightings.len()), (100_000, MAX_BYTES.div_ceil(sample.sightings[0].size())));
        buffer.sample(&[EventGroup::Kept(&batches)]);
        assert_eq!(buffer.drain().sightings.len(), 100);
    }

    #[test]
    fn a_sample_has_each_outcome_in_its_share() {
        let buffer = TapBuffer::new(TapPoint::Entrance, &[TapOutcome::Kept, TapOutcome::Dropped], 10);
        buffer.sample(&[EventGroup::Kept(&batch(700)), EventGroup::Dropped(&batch(300))]);
        let sightings = buffer.drain().sightings;
        assert_eq!((sightings.len(), sightings.iter().filter(|it| it.outcome == TapOutcome::Dropped).count()), (10, 3));
    }
}
