//! One interceptor as it is configured.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use weir_core::config::{Invalid, Section};

use super::keys::{Keys, beside};
use super::loader::Loader;
use super::origin::ModuleOrigin;
use super::stats::InterceptorStats;
use super::watch_state::WatchState;
use crate::chain::state::{Journal, ModuleFile, SavedGuest};
use crate::sandbox::{BuiltIn, digest};

/// An interceptor's keys and history. A stage outlasts the guests that are swapped in and out of it.
pub struct Stage {
    /// The full name, such as `r1.i1`.
    pub name: String,
    /// What the interceptor's keys start with, such as `a1.sources.r1.interceptors.i1.`.
    pub prefix: String,
    pub origin: ModuleOrigin,
    /// The built-in guest whose module `origin` held when the interceptor was configured, if any.
    pub built_in: OnceLock<&'static BuiltIn>,
    pub keys: Keys,
    /// A digest of the interceptor's keys, which tells whether the configuration has changed.
    pub fingerprint: String,
    /// See [`digest_of_guest_keys`].
    pub guest_keys: String,
    /// The keys with absolute paths, from which a later start can rebuild the stage in any working folder.
    pub absolute_keys: BTreeMap<String, String>,
    pub loader: Loader,
    pub stats: Arc<InterceptorStats>,
    pub journal: Mutex<Journal>,
    pub watch: WatchState,
}

/// A digest of the keys that affect what the guest sees: its settings, and the files that it is granted.
pub fn digest_of_guest_keys(section: &Section) -> String {
    let is_for_guest = |key: &str| key != "type" && (!key.starts_with("wasm.") || key.starts_with("wasm.data."));
    digest(joined(section.entries().filter(|(key, _)| is_for_guest(key))).as_bytes())
}

fn joined<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    entries.map(|(key, value)| format!("{key}\0{value}\0")).collect()
}

impl Stage {
    /// `keys` must have been read from `section`.
    pub fn new(name: String, section: &Section, origin: ModuleOrigin, keys: Keys, loader: &Loader) -> Self {
        let absolute = |(key, value): (&str, &str)| match key {
            "type" => (key.to_owned(), origin.to_string()),
            _ if key.starts_with("wasm.data.") => (key.to_owned(), beside(section, key, value).display().to_string()),
            _ => (key.to_owned(), value.to_owned()),
        };
        Self {
            prefix: section.full_key(""),
            fingerprint: digest(format!("{}{origin}", joined(section.entries())).as_bytes()),
            guest_keys: digest_of_guest_keys(section),
            absolute_keys: section.entries().map(absolute).chain(keys.settings.clone()).collect(),
            journal: loader.state.as_ref().map(|state| state.journal(&name)).unwrap_or_default().into(),
            watch: WatchState::new(&name),
            stats: loader.stats_of(&name),
            built_in: origin.as_built_in().map(OnceLock::from).unwrap_or_default(),
            name,
            origin,
            keys,
            loader: loader.clone(),
        }
    }

    /// Reads a module, within this interceptor's `wasm.maxModuleSize`.
    pub fn read(&self, origin: &ModuleOrigin) -> Result<ModuleFile, Invalid> {
        origin.read(&self.loader, self.keys.max_module_size, &format!("{}wasm.maxModuleSize", self.prefix))
    }

    /// The settings that the guest in `module` gets. Flume's guests share a module, and differ only in a setting.
    pub fn settings_for(&self, module: &str) -> BTreeMap<String, String> {
        let mut settings = self.keys.settings.clone();
        if let Some(guest) = BuiltIn::named(module) {
            guest.select(&mut settings);
        }
        settings
    }

    /// Whether `saved_guest` ran with the settings that are configured now.
    pub fn has_settings_of(&self, saved_guest: &SavedGuest) -> bool {
        saved_guest.settings == self.settings_for(&saved_guest.module)
    }

    /// Whether the two stages are configured alike, so that a reload can keep the running one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.fingerprint == other.fingerprint && self.keys.data == other.keys.data
    }
}
