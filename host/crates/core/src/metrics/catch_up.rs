//! Estimates how long a backlog will take to clear, if the backlog goes on shrinking as it has lately.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
/// A source looks up the end of its input only every few seconds. Between two looks even a growing backlog seems to
/// shrink, so a shorter decline is ignored.
const SHORTEST_DECLINE: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct CatchUpEstimator(VecDeque<(Instant, u64)>);

impl CatchUpEstimator {
    /// Notes the backlog, and returns the seconds until it is gone. Returns `None` if the backlog does not shrink.
    pub fn note(&mut self, now: Instant, backlog: u64) -> Option<f64> {
        self.0.retain(|(at, _)| now - *at <= WINDOW);
        self.0.push_back((now, backlog));
        if backlog == 0 {
            return Some(0.0);
        }
        let &(at, peak) = self.0.iter().max_by_key(|(_, backlog)| *backlog)?;
        (now - at >= SHORTEST_DECLINE).then(|| (now - at).as_secs_f64() * backlog as f64 / (peak - backlog) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimates(backlog_at: impl Fn(u64) -> u64) -> Vec<Option<f64>> {
        let (mut estimator, start) = (CatchUpEstimator::default(), Instant::now());
        (0..=100).map(|second| estimator.note(start + Duration::from_secs(second), backlog_at(second))).collect()
    }

    #[test]
    fn only_a_backlog_that_shrinks_has_an_end() {
        let shrinking = estimates(|second| 1000 - 10 * second);
        assert_eq!([shrinking[10], shrinking[80], shrinking[100]], [Some(90.0), Some(20.0), Some(0.0)]);
        assert!(estimates(|_| 1000).iter().all(Option::is_none));
        assert!(estimates(|second| 1000 + second / 5 * 100 - second * 10).iter().all(Option::is_none));
    }
}
