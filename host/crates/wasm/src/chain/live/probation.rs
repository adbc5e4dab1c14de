//! For a while after a swap, a guest that fails where the earlier one does not is taken out again.
//!
//! Not for ever: or bad events could, months later, bring back a guest that nobody remembers.

use std::sync::Arc;

use super::live_chain::LiveChain;
use crate::chain::state::SwapCause;
use crate::chain::version::GuestVersion;
use crate::sandbox::Failure;

impl LiveChain {
    /// Does nothing if another swap has come first.
    pub fn revert(&self, failing: &Arc<GuestVersion>, earlier: &Arc<GuestVersion>, failure: &Failure) {
        let _installing = self.installing.lock();
        if !self.runs(failing) {
            return;
        }
        let (stage, reason) =
            (&failing.stage, format!("once live, it kept failing where the earlier guest does not: {failure}"));
        {
            let mut journal = stage.journal.lock();
            journal.go_live(earlier.to_saved(), SwapCause::Revert);
            journal.refuse(&failing.to_saved(), reason.clone());
        }
        earlier.remember();
        self.set_versions(self.versions_with(earlier));
        tracing::error!(
            "{}: reverted to {}, and refused {}: {reason}",
            stage.name,
            earlier.to_saved(),
            failing.to_saved()
        );
    }

    /// Records the guests that have proved themselves, so that a restart does not put them on probation again.
    pub fn end_probations(&self) {
        for version in self.versions().iter().filter(|version| version.has_served_probation()) {
            if version.stage.journal.lock().is_on_probation {
                self.amend(&version.stage, |journal| {
                    journal.is_on_probation &= !journal.live.as_ref().is_some_and(|live| version.is(live));
                });
            }
        }
    }
}
