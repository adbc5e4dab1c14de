//! What an agent remembers of one interceptor's swaps, so that a restart changes nothing.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use weir_core::config::Invalid;
use weir_storage::envelope::Envelope;

use super::stored::Stored;

/// How many swaps are listed, and how many refused modules are known again.
const REMEMBERED: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// The fingerprint of the interceptor's keys.
    pub keys: String,
    /// The digest of what its `type` named when last seen, whether or not that runs.
    #[serde(rename = "offered")]
    pub configured_digest: String,
    pub live: Option<SavedGuest>,
    pub earlier: Option<SavedGuest>,
    /// Whether the live guest may still be reverted to the earlier one.
    pub is_on_probation: bool,
    pub swaps: u64,
    /// Oldest first.
    pub history: Vec<Swap>,
    /// The last refusal, until a guest goes live.
    #[serde(rename = "complaint")]
    pub last_refusal: Option<Refusal>,
    /// Modules that failed a trial or were reverted. Those that do not even load need no remembering.
    refused: Vec<Refusal>,
    /// Keys that a reload's trial refused, with their fingerprint as `digest`. Such refusals are now saved with the chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_keys: Option<Refusal>,
}

/// A guest that can be had again from the shelf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedGuest {
    /// Where it came from.
    pub module: String,
    pub digest: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub at: String,
    pub by: SwapCause,
    pub module: String,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SwapCause {
    File,
    Configuration,
    Command,
    Rollback,
    Revert,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub at: String,
    pub module: String,
    pub digest: String,
    pub reason: String,
}

impl Stored for Journal {
    const ENVELOPE: Envelope = Envelope { magic: "weir-swaps", format: 1 };
}

impl Journal {
    /// Under other keys, a module may do better.
    pub fn reconfigure(&mut self, fingerprint: &str) {
        (self.keys, self.configured_digest) = (fingerprint.to_owned(), String::new());
        (self.last_refusal, self.refused) = (None, Vec::new());
    }

    /// Notes a swap, unless this guest is the first or is live already.
    pub fn go_live(&mut self, saved_guest: SavedGuest, by: SwapCause) {
        let before = self.live.replace(saved_guest.clone());
        let Some(before) = before.filter(|before| !before.is(&saved_guest.digest, &saved_guest.settings)) else {
            return;
        };
        self.earlier = (by != SwapCause::Revert).then_some(before);
        self.is_on_probation = !matches!(by, SwapCause::Rollback | SwapCause::Revert);
        self.last_refusal = None;
        self.refused.retain(|refusal| refusal.digest != saved_guest.digest);
        self.swaps += 1;
        remember(&mut self.history, Swap { at: now(), by, module: saved_guest.module, digest: saved_guest.digest });
    }

    pub fn note_refusal(&mut self, module: &str, digest: &str, reason: String) {
        self.last_refusal = Some(Refusal::new(module, digest, reason));
    }

    /// From now on, only a command can swap this module in.
    pub fn refuse(&mut self, saved_guest: &SavedGuest, reason: String) {
        self.note_refusal(&saved_guest.module, &saved_guest.digest, reason);
        self.refused.retain(|refusal| refusal.digest != saved_guest.digest);
        // If only its settings were wrong, the module itself is still running.
        let is_live = self.live.as_ref().is_some_and(|live| live.digest == saved_guest.digest);
        if let Some(refusal) = self.last_refusal.clone().filter(|_| !is_live) {
            remember(&mut self.refused, refusal);
        }
    }

    pub fn check_not_refused(&self, digest: &str) -> Result<(), Invalid> {
        let Some(Refusal { at, reason, .. }) = self.refused.iter().find(|it| it.digest == digest) else {
            return Ok(());
        };
        let cause = format!("this module was refused at {at}: {reason}");
        Err(Invalid::new(cause, "put a fixed one in its place, or try it again with weir swap"))
    }
}

impl Refusal {
    pub fn new(module: &str, digest: &str, reason: String) -> Self {
        Self { at: now(), module: module.to_owned(), digest: digest.to_owned(), reason }
    }
}

impl SavedGuest {
    pub fn is(&self, digest: &str, settings: &BTreeMap<String, String>) -> bool {
        self.digest == digest && self.settings == *settings
    }
}

impl fmt::Display for SavedGuest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({:.12})", self.module, self.digest)
    }
}

impl fmt::Display for SwapCause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::File => "a change of its file",
            Self::Configuration => "a change of the configuration",
            Self::Command => "a command",
            Self::Rollback => "a rollback",
            Self::Revert => "an automatic revert",
        })
    }
}

fn remember<T>(list: &mut Vec<T>, entry: T) {
    list.push(entry);
    list.drain(..list.len().saturating_sub(REMEMBERED));
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../../../tests/samples/swaps-v1");

    #[test]
    fn a_journal_of_the_first_format_is_read_and_written_alike() {
        let journal = Journal::decode(SAMPLE).unwrap();
        assert_eq!((journal.swaps, journal.history[0].by), (1, SwapCause::Command));
        assert!(journal.check_not_refused(&journal.configured_digest).is_err());
        assert_eq!(journal.encode().unwrap(), SAMPLE);
    }

    #[test]
    fn a_journal_that_is_cut_or_changed_anywhere_is_not_believed() {
        for place in 0..SAMPLE.len() {
            let mut changed = SAMPLE.to_vec();
            changed[place] ^= 1;
            assert!(Journal::decode(&changed).is_err() && Journal::decode(&SAMPLE[..place]).is_err());
        }
    }
}
