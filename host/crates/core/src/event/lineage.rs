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
    /// The start of the SHA-256 of the settings, in hex.
    pub settings: String,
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
}

impl Guest {
    pub fn new(name: &str, digest: &str, settings: &BTreeMap<String, String>) -> Self {
        let settings = Sha256::digest(serde_json::to_vec(settings).expect("settings are text"));
        Self { name: name.to_owned(), digest: digest.to_owned(), settings: format!("{settings:.8x}") }
    }
}
