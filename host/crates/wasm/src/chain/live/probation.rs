//! Reverts a new guest that keeps failing on events that the earlier guest handles.
//!
//! A guest can be reverted only during its probation. Otherwise bad events could, months after a swap, bring back a
//! guest that nobody remembers.

use std::sync::Arc;

use super::live_chain::LiveChain;
use crate::chain::state::SwapCause;
use crate::chain::version::GuestVersion;
use crate::sandbox::Failure;

impl LiveChain {
    /// Replaces `failing` with `earlier`, unless another swap has already replaced `failing`.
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

    /// Records which guests have served their probation, so that a restart does not put them on probation again.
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
