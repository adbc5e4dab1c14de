//! One interceptor as configured. It outlasts the guests that are swapped in and out of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::config::{Invalid, Section, Zone};
use weir_core::event::TIMESTAMP;

use super::keys::{Keys, beside};
use super::loader::Loader;
use super::origin::ModuleOrigin;
use super::stats::InterceptorStats;
use super::watch_state::WatchState;
use crate::chain::state::{Journal, ModuleFile, SavedGuest};
use crate::sandbox::{BuiltIn, digest};

pub struct Stage {
    /// Such as `r1.i1`.
    pub name: String,
    /// What its keys start with, such as `a1.sources.r1.interceptors.i1.`.
    pub prefix: String,
    pub origin: ModuleOrigin,
    pub keys: Keys,
    /// A digest of its keys, which tells whether the configuration has changed.
    pub fingerprint: String,
    /// See [`digest_of_guest_keys`].
    pub guest_keys: String,
    /// Keys that give the same interceptor from any folder.
    pub absolute_keys: BTreeMap<String, String>,
    pub loader: Loader,
    pub stats: Arc<InterceptorStats>,
    pub journal: Mutex<Journal>,
    pub watch: WatchState,
}

/// A digest of the keys that the guest gets to know of: its settings, and the files that it is granted.
pub fn digest_of_guest_keys(section: &Section) -> String {
    let is_for_guest = |key: &str| key != "type" && (!key.starts_with("wasm.") || key.starts_with("wasm.data."));
    digest(joined(section.entries().filter(|(key, _)| is_for_guest(key))).as_bytes())
}

fn joined<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    entries.map(|(key, value)| format!("{key}\0{value}\0")).collect()
}

impl Stage {
    /// `keys` have been read from `section`.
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
            name,
            origin,
            keys,
            loader: loader.clone(),
        }
    }

    /// Reads a module within this interceptor's limit.
    pub fn read(&self, origin: &ModuleOrigin) -> Result<ModuleFile, Invalid> {
        origin.read(&self.loader, self.keys.max_module_size, &format!("{}wasm.maxModuleSize", self.prefix))
    }

    /// What the guest in this module is told. Two built-in guests may differ in nothing else.
    pub fn settings_for(&self, module: &str) -> BTreeMap<String, String> {
        let mut settings = self.keys.settings.clone();
        if let Some(guest) = BuiltIn::named(module) {
            guest.select(&mut settings);
        }
        settings
    }

    /// Whether that guest ran with the settings that are configured now.
    pub fn has_settings_of(&self, saved_guest: &SavedGuest) -> bool {
        saved_guest.settings == self.settings_for(&saved_guest.module)
    }

    /// Whether a reload can leave it as it is.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.fingerprint == other.fingerprint && self.keys.data == other.keys.data
    }

    /// Whether it is Flume's `timestamp`, and overwrites the header that time escapes follow.
    pub fn stamps_arrival(&self) -> bool {
        let setting = |key| self.keys.settings.get(key);
        matches!(self.origin, ModuleOrigin::BuiltIn(BuiltIn { name: "timestamp", .. }))
            && setting("headerName").is_none_or(|header| header == TIMESTAMP)
            && !setting("preserveExisting").is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    pub fn event_time(&self) -> Option<EventTime> {
        let settings = &self.keys.settings;
        let setting = |key, default: &str| settings.get(key).map_or(default, String::as_str).to_owned();
        let zone = settings.get("timeZone").and_then(|name| Zone::named(name));
        self.origin.is_event_time().then(|| EventTime {
            interceptor: self.name.clone(),
            header: setting("header", "eventDate"),
            pattern: setting("headerFormat", "yyyy-MM-dd"),
            zone: zone.unwrap_or(self.loader.sandbox.facts().zone),
            on_error: setting("onError", "fallback").to_ascii_lowercase(),
            fallback: setting("fallback", "unknown"),
        })
    }
}

/// How an `event-time` interceptor dates events, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventTime {
    pub interceptor: String,
    pub header: String,
    pub pattern: String,
    pub zone: Zone,
    /// In lower case.
    pub on_error: String,
    pub fallback: String,
}

/// Whether `event-time` counts events without a usable time under this name.
pub fn is_bad_time(counter: &str) -> bool {
    counter.rsplit('.').next().is_some_and(|it| it.starts_with("time_") || it.contains("json"))
}
