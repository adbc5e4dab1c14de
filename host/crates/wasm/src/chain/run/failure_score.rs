//! Tells a few bad events from a guest that fails on nearly everything.

/// One event that the guest handles makes up for this many that it fails on, so a streak grows only while
/// more than nine events in ten fail.
const FORGIVEN_PER_SUCCESS: u64 = 9;

/// Recent failures that no successes have made up for.
#[derive(Debug, Default)]
pub struct FailureScore(u64);

impl FailureScore {
    pub fn succeed(&mut self, events: usize) {
        self.0 = self.0.saturating_sub(events as u64 * FORGIVEN_PER_SUCCESS);
    }

    /// Returns the streak's length.
    pub fn fail(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}
