//! Loads a module as the guest of one interceptor, and checks that it may run there.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::config::Invalid;
use weir_core::event;
use weir_core::os::machine::cores;

use super::load_error::LoadError;
use crate::chain::config::{InterceptorStats, OnFailure, Sha256, Stage};
use crate::chain::state::{ModuleFile, SavedGuest};
use crate::sandbox::{BuiltIn, EventTime, Guest, Instance, MASK, Setup, StartError, digest};

/// One module with one set of settings, which has started successfully as the guest of a stage.
pub struct GuestVersion {
    pub stage: Arc<Stage>,
    pub guest: Arc<Guest>,
    /// How a table's manifest names this guest.
    pub identity: Arc<event::Guest>,
    /// Where the module came from.
    module: String,
    /// The built-in guest that has this very module, if any.
    built_in: Option<&'static BuiltIn>,
    pub is_stateless: bool,
    pub workers: usize,
    pub stats: Arc<InterceptorStats>,
    /// The module, until it has been saved in the module cache.
    pub unsaved: Mutex<Option<ModuleFile>>,
    /// Instances that were started before a swap, so that the flow does not wait for them.
    warm_instances: Mutex<Vec<Instance>>,
    /// When the guest got its first event, which is when its probation starts.
    pub first_event_at: OnceLock<Instant>,
    pub handover: OnceLock<SwapPause>,
    /// The stream and offset of the event at which the guest's failures last paused the flow.
    pub paused_at: Mutex<Option<(String, u64)>>,
}

/// An interceptor as `weir check` reports it.
#[derive(Clone, Debug, Serialize)]
pub struct Description {
    /// The full name, such as `r1.i1`.
    pub name: String,
    /// A built-in guest's name, a path or a URL.
    pub module: String,
    /// Empty if the module has not been fetched.
    pub digest: String,
    pub stateless: bool,
    pub settings: BTreeMap<String, String>,
}

/// How long a swap held up the flow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwapPause {
    /// How long no batch could enter the chain.
    pub pause_micros: u64,
    /// From the start of that pause until the first batch had left the chain.
    pub first_batch_micros: u64,
}

impl GuestVersion {
    /// Loads `file` with the configured settings.
    pub fn from_file(stage: &Arc<Stage>, file: ModuleFile) -> Result<Arc<Self>, LoadError> {
        let settings = stage.settings_for(&file.name);
        Self::load(stage, file, settings)
    }

    /// Loads a guest from the module cache, with the settings that it was saved with.
    pub fn from_saved(stage: &Arc<Stage>, saved_guest: &SavedGuest) -> Result<Arc<Self>, LoadError> {
        let file = stage.loader.state.as_ref().and_then(|state| state.module(saved_guest)).ok_or_else(|| {
            LoadError::of_type(Invalid::new(format!("the agent's copy of {saved_guest} is gone"), "use weir swap"))
        })?;
        Self::load(stage, file, saved_guest.settings.clone())
    }

    fn load(stage: &Arc<Stage>, file: ModuleFile, settings: BTreeMap<String, String>) -> Result<Arc<Self>, LoadError> {
        let (keys, sandbox, origin) = (&stage.keys, &stage.loader.sandbox, &file.name);
        if keys.sha256.as_ref().is_some_and(|Sha256(pinned)| file.digest != *pinned) {
            let help = "put the pinned module back; or, if this one is meant, pin its digest with wasm.sha256";
            let what = Invalid::new(format!("{origin} has another digest: {}", file.digest), help);
            return Err(LoadError { key: "wasm.sha256".to_owned(), what });
        }
        // A guest cannot see the keys under `wasm.`, so the host must refuse this setting for it.
        if (origin == MASK || keys.is_protective) && keys.policy.on_failure == OnFailure::Pass {
            let cause = "pass would let an event that this guest fails on through unmasked";
            let what = Invalid::new(cause, "write reject or stop");
            return Err(LoadError { key: "wasm.onFailure".to_owned(), what });
        }
        // Flume's guests ignore unknown settings, so one of them would start without error in a mask's place.
        let is_other_built_in =
            BuiltIn::named(origin).is_some() && origin != MASK && *origin != stage.origin.to_string();
        if keys.is_protective && is_other_built_in {
            let cause = format!("{} is protective, and {origin} would take its protection away", stage.name);
            return Err(LoadError::of_type(Invalid::new(cause, "if this is meant, change the configuration")));
        }
        let module = (sandbox.load_within(&file.bytes, keys.compiling))
            .map_err(|what| LoadError::of_type(Invalid::new(format!("{origin}: {}", what.cause), what.help)))?;
        let setup = Setup { name: stage.name.clone(), settings, data: keys.data.clone(), limits: keys.limits };
        let guest = Guest::new(sandbox, module, setup, stage.stats.metrics.clone());
        let instance = Instance::start(&guest).map_err(|error| LoadError::to_start(&error, &guest.setup))?;
        let is_stateless = instance.is_stateless();
        instance.close();

        let mut version = Self::new(stage, guest, origin.clone(), is_stateless, stage.stats.clone());
        version.built_in = BuiltIn::of_module(&file.bytes, &version.guest.setup.settings);
        *version.unsaved.get_mut() = stage.loader.state.is_some().then_some(file);
        Ok(Arc::new(version))
    }

    fn new(
        stage: &Arc<Stage>,
        guest: Arc<Guest>,
        module: String,
        is_stateless: bool,
        stats: Arc<InterceptorStats>,
    ) -> Self {
        // A granted file, such as a list of users or a mask's key, decides what a guest does as much as a setting.
        let mut settings = guest.setup.settings.clone();
        settings.extend(guest.setup.data.iter().map(|(name, bytes)| (format!("wasm.data.{name}"), digest(bytes))));
        let identity = event::Guest::new(&stage.name, guest.module.digest(), &settings);
        Self {
            stage: stage.clone(),
            identity: Arc::new(event::Guest { is_protective: stage.keys.is_protective, ..identity }),
            guest,
            module,
            built_in: None,
            is_stateless,
            workers: if is_stateless { stage.keys.workers.unwrap_or_else(cores) } else { 1 },
            stats,
            unsaved: Mutex::default(),
            warm_instances: Mutex::default(),
            first_event_at: OnceLock::new(),
            handover: OnceLock::new(),
            paused_at: Mutex::default(),
        }
    }

    /// A copy of this version for trials, with its own instances, log and counters.
    pub fn shadow_copy(&self) -> Arc<Self> {
        let setup = Setup { name: format!("{} (on trial)", self.stage.name), ..Setup::clone(&self.guest.setup) };
        let guest = Guest::new(&self.stage.loader.sandbox, self.guest.module.clone(), setup, Arc::default());
        let shadow_copy = Self::new(&self.stage, guest, self.module.clone(), self.is_stateless, Arc::default());
        shadow_copy.warm_up(1);
        Arc::new(shadow_copy)
    }

    /// Starts instances ahead of need. An error is ignored here, and reported when the instance is needed.
    pub fn warm_up(&self, instances: usize) {
        let started: Vec<_> =
            (0..instances.clamp(1, self.workers)).flat_map(|_| Instance::start(&self.guest)).collect();
        self.warm_instances.lock().extend(started);
    }

    /// Returns an instance that has seen no event.
    pub fn fresh_instance(&self) -> Result<Instance, StartError> {
        let spare = self.warm_instances.lock().pop();
        spare.map_or_else(|| Instance::start(&self.guest), Ok)
    }

    pub fn to_saved(&self) -> SavedGuest {
        let Description { module, digest, settings, .. } = self.describe();
        SavedGuest { module, digest, settings }
    }

    pub fn is(&self, saved_guest: &SavedGuest) -> bool {
        saved_guest.is(self.guest.module.digest(), &self.guest.setup.settings)
    }

    /// The guest that a revert would bring back. `None` once the probation is over.
    pub fn revert_target(&self) -> Option<SavedGuest> {
        let journal = self.stage.journal.lock();
        let is_live = journal.live.as_ref().is_some_and(|live| self.is(live));
        journal.earlier.clone().filter(|_| is_live && journal.is_on_probation && !self.has_served_probation())
    }

    /// Probation is counted from the guest's first event, since an idle guest proves nothing.
    pub fn has_served_probation(&self) -> bool {
        self.first_event_at.get().is_some_and(|first_event_at| first_event_at.elapsed() >= self.stage.keys.probation)
    }

    /// The headers that the guest can set. `None` if it may set any.
    pub fn headers(&self) -> Option<Vec<String>> {
        self.built_in?.headers(&self.guest.setup.settings)
    }

    /// How the interceptor dates events, if it is `event-time`.
    pub fn event_time(&self) -> Option<EventTime> {
        let Stage { name, keys, loader, .. } = &*self.stage;
        self.is_event_time().then(|| EventTime::new(name, &keys.settings, loader.sandbox.agent_info().zone))
    }

    pub fn is_event_time(&self) -> bool {
        self.acts_as().is_some_and(BuiltIn::is_event_time)
    }

    pub fn stamps_arrival(&self) -> bool {
        self.acts_as().is_some_and(|guest| guest.stamps_arrival(&self.stage.keys.settings))
    }

    pub fn stamps_if_absent(&self) -> bool {
        self.acts_as().is_some_and(|guest| guest.stamps_if_absent(&self.guest.setup.settings))
    }

    /// Whether the guest dates events by their `timestamp` header.
    pub fn reads_timestamp(&self) -> bool {
        self.is_event_time() && self.guest.setup.settings.get("fromHeader").is_some_and(|it| it == event::TIMESTAMP)
    }

    pub fn clock_setting(&self) -> Option<String> {
        self.acts_as()?.clock_setting(&self.guest.setup.settings)
    }

    /// The values whose events the guest drops, if it is a `filter` that names values.
    pub fn excluded_values(&self) -> Vec<String> {
        self.acts_as().map(|guest| guest.excluded_values(&self.guest.setup.settings)).unwrap_or_default()
    }

    /// The configured module comes first: a patched `event-time` that is swapped in must not cost a table its markers.
    fn acts_as(&self) -> Option<&'static BuiltIn> {
        self.stage.built_in.get().copied().or(self.built_in)
    }

    pub fn describe(&self) -> Description {
        Description {
            name: self.stage.name.clone(),
            module: self.module.clone(),
            digest: self.guest.module.digest().to_owned(),
            stateless: self.is_stateless,
            settings: self.guest.setup.settings.clone(),
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = (String, u64)> {
        let own = [("traps", &self.stats.traps), ("restarts", &self.stats.restarts)];
        let mut counters = self.guest.counters();
        counters.retain(|(name, _)| own.iter().all(|(reserved, _)| name != reserved));
        counters.extend(own.map(|(name, count)| (name.to_owned(), count.load(Ordering::Relaxed))));
        let above_zero = counters.into_iter().filter(|(_, count)| *count > 0);
        above_zero.map(|(name, count)| (format!("{}.{name}", self.stage.name), count))
    }
}

impl Drop for GuestVersion {
    fn drop(&mut self) {
        self.warm_instances.get_mut().drain(..).for_each(Instance::close);
    }
}
