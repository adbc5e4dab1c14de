//! Records which source read an event, and which guests processed the event.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// One version of an interceptor: its name, module and settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Guest {
    /// The interceptor's name, such as `r1.i1`.
    pub name: String,
    /// The SHA-256 of the module, in hex.
    pub digest: String,
    /// A digest of the settings. A setting may be the very value that a table must not hold, so only the
    /// [salted](Self::salted) form is stored.
    pub settings: String,
    #[serde(default, rename = "isProtective", skip_serializing_if = "std::ops::Not::not")]
    pub is_protective: bool,
}

/// The source and the guests that events passed on their way to a sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// The source's name. Empty for dead letters that were replayed straight into a sink.
    pub source: String,
    /// The guests, in the order in which they ran.
    pub guests: Vec<Guest>,
    /// Whether the events are replayed dead letters. If so, `guests` lists only the guests that ran in the replay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    /// Whether the source cannot be read again. If so, its offsets locate nothing, and its streams are its clients'
    /// addresses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
    /// The guests of `weir rewrite`, and those that dead letters had passed before their replay. Of the latter only the
    /// names are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_passed: Vec<Guest>,
    /// The guests that only some of the events have passed, in a file that does not say which events those are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsure: Vec<Guest>,
}

impl Lineage {
    /// The guests that all the events have passed.
    pub fn passed(&self) -> impl Iterator<Item = &Guest> + Clone {
        self.guests.iter().chain(&self.also_passed)
    }
}

impl Guest {
    pub fn new(name: &str, digest: &str, settings: &BTreeMap<String, String>) -> Self {
        let settings = Sha256::digest(serde_json::to_vec(settings).expect("settings are text"));
        Self {
            name: name.to_owned(),
            digest: digest.to_owned(),
            settings: format!("{settings:x}"),
            is_protective: false,
        }
    }

    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), digest: String::new(), settings: String::new(), is_protective: false }
    }

    /// The form to store, whose settings are `<salt>:<digest>`. The salt is derived from `seed`.
    pub fn salted(&self, seed: &str) -> Self {
        Self { settings: self.settings_with(&format!("{:.8x}", Sha256::digest(seed))), ..self.clone() }
    }

    /// Whether a stored guest had the settings of this guest, which is not salted.
    pub fn has_settings_of(&self, stored: &Self) -> bool {
        match stored.settings.split_once(':') {
            Some((salt, _)) => self.settings_with(salt) == stored.settings,
            // A manifest before format 3 has the start of the plain digest.
            None => self.settings.starts_with(&stored.settings),
        }
    }

    /// Whether a stored guest was this guest, perhaps under another name or as another build of its module.
    pub fn is(&self, stored: &Self) -> bool {
        self.has_settings_of(stored) && (self.name == stored.name || self.digest == stored.digest)
    }

    fn settings_with(&self, salt: &str) -> String {
        format!("{salt}:{:.8x}", Sha256::digest(format!("{salt}{}", self.settings)))
    }
}
