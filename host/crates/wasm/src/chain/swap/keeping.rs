//! Puts journals on the shelf. The flow reads a journal when its guest fails, so none is locked while it is written.

use anyhow::Result;

use super::Journal;
use crate::chain::Chain;
use crate::chain::stage::Stage;
use crate::chain::version::GuestVersion;

impl Chain {
    /// Records the guests that the chain starts with, on this `route`.
    pub fn remember(&self, route: &str) {
        let _installing = self.0.installing.lock();
        self.versions().iter().for_each(|version| version.remember());
        route.clone_into(&mut self.0.route.lock());
        self.save();
    }

    pub fn is_on_route(&self, route: &str) -> bool {
        *self.0.route.lock() == route
    }

    pub(super) fn amend(&self, stage: &Stage, change: impl FnOnce(&mut Journal)) {
        let _installing = self.0.installing.lock();
        change(&mut stage.journal.lock());
        let journal = stage.journal.lock().clone();
        warn_unless(stage.loader.state.as_ref().map_or(Ok(()), |state| state.save(&stage.name, &journal, None)), stage);
    }
}

impl GuestVersion {
    /// Saves a journal that names this version, and its module.
    pub(super) fn save(&self, journal: &Journal) -> Result<()> {
        let (stage, module) = (&self.stage, self.unsaved.lock().take());
        stage.loader.state.as_ref().map_or(Ok(()), |state| state.save(&stage.name, journal, module.as_ref()))
    }

    pub(super) fn remember(&self) {
        // Keys that run are not refused, however they got here.
        self.stage.journal.lock().refused_keys.take_if(|refusal| refusal.digest == self.stage.fingerprint);
        let journal = self.stage.journal.lock().clone();
        warn_unless(self.save(&journal), &self.stage);
    }
}

/// A full disk is no reason to stop a flow.
fn warn_unless(saved: Result<()>, stage: &Stage) {
    if let Err(error) = saved {
        tracing::warn!("{}: a restart may not know which guest ran, or which was refused: {error:#}", stage.name);
    }
}
