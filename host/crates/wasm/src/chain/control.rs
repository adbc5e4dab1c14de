//! The methods with which an agent inspects and changes a running [`Chain`]. `live` and `swap` do the work.

use anyhow::Result;
use weir_core::config::Section;
use weir_core::event::Guest;
use weir_core::metrics::{InterceptorMetrics, Problem};

use super::Chain;
use super::swap::{self, ChangedModule, GuestStatus, ModuleLocation, ShadowRun, Successor, SwapOutcome, Swapper};
use super::trial::Destinations;

/// Status.
impl Chain {
    /// The interceptors' full names, such as `r1.i1`.
    pub fn interceptors(&self) -> Vec<String> {
        self.0.live.interceptors()
    }

    /// The live guest of an interceptor, if it has had any event since it was loaded.
    pub fn guest_with_events(&self, interceptor: &str) -> Option<Guest> {
        let versions = self.versions();
        let live = versions.iter().find(|version| version.stage.name == interceptor)?;
        live.first_event_at.get().map(|_| Guest::clone(&live.identity))
    }

    /// Waits for a swap that is being saved.
    pub fn status(&self) -> Vec<GuestStatus> {
        swap::status(&self.0.live)
    }

    /// Does not wait for a swap that is being saved.
    pub fn metrics(&self) -> Vec<InterceptorMetrics> {
        swap::metrics(&self.0.live)
    }

    /// The modules that cannot be read, and the swaps that were refused.
    pub fn problems(&self) -> Vec<Problem> {
        swap::problems(&self.0.live)
    }

    /// Why the source must not be read for now, if there is a reason.
    pub fn reason_to_wait(&self) -> Option<String> {
        self.0.live.reason_to_wait()
    }
}

/// Starting an agent.
impl Chain {
    /// Compares the configured interceptors with those of the last run. `route` is a digest of what the source reads
    /// and where its events go. Returns a warning if the earlier interceptors run in place of the configured ones.
    pub fn resume(&self, route: &str) -> Option<String> {
        swap::resume(&self.0.live, route)
    }

    /// Saves the guests that the chain starts with, and its `route`.
    pub fn remember(&self, route: &str) {
        self.0.live.remember(route);
    }

    pub fn is_on_route(&self, route: &str) -> bool {
        self.0.live.is_on_route(route)
    }

    /// Ends the start check, and accepts the live interceptors.
    pub fn accept(&self) {
        self.0.live.accept();
    }
}

/// Swapping one module.
impl Chain {
    /// `module` is a built-in guest's name, an absolute path or a URL. With no `trial`, the swap is forced.
    pub fn swap(&self, interceptor: &str, module: &str, trial: Option<Destinations>) -> Result<SwapOutcome> {
        self.swapper().swap(interceptor, module, trial)
    }

    /// Undoes the last swap, or calls off a swap that is still on trial.
    pub fn rollback(&self, interceptor: &str) -> Result<SwapOutcome> {
        self.swapper().rollback(interceptor)
    }

    /// Compares a module with the live guest on copies of live batches, until `goes_on` returns false.
    pub fn shadow(
        &self,
        interceptor: &str,
        module: &str,
        destinations: Destinations,
        goes_on: impl FnMut(&SwapOutcome) -> bool,
    ) -> Result<ShadowRun> {
        self.swapper().shadow(interceptor, module, destinations, goes_on)
    }

    /// Swaps in the module of a shadow run, if the module passed.
    pub fn promote(&self, shadow_run: ShadowRun, trial: Option<Destinations>) -> Result<SwapOutcome> {
        self.swapper().promote(shadow_run, trial)
    }

    /// Polls the configured modules for changes. Call this several times a second.
    pub fn changed_modules(&self, location: ModuleLocation) -> Vec<ChangedModule> {
        self.swapper().changed_modules(location)
    }

    /// Gives a changed module its trial, and swaps it in if it passes.
    pub fn consider(&self, module: ChangedModule, destinations: Destinations) {
        self.swapper().consider(module, destinations);
    }

    /// Records which guests have served their probation.
    pub fn end_probations(&self) {
        self.0.live.end_probations();
    }

    fn swapper(&self) -> Swapper<'_> {
        Swapper { chain: &self.0.live, samples: &self.0.samples, candidates: &self.0.candidates }
    }
}

/// Reloading the configuration.
impl Chain {
    /// Whether `next` has other interceptors, keys or granted files.
    pub fn differs_from(&self, next: &Self) -> bool {
        let (versions, next) = (self.versions(), next.versions());
        versions.len() != next.len()
            || versions.iter().zip(&*next).any(|(one, other)| !one.stage.is_same_as(&other.stage))
    }

    /// Gives `next` its trial, if there is to be one. Nothing that runs is changed.
    pub fn try_reloaded(&self, next: &Self, trial: Option<Destinations>) -> Result<Successor> {
        self.swapper().try_reloaded(next.versions(), trial)
    }

    /// Makes the reloaded interceptors live. Returns false if they stay on trial for now.
    pub fn take_over(&self, successor: Successor) -> bool {
        self.swapper().take_over(successor)
    }
}

/// Changes that are still on trial.
impl Chain {
    pub fn has_candidates(&self) -> bool {
        !self.0.candidates.is_empty()
    }

    /// One line for each change on trial.
    pub fn describe_candidates(&self) -> Vec<String> {
        self.0.candidates.describe(&self.0.live.source)
    }

    /// Continues each trial on the events that have arrived. An error is the refusal of a reload.
    pub fn advance_candidates(&self, destinations: Destinations) -> Result<()> {
        self.0.candidates.advance_all(&self.0.live, &self.0.samples, destinations)
    }

    /// Calls off the trial of a reloaded configuration.
    pub fn withdraw_reload(&self) {
        self.0.candidates.withdraw_reload();
    }
}

/// Protective guests.
impl Chain {
    /// The full names of the protective interceptors.
    pub fn protective(&self) -> Vec<String> {
        let versions = self.versions();
        let stages = versions.iter().map(|version| &version.stage);
        stages.filter(|stage| stage.keys.is_protective).map(|stage| stage.name.clone()).collect()
    }

    /// The values whose events a `filter` of the chain drops.
    pub fn excluded_values(&self) -> Vec<String> {
        self.versions().iter().flat_map(|version| version.excluded_values()).collect()
    }

    /// Drops the copies of recent events, gives the guests fresh instances, and forgets any of these guests that a
    /// rollback would bring back.
    pub fn purge(&self, guests: &[Guest]) {
        self.0.live.purges.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        self.0.samples.clear();
        for version in self.versions().iter() {
            version.stage.journal.lock().forget(guests);
        }
    }

    /// Whether a source's keys list a protective guest, valid or not.
    pub fn is_protected_by(source: &Section) -> bool {
        swap::is_protected_by(source)
    }

    /// Copies the protective guests of `from` into the keys of `source`.
    pub fn add_protection(source: &mut Section, from: &Section) {
        swap::add_protection(source, from);
    }

    /// Makes the protective guests of a source's new keys live. Returns whether the chain changed.
    pub fn protect(&self, source: &Section) -> bool {
        swap::protect(&self.0.live, source)
    }

    /// The source's keys, if it is time to try loading its protective guests again.
    pub fn keys_to_retry(&self) -> Option<Section> {
        swap::keys_to_retry(&self.0.live)
    }

    /// Makes the source wait, because a refused configuration replaces it by `successor`, which has a protective guest.
    pub fn wait_for_successor(&self, successor: &str) {
        swap::wait_for_successor(&self.0.live, successor);
    }

    /// Call this once a configuration has been accepted, since all its protective guests are then live.
    pub fn stop_waiting_for_protection(&self) {
        swap::stop_waiting_for_protection(&self.0.live);
    }
}
