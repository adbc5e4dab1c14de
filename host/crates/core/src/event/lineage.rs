//! Which source read an event, and which guests shaped it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// An interceptor, as it ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Guest {
    /// Such as `r1.i1`.
    pub name: String,
    /// The SHA-256 of its module, in hex.
    pub digest: String,
    /// The start of the SHA-256 of its settings, in hex.
    pub settings: String,
}

/// The way that events took to a sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// Empty for dead letters that were replayed straight into a sink.
    pub source: String,
    /// In the order in which they ran.
    pub guests: Vec<Guest>,
    /// The events were dead letters, and these are the guests that they passed when they were replayed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    /// The source cannot be read again, so its offsets lead nowhere. Its streams are its clients' addresses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
}

impl Guest {
    pub fn new(name: &str, digest: &str, settings: &BTreeMap<String, String>) -> Self {
        let settings = Sha256::digest(serde_json::to_vec(settings).expect("settings are text"));
        Self { name: name.to_owned(), digest: digest.to_owned(), settings: format!("{settings:.8x}") }
    }
}
