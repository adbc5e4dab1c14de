//! What a start makes of interceptors that differ from those of the last run.
//!
//! Those that a reload's trial refused stay out. Any other change is live at once, and the chain that it replaces
//! is the baseline of the [start check](crate::chain::start_check) until that has passed.

use std::sync::Arc;

use weir_core::text::escape::quoted;

use super::protection::with_protection;
use super::saved::{SavedChain, SavedInterceptor};
use super::{StateFolder, SwapCause};
use crate::chain::trial::have_same_guests;
use crate::chain::version::GuestVersion;
use crate::chain::{Chain, ChainVersion};

/// The chain of the last run, while the one that replaces it has yet to pass on its first events.
pub struct Baseline {
    pub versions: ChainVersion,
    /// The live lineup that has failed, and how.
    pub refusal: Option<(ChainVersion, String)>,
}

impl Chain {
    /// For an agent that starts. `route` stands for what the source reads, and where its events go.
    /// Returns why the configured interceptors do not run, if they do not.
    pub fn resume(&self, route: &str) -> Option<String> {
        let (loader, configured) = (self.0.loader.as_ref()?, self.versions());
        let Some(saved) = self.state()?.chain(&self.0.source) else {
            self.apply_journaled_refusals();
            return None;
        };
        if saved.route != route {
            return None;
        }
        let restore = |saved: &SavedInterceptor| {
            let is_same = |it: &&Arc<GuestVersion>| {
                it.stage.name == saved.name && it.stage.fingerprint == saved.fingerprint && it.is(&saved.guest)
            };
            configured.iter().find(is_same).cloned().or_else(|| saved.restore(loader))
        };
        // One that cannot be had again is taken to have let every event by.
        let earlier: Vec<_> = saved.interceptors.iter().filter_map(restore).collect();
        let is_whole = earlier.len() == saved.interceptors.len();
        let protective = Vec::from_iter(configured.iter().filter(|it| it.stage.keys.is_protective).cloned());
        let earlier: ChainVersion = with_protection(&earlier, &self.interceptors(), &protective).into();
        if have_same_guests(&earlier, &configured) {
            return None;
        }
        let Some(refused) = saved.refused.filter(|refused| is_whole && refused.is(&configured)) else {
            *self.0.baseline.lock() = Some(Baseline { versions: earlier, refusal: None });
            return None;
        };
        *self.0.versions.lock() = earlier;
        let message = format!(
            "{} goes on with its earlier interceptors, since a trial refused those of the configuration: {}\n  \
             help: correct them; or, if this is meant, use weir reload --force",
            self.0.source, refused.reason
        );
        *self.0.refused.lock() = Some(refused);
        Some(message)
    }

    /// Ends the start check: the live interceptors are those that a later start compares with.
    pub fn accept(&self) {
        let _installing = self.0.installing.lock();
        let baseline = self.0.baseline.lock().take();
        if baseline.is_some() {
            self.save();
        }
    }

    /// Gives the baseline a change that needs no trial, so that the start check does not count it.
    pub(super) fn amend_baseline(&self, amend: impl FnOnce(&[Arc<GuestVersion>]) -> Vec<Arc<GuestVersion>>) {
        if let Some(baseline) = self.0.baseline.lock().as_mut() {
            baseline.versions = amend(&baseline.versions).into();
        }
    }

    /// The caller holds `installing`.
    pub(super) fn save(&self) {
        let Some(state) = self.state() else { return };
        let baseline = self.0.baseline.lock().as_ref().map(|baseline| baseline.versions.clone());
        let interceptors = baseline.unwrap_or_else(|| self.versions()).iter().map(SavedInterceptor::of).collect();
        let (route, refused) = (self.0.route.lock().clone(), self.0.refused.lock().clone());
        if let Err(error) = state.save_chain(&self.0.source, &SavedChain { route, interceptors, refused }) {
            tracing::warn!("{}: a restart may not know which interceptors ran: {error:#}", self.0.source);
        }
    }

    fn state(&self) -> Option<&StateFolder> {
        self.0.loader.as_ref()?.state.as_deref()
    }

    /// A state folder from before chains were saved has a reload's refusal in the journal of each changed interceptor.
    fn apply_journaled_refusals(&self) {
        for version in self.versions().iter().filter(|version| !version.stage.keys.is_protective) {
            let (stage, mut journal) = (&version.stage, version.stage.journal.lock());
            let refusal = journal.refused_keys.take().filter(|refusal| refusal.digest == stage.fingerprint);
            let Some((refusal, earlier)) = refusal.zip(journal.earlier.clone()) else { continue };
            let Ok(earlier) = GuestVersion::from_saved(stage, &earlier) else { continue };
            tracing::warn!(
                "{}: goes on with {} and its earlier settings, since a trial refused the present keys: {}\n  \
                 help: correct them; or, if this is meant, use weir swap --force {} {}",
                stage.name,
                earlier.to_saved(),
                refusal.reason,
                quoted(&stage.name),
                quoted(&stage.origin.to_string())
            );
            journal.go_live(earlier.to_saved(), SwapCause::Revert);
            journal.refuse(&version.to_saved(), refusal.reason);
            let versions = self.versions_with(&earlier);
            *self.0.versions.lock() = versions;
        }
    }
}
