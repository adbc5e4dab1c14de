//! A source's chain as the agent last accepted it. The next start compares its configuration with this record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_storage::envelope::Envelope;

use super::journal::SavedGuest;
use super::stored::Stored;

#[derive(Serialize, Deserialize)]
pub struct SavedChain {
    /// A digest of what the source read, and of the paths that its events went to.
    pub route: String,
    pub interceptors: Vec<SavedInterceptor>,
    /// The interceptors of the last reload, if a trial refused them.
    pub refused: Option<RefusedChain>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedInterceptor {
    pub name: String,
    pub prefix: String,
    pub fingerprint: String,
    /// The interceptor's keys, with absolute paths.
    pub keys: BTreeMap<String, String>,
    pub guest: SavedGuest,
}

/// Identifies the interceptors of a refused reload, so that a restart refuses them too.
#[derive(Clone, Serialize, Deserialize)]
pub struct RefusedChain {
    pub fingerprint: String,
    pub reason: String,
}

impl Stored for SavedChain {
    const ENVELOPE: Envelope = Envelope { magic: "weir-chain", format: 1 };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_the_first_format_is_read_and_written_alike() {
        let sample = include_bytes!("../../../../../../tests/samples/chain-v1");
        let saved = SavedChain::decode(sample).unwrap();
        assert_eq!(saved.interceptors[0].keys["regex"], "^order");
        assert_eq!(saved.encode().unwrap(), sample);
    }
}
