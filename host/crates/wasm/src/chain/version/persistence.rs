//! Saves guest versions in the agent's state folder, and restores them from there.

use std::sync::Arc;

use anyhow::Result;
use weir_core::config::Section;

use super::guest_version::GuestVersion;
use crate::chain::config::{Keys, Loader, ModuleOrigin, Stage};
use crate::chain::state::{Journal, RefusedChain, SavedInterceptor, SwapCause};
use crate::sandbox::digest;

impl GuestVersion {
    /// Saves this version's module, and a journal that names it.
    pub fn save(&self, journal: &Journal) -> Result<()> {
        let (stage, module) = (&self.stage, self.unsaved.lock().take());
        stage.loader.state.as_ref().map_or(Ok(()), |state| state.save(&stage.name, journal, module.as_ref()))
    }

    pub fn remember(&self) {
        // Keys that are live are no longer refused, however they became live.
        self.stage.journal.lock().refused_keys.take_if(|refusal| refusal.digest == self.stage.fingerprint);
        let journal = self.stage.journal.lock().clone();
        warn_if_unsaved(self.save(&journal), &self.stage);
    }
}

impl SavedInterceptor {
    pub fn of(version: &Arc<GuestVersion>) -> Self {
        let Stage { name, prefix, fingerprint, absolute_keys, .. } = &*version.stage;
        let [name, prefix, fingerprint] = [name, prefix, fingerprint].map(String::clone);
        Self { name, prefix, fingerprint, keys: absolute_keys.clone(), guest: version.to_saved() }
    }

    /// Loads the interceptor as it was saved. `None` if its module or one of its granted files is gone.
    pub fn restore(&self, loader: &Loader) -> Option<Arc<GuestVersion>> {
        let mut section = Section::of_pairs(self.prefix.trim_end_matches('.'), &self.keys);
        let keys = Keys::read(&mut section);
        let origin = ModuleOrigin::of_argument(keys.kind.as_ref()?, loader).ok().filter(|_| !section.is_broken())?;
        let stage = Stage::new(self.name.clone(), &section, origin, keys, loader);
        let stage = Arc::new(Stage { fingerprint: self.fingerprint.clone(), ..stage });
        let version = GuestVersion::from_saved(&stage, &self.guest).ok()?;
        let mut journal = stage.journal.lock();
        if journal.keys != stage.fingerprint {
            journal.reconfigure(&stage.fingerprint);
        }
        journal.go_live(self.guest.clone(), SwapCause::Revert);
        Some(version)
    }
}

impl RefusedChain {
    pub fn new(versions: &[Arc<GuestVersion>], reason: &str) -> Self {
        Self { fingerprint: fingerprint(versions), reason: reason.to_owned() }
    }

    pub fn is(&self, versions: &[Arc<GuestVersion>]) -> bool {
        self.fingerprint == fingerprint(versions)
    }
}

fn fingerprint(versions: &[Arc<GuestVersion>]) -> String {
    let stages: String = versions.iter().map(|it| format!("{}\0{}\0", it.stage.name, it.stage.fingerprint)).collect();
    digest(stages.as_bytes())
}

/// A failure to save only warns, because a full disk is no reason to stop a flow.
pub fn warn_if_unsaved(saved: Result<()>, stage: &Stage) {
    if let Err(error) = saved {
        tracing::warn!("{}: a restart may not know which guest ran, or which was refused: {error:#}", stage.name);
    }
}
