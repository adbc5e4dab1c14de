//! Tells a few bad events from a guest that fails on nearly everything.

/// Each event that the guest handles cancels this many failures, so the score grows only while more than nine events in
/// ten fail.
const FORGIVEN_PER_SUCCESS: u64 = 9;

/// The number of recent failures that no successes have cancelled.
#[derive(Debug, Default)]
pub struct FailureScore(u64);

impl FailureScore {
    pub fn succeed(&mut self, events: usize) {
        self.0 = self.0.saturating_sub(events as u64 * FORGIVEN_PER_SUCCESS);
    }

    /// Counts a failure, and returns the new score.
    pub fn fail(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}
