//! The chain version that is live, and its copy in the agent's state folder.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use weir_core::config::Section;

use crate::chain::config::{Loader, Stage};
use crate::chain::state::{Journal, RefusedChain, SavedChain, SavedInterceptor, StateFolder};
use crate::chain::version::{ChainVersion, GuestVersion, unchanged_in, warn_if_unsaved};

/// What the threads that run a chain share with the threads that change it.
#[derive(Default)]
pub struct LiveChain {
    /// The source's name.
    pub source: String,
    /// `None` unless the chain was read from a configuration.
    pub loader: Option<Loader>,
    /// Every batch takes this lock, so it is never held for longer than a clone.
    pub versions: Mutex<ChainVersion>,
    /// Held while the chain version and its journals change together.
    pub installing: Mutex<()>,
    /// A digest of what the source reads and where its events go. A start compares two chains only on the same route.
    pub route: Mutex<String>,
    /// The interceptors of the last reload, if a trial refused them.
    pub refused: Mutex<Option<RefusedChain>>,
    /// Set until the start check has passed.
    pub baseline: Mutex<Option<Baseline>>,
    /// How often the guests have been told to forget what they have seen.
    pub purges: AtomicU64,
    /// Set while the source waits for a protective guest.
    pub unprotected: Mutex<Option<Unprotected>>,
}

/// The chain of the last run, which the start check compares the live chain with.
pub struct Baseline {
    pub versions: ChainVersion,
    /// The live chain version that has failed the check, and the message that says why.
    pub refusal: Option<(ChainVersion, String)>,
}

/// Why a source waits for a protective guest.
pub struct Unprotected {
    pub message: String,
    /// The full names of the interceptors that the source waits for.
    pub missing: Vec<String>,
    /// The source's keys, and when to try loading its protective guests again.
    pub retry: Option<(Section, Instant)>,
}

impl LiveChain {
    pub fn versions(&self) -> ChainVersion {
        self.versions.lock().clone()
    }

    /// The interceptors' full names, such as `r1.i1`.
    pub fn interceptors(&self) -> Vec<String> {
        self.versions().iter().map(|version| version.stage.name.clone()).collect()
    }

    pub fn runs(&self, version: &Arc<GuestVersion>) -> bool {
        self.versions().iter().any(|live| Arc::ptr_eq(live, version))
    }

    pub fn stage(&self, interceptor: &str) -> Result<Arc<Stage>> {
        let found = self.versions().iter().find(|it| it.stage.name == interceptor).map(|it| it.stage.clone());
        found.with_context(|| format!("the agent no longer has the interceptor {interceptor}"))
    }

    pub fn has(&self, stage: &Arc<Stage>) -> bool {
        self.versions().iter().any(|version| Arc::ptr_eq(&version.stage, stage))
    }

    pub fn versions_with(&self, version: &Arc<GuestVersion>) -> ChainVersion {
        let pick =
            |live: &Arc<GuestVersion>| if Arc::ptr_eq(&live.stage, &version.stage) { version } else { live }.clone();
        self.versions().iter().map(pick).collect()
    }

    pub fn merged_with(&self, next: &[Arc<GuestVersion>]) -> ChainVersion {
        let versions = self.versions();
        next.iter().map(|new| unchanged_in(&versions, new)).collect()
    }

    /// Replaces the live chain version, and saves the chain. The caller must hold `installing`.
    pub fn set_versions(&self, versions: ChainVersion) {
        let old = std::mem::replace(&mut *self.versions.lock(), versions);
        // The old version is dropped outside the lock, because dropping it may close instances.
        drop(old);
        self.save();
    }

    pub fn missing_protection(&self) -> Option<String> {
        self.unprotected.lock().as_ref().map(|unprotected| unprotected.message.clone())
    }

    /// Why the source must not be read for now.
    pub fn reason_to_wait(&self) -> Option<String> {
        self.missing_protection().or_else(|| {
            let (versions, message) = self.baseline.lock().as_ref()?.refusal.clone()?;
            Arc::ptr_eq(&versions, &self.versions()).then_some(message)
        })
    }

    /// Records the guests that the chain starts with, on this `route`.
    pub fn remember(&self, route: &str) {
        let _installing = self.installing.lock();
        self.versions().iter().for_each(|version| version.remember());
        route.clone_into(&mut self.route.lock());
        self.save();
    }

    pub fn is_on_route(&self, route: &str) -> bool {
        *self.route.lock() == route
    }

    pub fn amend(&self, stage: &Stage, change: impl FnOnce(&mut Journal)) {
        let _installing = self.installing.lock();
        change(&mut stage.journal.lock());
        let journal = stage.journal.lock().clone();
        warn_if_unsaved(
            stage.loader.state.as_ref().map_or(Ok(()), |state| state.save(&stage.name, &journal, None)),
            stage,
        );
    }

    /// Ends the start check. A later start then compares its interceptors with those that are live now.
    pub fn accept(&self) {
        let _installing = self.installing.lock();
        let baseline = self.baseline.lock().take();
        if baseline.is_some() {
            self.save();
        }
    }

    /// Applies a change that needs no trial to the baseline too, so that the start check does not count the change.
    pub fn amend_baseline(&self, amend: impl FnOnce(&[Arc<GuestVersion>]) -> Vec<Arc<GuestVersion>>) {
        if let Some(baseline) = self.baseline.lock().as_mut() {
            baseline.versions = amend(&baseline.versions).into();
        }
    }

    /// Saves the accepted chain, which is the baseline until the start check has passed. The caller must hold
    /// `installing`.
    pub fn save(&self) {
        let Some(state) = self.state() else { return };
        let baseline = self.baseline.lock().as_ref().map(|baseline| baseline.versions.clone());
        let interceptors = baseline.unwrap_or_else(|| self.versions()).iter().map(SavedInterceptor::of).collect();
        let (route, refused) = (self.route.lock().clone(), self.refused.lock().clone());
        if let Err(error) = state.save_chain(&self.source, &SavedChain { route, interceptors, refused }) {
            tracing::warn!("{}: a restart may not know which interceptors ran: {error:#}", self.source);
        }
    }

    pub fn state(&self) -> Option<&StateFolder> {
        self.loader.as_ref()?.state.as_deref()
    }
}
