//! For a while after a swap, a guest that fails where the earlier one does not is taken out again.
//!
//! Not for ever: or bad events could, months later, bring back a guest that nobody remembers.

use std::sync::Arc;

use super::{Cause, Kept};
use crate::chain::Chain;
use crate::chain::version::Version;
use crate::sandbox::Failure;

impl Version {
    /// The guest that this one would be reverted to.
    pub fn fallback(&self) -> Option<Kept> {
        let journal = self.stage.journal.lock();
        let is_live = journal.live.as_ref().is_some_and(|live| self.is(live));
        journal.earlier.clone().filter(|_| is_live && journal.is_on_probation && !self.has_proved_itself())
    }

    /// Counted from its first event, since an idle guest proves nothing.
    fn has_proved_itself(&self) -> bool {
        self.debut.get().is_some_and(|debut| debut.elapsed() >= self.stage.keys.probation)
    }
}

impl Chain {
    /// Does nothing if another swap has come first.
    pub(in crate::chain) fn revert(&self, failing: &Arc<Version>, earlier: &Arc<Version>, failure: &Failure) {
        let _installing = self.0.installing.lock();
        if !self.runs(failing) {
            return;
        }
        let (stage, reason) =
            (&failing.stage, format!("once live, it kept failing where the earlier guest does not: {failure}"));
        {
            let mut journal = stage.journal.lock();
            journal.go_live(earlier.kept(), Cause::Revert);
            journal.refuse(&failing.kept(), reason.clone());
        }
        earlier.remember();
        self.set_lineup(self.lineup_with(earlier));
        tracing::error!("{}: reverted to {}, and refused {}: {reason}", stage.name, earlier.kept(), failing.kept());
    }

    /// Records the guests that have proved themselves, so that a restart does not put them on probation again.
    pub fn end_probations(&self) {
        for version in self.lineup().iter().filter(|version| version.has_proved_itself()) {
            if version.stage.journal.lock().is_on_probation {
                self.amend(&version.stage, |journal| {
                    journal.is_on_probation &= !journal.live.as_ref().is_some_and(|live| version.is(live));
                });
            }
        }
    }
}
