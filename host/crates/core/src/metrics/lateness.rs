//! Measures how late events are, by their `timestamp` header. A few samples from each batch stand for the whole batch.

use parking_lot::Mutex;

use super::{Lateness, LatenessBucket};
use crate::event::{Batch, TIMESTAMP, parse_timestamp};

const BOUNDS_SECONDS: [u64; 9] = [1, 10, 60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400];
const SAMPLES: usize = 16;

#[derive(Default)]
pub struct LatenessStats(Mutex<Sums>);

#[derive(Default)]
struct Sums {
    events: [u64; BOUNDS_SECONDS.len() + 1],
    seconds: f64,
}

impl LatenessStats {
    pub fn note(&self, batch: &Batch) {
        let Some(times) = batch.header(TIMESTAMP).filter(|_| !batch.is_empty()) else { return };
        let (now, stride) = (chrono::Utc::now().timestamp_millis(), batch.len().div_ceil(SAMPLES));
        let mut sums = self.0.lock();
        for start in (0..batch.len()).step_by(stride) {
            let stratum = start..batch.len().min(start + stride);
            // The sample is random, because a fixed stride could always miss a device whose events come at regular
            // turns.
            let Some(time) = times.get(fastrand::usize(stratum.clone())).and_then(parse_timestamp) else { continue };
            let seconds = now.saturating_sub(time).max(0) as f64 / 1000.0;
            sums.events[BOUNDS_SECONDS.partition_point(|&bound| (bound as f64) < seconds)] += stratum.len() as u64;
            sums.seconds += seconds * stratum.len() as f64;
        }
    }

    pub fn read(&self) -> Lateness {
        let sums = self.0.lock();
        let bucket =
            |(index, &events)| LatenessBucket { up_to_seconds: BOUNDS_SECONDS.get::<usize>(index).copied(), events };
        Lateness { buckets: sums.events.iter().enumerate().map(bucket).collect(), sum_seconds: sums.seconds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_keeps_the_number_of_events_and_nearly_their_shares() {
        fastrand::seed(1);
        let (stats, now) = (LatenessStats::default(), chrono::Utc::now().timestamp_millis());
        let mut batch = Batch::from_stream(String::new(), [""; 1020].into_iter().collect(), &[0; 1020]);
        for (event, time) in [i64::MAX, i64::MAX, now - 7_200_000, i64::MIN].iter().cycle().take(1020).enumerate() {
            batch.header_mut(TIMESTAMP).set(event, &time.to_string());
        }
        (0..200).for_each(|_| stats.note(&batch));
        let events = Vec::from_iter(stats.read().buckets.iter().map(|bucket| bucket.events));
        assert_eq!((events.iter().sum::<u64>(), events[0] + events[6] + events[9]), (204_000, 204_000));
        assert!([6, 9].iter().all(|&bucket| events[bucket].abs_diff(51_000) < 5000), "{events:?}");
    }
}
