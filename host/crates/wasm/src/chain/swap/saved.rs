//! A source's chain as the agent last accepted it, from which the next start learns what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use weir_core::config::Section;
use weir_storage::envelope::Envelope;

use super::state::{decode, encode};
use super::{SavedGuest, SwapCause};
use crate::chain::Loader;
use crate::chain::keys::Keys;
use crate::chain::origin::ModuleOrigin;
use crate::chain::stage::Stage;
use crate::chain::version::GuestVersion;
use crate::sandbox::digest;

const ENVELOPE: Envelope = Envelope { magic: "weir-chain", format: 1 };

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
    prefix: String,
    pub fingerprint: String,
    /// With absolute paths.
    keys: BTreeMap<String, String>,
    pub guest: SavedGuest,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RefusedChain {
    fingerprint: String,
    pub reason: String,
}

impl SavedChain {
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode(&ENVELOPE, self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        decode(&ENVELOPE, bytes)
    }
}

impl SavedInterceptor {
    pub fn of(version: &Arc<GuestVersion>) -> Self {
        let Stage { name, prefix, fingerprint, absolute_keys, .. } = &*version.stage;
        let [name, prefix, fingerprint] = [name, prefix, fingerprint].map(String::clone);
        Self { name, prefix, fingerprint, keys: absolute_keys.clone(), guest: version.to_saved() }
    }

    /// `None` if its module or one of its granted files is gone.
    pub fn restore(&self, loader: &Loader) -> Option<Arc<GuestVersion>> {
        let mut section = Section::of_pairs(self.prefix.trim_end_matches('.'), &self.keys);
        let keys = Keys::read(&mut section);
        let origin = ModuleOrigin::of_argument(keys.kind.as_ref()?, loader).ok().filter(|_| !section.is_broken())?;
        let stage = Stage::new(self.name.clone(), &section, origin, keys, loader);
        let stage = Arc::new(Stage { fingerprint: self.fingerprint.clone(), ..stage });
        let version = GuestVersion::from_saved(&stage, &self.guest).ok()?;
        let mut journal = stage.journal.lock();
        if journal.keys != stage.fingerprint {
            journal.reconfigure(&stage.fingerprint);
        }
        journal.go_live(self.guest.clone(), SwapCause::Revert);
        Some(version)
    }
}

impl RefusedChain {
    pub fn new(versions: &[Arc<GuestVersion>], reason: &str) -> Self {
        Self { fingerprint: fingerprint(versions), reason: reason.to_owned() }
    }

    pub fn is(&self, versions: &[Arc<GuestVersion>]) -> bool {
        self.fingerprint == fingerprint(versions)
    }
}

fn fingerprint(versions: &[Arc<GuestVersion>]) -> String {
    let stages: String = versions.iter().map(|it| format!("{}\0{}\0", it.stage.name, it.stage.fingerprint)).collect();
    digest(stages.as_bytes())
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
