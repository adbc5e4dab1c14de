//! Makes a guest, or the interceptors of a reload, live.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::live_chain::LiveChain;
use crate::chain::state::SwapCause;
use crate::chain::version::{GuestVersion, inserted};

impl LiveChain {
    /// Installs a version that needs no trial. The baseline gets it too, so that the start check ignores the change.
    pub fn install_untried(&self, version: &Arc<GuestVersion>, by: SwapCause, remark: &str) -> Result<()> {
        let order = self.interceptors();
        self.amend_baseline(|baseline| inserted(baseline.to_vec(), &order, version.clone()));
        self.install(version, by, remark)
    }

    /// Saves the swap, and then makes `version` live. `remark` is appended to the log line.
    pub fn install(&self, version: &Arc<GuestVersion>, by: SwapCause, remark: &str) -> Result<()> {
        let stage = &version.stage;
        version.warm_up(stage.stats.most_workers.load(Ordering::Relaxed));
        let _installing = self.installing.lock();
        let mut journal = stage.journal.lock().clone();
        journal.go_live(version.to_saved(), by);
        if by == SwapCause::File {
            journal.configured_digest = version.guest.module.digest().to_owned();
        }
        version.save(&journal).context("the swap would not outlast a restart")?;
        *stage.journal.lock() = journal;
        self.set_versions(self.versions_with(version));
        tracing::info!("{}: swapped to {} by {by}{remark}", stage.name, version.to_saved());
        Ok(())
    }

    pub fn replace_interceptors(&self, next: &[Arc<GuestVersion>]) {
        let old = self.versions();
        let is_new = |version: &&Arc<GuestVersion>| !old.iter().any(|it| it.stage.is_same_as(&version.stage));
        let busiest = old.iter().map(|it| it.stats.most_workers.load(Ordering::Relaxed)).max().unwrap_or(1);
        next.iter().filter(is_new).for_each(|version| version.warm_up(busiest));

        let _installing = self.installing.lock();
        let versions = self.merged_with(next);
        versions.iter().filter(is_new).for_each(|version| version.remember());
        self.set_versions(versions.clone());
        for gone in old.iter().filter(|old| versions.iter().all(|it| it.stage.name != old.stage.name)) {
            gone.stage.loader.state.as_ref().inspect(|state| state.forget(&gone.stage.name));
        }
    }
}
